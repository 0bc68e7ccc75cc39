#include "svm/descent.hpp"

#include <algorithm>
#include <cmath>

#include "svm/expansion.hpp"
#include "svm/working_set.hpp"

namespace nearplane::svm {
namespace {

// Up to this size, SMO on everything is faster than working sets, however cheap the kernel.
constexpr Index kSmallestBlock = 2048;
// A part is optimised only until its gap is this share of the whole's, as the rest will move too.
constexpr double kWorkingSetReduction = 0.2;
constexpr double kShrunkReduction = 0.01;
// A step takes about as long, for each variable, as a kernel value of this many features, and
// so does the kernel's outer function.
constexpr Index kStepCost = 16;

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
      largest_block_(std::clamp<Index>(32 * points.cost(), kSmallestBlock, kLargestBlock)) {}

template <class T>
void Descent<T>::run(Variables& variables, double tol, DescentLimits& limits) {
  limits_ = &limits;
  noise_ = 0;
  descend(variables, tol, false);
}

template <class T>
void Descent<T>::descend(Variables& variables, double tol, bool is_block) {
  WorkingSets working_sets;
  for (Index steps_on_block = 0; limits_->steps_left > 0;) {
    const Extremes worst = variables.extremes();
    const double gap = worst.gap();
    require(gap < kInfinity, kOverflowMessage);
    const double rounding = 0x1p-50 * (noise_ + std::abs(worst.top));
    if (gap <= tol || gap <= rounding) return;
    limits_->report(gap);

    is_block =
        is_block || variables.size() <=
                        std::max<Index>(largest_block_, WorkingSets::size_for(variables) * 5 / 4);
    if (limits_->shrinking && (!is_block || shrinking_pays(steps_on_block))) {
      if (const auto unsettled = few_unsettled(variables, worst); !unsettled.empty()) {
        descend_on_part(variables, unsettled, std::max(tol, gap * kShrunkReduction), is_block);
        steps_on_block = 0;
        continue;
      }
    }
    if (is_block) {
      steps_on_block += run_smo(variables, std::max(tol, rounding));
    } else {
      descend_on_part(variables, working_sets.next(variables, worst),
                      std::max(tol, gap * kWorkingSetReduction), true);
    }
  }
}

template <class T>
void Descent<T>::descend_on_part(Variables& variables, Ids part, double tol, bool is_block) {
  Variables inner = variables.subset(part);
  descend(inner, tol, is_block);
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
  const Index length = std::max<Index>(1000, 2 * smo_.rows_used());
  const Index steps = smo_.run(tol, std::min(length, limits_->steps_left));
  limits_->steps_left -= steps;
  // The last digit of a coefficient moves the scores by this much, times the machine epsilon.
  for (Index i = 0; i < block.size(); ++i) {
    noise_ = std::max(noise_, std::abs(block[i].coef * block[i].diagonal));
  }
  return steps;
}

// Shrinking a block discards its rows, so it waits until the steps have cost as much as those.
template <class T>
bool Descent<T>::shrinking_pays(Index steps_on_block) const {
  return steps_on_block > 0 &&
         kStepCost * steps_on_block >= smo_.rows_used() * (points_.cost() + kStepCost);
}

template class Descent<float>;
template class Descent<double>;

}  // namespace nearplane::svm
