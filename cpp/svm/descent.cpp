#include "svm/descent.hpp"

#include <algorithm>
#include <cmath>

#include "svm/expansion.hpp"
#include "svm/tune.hpp"

namespace nearplane::svm {
namespace {

// The variables that are part of some violating pair, if they are at most half of all.
std::vector<Index> few_unsettled(const Variables& variables, const Extremes& worst) {
  const Index most = variables.size() / 2;
  std::vector<Index> unsettled(most + 1);
  Index count = 0;
  for (Index i = 0; i < variables.size() && count <= most; ++i) {
    unsettled[count] = i;
    count += (variables.up_score(i) > worst.bottom) | (variables.down_score(i) < worst.top);
  }
  unsettled.resize(count <= most ? count : 0);
  return unsettled;
}

// The worst violators in each direction. The free variables of the previous set stay, since they
// would be the next set's violators otherwise.
std::vector<Index> working_set(const Variables& variables, const Extremes& worst, Ids previous) {
  const Index kWorkingSet = TUNE("WS", 1024);
  std::vector<Index> chosen;
  for (const Index i : previous) {
    if (variables[i].is_free() && std::ssize(chosen) < kWorkingSet / 2) chosen.push_back(i);
  }
  const Index each_way = (kWorkingSet - std::ssize(chosen)) / 2;
  const auto rising = [&](Index i) { return variables.up_score(i); };
  const auto falling = [&](Index i) { return -variables.down_score(i); };
  append_largest(variables.size(), each_way, worst.bottom, rising, chosen);
  append_largest(variables.size(), each_way, -worst.top, falling, chosen);
  sort_distinct(chosen);
  return chosen;
}

std::vector<Index> complement(Ids sorted, Index size) {
  std::vector<Index> rest;
  rest.reserve(size - sorted.size());
  auto next = sorted.begin();
  for (Index i = 0; i < size; ++i) {
    if (next != sorted.end() && *next == i) {
      ++next;
    } else {
      rest.push_back(i);
    }
  }
  return rest;
}

}  // namespace

// The dearer a kernel value, the larger the block whose rows are worth keeping.
template <class T>
Descent<T>::Descent(Context& context, const Points<T>& points, CacheMemory& memory)
    : context_(context),
      points_(points),
      smo_(context, points, memory),
      largest_block_(std::clamp<Index>(TUNE("BC", 32) * points.cost(), TUNE("BMIN", 2048),
                                       TUNE("BMAX", 8192))) {}

template <class T>
void Descent<T>::run(Variables& variables, double tol, DescentLimits& limits) {
  limits_ = &limits;
  noise_ = 0;
  smo_.detach();
  descend(variables, tol);
}

template <class T>
void Descent<T>::descend(Variables& variables, double tol) {
  std::vector<Index> part;
  for (Index steps_on_block = 0; limits_->steps_left > 0;) {
    const Extremes worst = variables.extremes();
    const double gap = worst.gap();
    require(gap < kInfinity, kOverflowMessage);
    const double rounding = 0x1p-50 * (noise_ + std::abs(worst.top));
    if (gap <= tol || gap <= rounding) return;
    limits_->report(gap);

    const bool fits = variables.size() <= largest_block_;
    if (limits_->shrinking && (!fits || shrinking_pays(steps_on_block))) {
      if (const auto unsettled = few_unsettled(variables, worst); !unsettled.empty()) {
        descend_on_part(variables, unsettled, std::max(tol, gap * TUNE("SHTOL", 0.01)));
        steps_on_block = 0;
        continue;
      }
    }
    if (fits) {
      steps_on_block += run_smo(variables, std::max(tol, rounding));
    } else {
      part = working_set(variables, worst, part);
      descend_on_part(variables, part, std::max(tol, gap * TUNE("WSTOL", 0.1)));
    }
  }
}

template <class T>
void Descent<T>::descend_on_part(Variables& variables, Ids part, double tol) {
  Variables inner = variables.subset(part);
  descend(inner, tol);
  smo_.detach();

  Expansion change;
  for (Index k = 0; k < inner.size(); ++k) {
    change.add(inner.rows()[k], inner[k].coef - variables[part[k]].coef);
    variables.set_coef(part[k], inner[k].coef);
    variables.residual(part[k]) = inner.residual(k);
  }
  const std::vector<Index> rest = complement(part, variables.size());
  const std::vector<double> effect = evaluate(context_, points_, change, variables.rows_of(rest));
  for (std::size_t k = 0; k < rest.size(); ++k) variables.residual(rest[k]) -= effect[k];
}

template <class T>
Index Descent<T>::run_smo(Variables& block, double tol) {
  if (!smo_.is_attached_to(block)) smo_.attach(block);
  // Long enough that bringing the residuals up to date is a small part of the run.
  const Index length = std::max<Index>(TUNE("RUN", 1000), TUNE("RUNF", 2) * smo_.rows_used());
  const Index steps = smo_.run(tol, std::min(length, limits_->steps_left));
  limits_->steps_left -= steps;
  // The last digit of a coefficient moves the scores by this much, times the machine epsilon.
  for (Index i = 0; i < block.size(); ++i) {
    noise_ = std::max(noise_, std::abs(block[i].coef * block[i].diagonal));
  }
  return steps;
}

// Shrinking a block discards its rows, so it waits until the steps have cost as much as those.
// A step takes about as long, for each variable, as a kernel value of 16 features.
template <class T>
bool Descent<T>::shrinking_pays(Index steps_on_block) const {
  return steps_on_block > 0 &&
         TUNE("SHPAY", 16) * steps_on_block >= smo_.rows_used() * (points_.cost() + 16);
}

template class Descent<float>;
template class Descent<double>;

}  // namespace nearplane::svm
