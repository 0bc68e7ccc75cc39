#include "simd/cgls_kernels.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "simd/dense_reader.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

constexpr double kTiny = std::numeric_limits<double>::min();
// The products in a task. With fewer, the cores spend the gain on fetching each other's vectors.
constexpr Index kTaskProducts = 1 << 16;
constexpr Index kTestInterval = 4;
// A descent that shrinks by this much is tested at once. It may be all rounding, and a step along
// that can go far into the null space.
constexpr double kCollapse = 1e-4;

// Vectors have kTargets numbers for each line: one, or one in each lane.
template <Index kTargets>
void multiply_slices(const Slices& A, Index begin, Index end, const double* in, double* out) {
  constexpr Index kSums = kSliceLines * kTargets / kDoubles;
  const double* values = A.values.data();
  const std::uint32_t* crossings = A.crossings.data();
  const Index* offsets = A.offsets.data();
  for (Index slice = begin; slice < end; ++slice) {
    Doubles sums[kSums];
#pragma GCC unroll 8
    for (Doubles& sum : sums) sum = 0.0;
    for (Index p = offsets[slice]; p < offsets[slice + 1]; p += kSliceLines) {
#pragma GCC unroll 8
      for (Index s = 0; s < kSums; ++s) {
        if constexpr (kTargets == 1) {
          const Index at = p + s * kDoubles;
          const Doubles x = from_lanes([=](Index lane) { return in[crossings[at + lane]]; });
          sums[s] = xsimd::fma(x, load(values + at), sums[s]);
        } else {
          const Doubles x = load(in + crossings[p + s] * kDoubles);
          sums[s] = xsimd::fma(x, Doubles(values[p + s]), sums[s]);
        }
      }
    }
#pragma GCC unroll 8
    for (Index s = 0; s < kSums; ++s) sums[s].store_aligned(out + (slice * kSums + s) * kDoubles);
  }
}

// Each line is summed by one task, so the split into tasks changes no bit.
template <Index kTargets>
void multiply(Context& context, const Slices& A, const double* in, double* out) {
  const Index size = A.offsets.back(), wanted = size * kTargets / kTaskProducts;
  const Index tasks = wanted < 2 ? 1 : round_up(wanted / 2, 2);
  const auto end_of = [&](Index task) -> Index {
    if (task + 1 == tasks) return A.count();
    return std::ranges::lower_bound(A.offsets, size / tasks * (task + 1)) - A.offsets.begin();
  };
  context.parallel_for(tasks, [&](Index task, int) {
    multiply_slices<kTargets>(A, end_of(task - 1), end_of(task), in, out);
  });
}

// Solves for kTargets targets from `first` on. Each has a lane, unless one has them all.
template <Index kTargets>
class Iteration {
 public:
  Iteration(Context& context, const SlicedMatrix& X, const CglsProblem& problem,
            const CglsResult& result, Index first)
      : context_(context), X_(X), problem_(problem), result_(result), first_(first) {}

  void solve(const CglsOptions& options) {
    const Doubles target_norms = xsimd::sqrt(squared_residuals());
    // The first step goes from zero to the start.
    aim(1.0);
    Doubles size = move(1.0), previous(kTiny);
    std::fill_n(&result_.converged[first_], count_, false);
    for (Index n_iter = 0;; ++n_iter) {
      context_.poll();
      const bool last = n_iter >= options.max_iter;
      const auto due = Mask<double>(last || n_iter % kTestInterval == 0) |
                       ((size > 0.0) & (size < kCollapse * previous));
      if (xsimd::any(due)) {
        // As bits, because xsimd's Mask::get breaks the aliasing rules on NEON, and GCC then errs.
        if (keep_finished((due & converged(target_norms, options.tol)).mask(), last, n_iter))
          return;
      }
      const Doubles length = aim(n_iter ? size / previous : Doubles(0.0));
      previous = at_least_tiny(std::exchange(size, move(length)));
    }
  }

 private:
  // Mixes the scaled descent into the direction, and returns the best step along the result.
  Doubles aim(Doubles carried) {
    double *direction = direction_.data(), *change = change_.data();
    const double *descent = descent_.data(), *scaling = scaling_.data(), *mean = mean_.data();
    Doubles slope(0.0), shift(0.0), squares(0.0);
    for (Index j = 0, end = coef_.size(); j < end; j += kDoubles) {
      const Doubles next = load(descent + j) * shared(scaling, j) + carried * load(direction + j);
      slope = xsimd::fma(next, load(descent + j), slope);
      shift = xsimd::fma(next, shared(mean, j), shift);
      squares = xsimd::fma(next, next, squares);
      next.store_aligned(direction + j);
    }
    shift = total(shift);
    multiply<kTargets>(context_, X_.rows, direction, change);
    const double* weights = weights_.data();
    Doubles curvature = penalty(squares);
    for (Index i = 0, end = change_.size(); i < end; i += kDoubles) {
      const Doubles centred = load(change + i) - shift;
      curvature = xsimd::fma(centred * shared(weights, i), centred, curvature);
      centred.store_aligned(change + i);
    }
    // An exact line search keeps the objective from rising once rounding has taken over.
    return total(slope) / at_least_tiny(total(curvature));
  }

  // Takes that step, and returns the scaled size of the new descent.
  Doubles move(Doubles length) {
    double *residuals = residuals_.data(), *change = change_.data();
    const double *weights = weights_.data(), alpha = problem_.alpha;
    Doubles level(0.0), size(0.0);
    for (Index i = 0, end = change_.size(); i < end; i += kDoubles) {
      const Doubles residual = xsimd::fnma(length, load(change + i), load(residuals + i));
      const Doubles weighted = residual * shared(weights, i);
      residual.store_aligned(residuals + i);
      weighted.store_aligned(change + i);
      level += weighted;
    }
    level = total(level);
    double *coef = coef_.data(), *descent = descent_.data();
    const double *direction = direction_.data(), *scaling = scaling_.data(), *mean = mean_.data();
    multiply<kTargets>(context_, X_.columns, change, descent);
    for (Index j = 0, end = coef_.size(); j < end; j += kDoubles) {
      const Doubles moved = xsimd::fma(length, load(direction + j), load(coef + j));
      const Doubles next = load(descent + j) - level * shared(mean, j) - alpha * moved;
      size = xsimd::fma(next * shared(scaling, j), next, size);
      moved.store_aligned(coef + j);
      next.store_aligned(descent + j);
    }
    return total(size);
  }

  Mask<double> converged(Doubles target_norms, double tol) const {
    Doubles squares(0.0), terms(0.0), cosines(0.0);
    for (Index j = 0; j < coef_.size(); j += kDoubles) {
      const Doubles coef = load(&coef_[j]);
      const Doubles cosine = load(&descent_[j]) * shared(inverse_norms_.data(), j);
      squares += coef * coef;
      terms += xsimd::abs(coef) * shared(norms_.data(), j);
      cosines =
          problem_.alpha ? cosines + cosine * cosine : xsimd::max(cosines, xsimd::abs(cosine));
    }
    const Doubles misfit = xsimd::sqrt(squared_residuals() + total(penalty(squares)));
    if (problem_.alpha) return !(xsimd::sqrt(total(cosines)) > tol * misfit);
    if (kTargets == 1) cosines = xsimd::reduce_max(cosines);
    return (misfit <= tol * (target_norms + total(terms))) | !(cosines > tol * misfit);
  }

  // Hands over the targets that end here, and returns whether all have ended.
  bool keep_finished(std::uint64_t converged, bool last, Index n_iter) {
    bool all = true;
    for (Index t = 0; t < count_; ++t) {
      bool& done = result_.converged[first_ + t];
      if (!done && ((done = (converged >> t & 1) != 0) || last)) {
        result_.n_iter[first_ + t] = n_iter;
        for (Index j = 0; j < result_.coef.cols; ++j) {
          result_.coef(first_ + t, j) = coef_[X_.columns.places[j] * kTargets + t];
        }
      }
      all = all && done;
    }
    return all || last;
  }

  Doubles squared_residuals() const {
    Doubles sum(0.0);
    for (Index i = 0; i < residuals_.size(); i += kDoubles) {
      sum =
          xsimd::fma(load(&residuals_[i]) * shared(weights_.data(), i), load(&residuals_[i]), sum);
    }
    return total(sum);
  }

  // Without a penalty, it does not matter if `squares` overflowed.
  Doubles penalty(Doubles squares) const {
    return problem_.alpha ? problem_.alpha * squares : Doubles(0.0);
  }

  // The entries that go with position `at` of a vector, from one that all targets share.
  static Doubles shared(const double* values, Index at) {
    return kTargets == 1 ? load(values + at) : Doubles(values[std::size_t(at) / kDoubles]);
  }
  static Doubles total(Doubles sums) {
    return kTargets == 1 ? Doubles(xsimd::reduce_add(sums)) : sums;
  }
  static Doubles at_least_tiny(Doubles x) { return xsimd::select(x < kTiny, Doubles(kTiny), x); }

  // Interleaves `count` vectors, in the order of `lines` and with room for `width` of them.
  static Buffer<double> pack(const Slices& lines, const double* from, Index count = 1,
                             Index width = 1) {
    Buffer<double> packed(lines.count() * kSliceLines * width, 0.0);
    for (Index t = 0; t < count; ++t) {
      for (const Index place : lines.places) packed[place * width + t] = *from++;
    }
    return packed;
  }

  static Buffer<double> inverted(Buffer<double> values) {
    for (double& value : values) value = value > 0 ? 1 / value : 0;
    return values;
  }

  Context& context_;
  const SlicedMatrix& X_;
  const CglsProblem& problem_;
  const CglsResult& result_;
  Index first_, count_ = std::min(kTargets, result_.coef.rows - first_);
  Buffer<double> weights_ = pack(X_.rows, problem_.weights.data());
  Buffer<double> mean_ = pack(X_.columns, problem_.mean.data());
  Buffer<double> scaling_ = pack(X_.columns, problem_.scaling.data());
  Buffer<double> norms_ = pack(X_.columns, problem_.norms.data());
  Buffer<double> inverse_norms_ = inverted(pack(X_.columns, problem_.norms.data()));
  Buffer<double> residuals_ = pack(X_.rows, problem_.targets.row(first_), count_, kTargets);
  Buffer<double> direction_ = pack(X_.columns, result_.coef.row(first_), count_, kTargets);
  Buffer<double> coef_{direction_.size(), 0.0}, descent_{direction_.size(), 0.0};
  Buffer<double> change_{residuals_.size()};
};

void solve(Context& context, const SlicedMatrix& X, const CglsProblem& problem,
           const CglsOptions& options, const CglsResult& result) {
  context.parallel_blocks(result.coef.rows, kDoubles, [&](Index begin, Index end, int) {
    if (end - begin == 1) return Iteration<1>(context, X, problem, result, begin).solve(options);
    Iteration<kDoubles>(context, X, problem, result, begin).solve(options);
  });
}

constexpr CglsKernels kCglsKernels{.solve = solve};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kCglsKernels)
