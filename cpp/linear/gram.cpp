#include "linear/gram.hpp"

#include <algorithm>
#include <vector>

#include "core/buffer.hpp"
#include "simd/gram_kernels.hpp"

namespace nearplane {
namespace {

// Up to this many sums, each thread keeps a copy of its own in its cache and takes whole rows.
// Beyond it, threads share one copy and take blocks of it.
constexpr Index kMaxPrivateSums = 400 * 400;
constexpr Index kChunkProducts = 1 << 18;
constexpr Index kMaxChunks = 256;
// Memory for the partial sums of chunks, unless there are more threads than that serves.
constexpr Index kWaveDoubles = 1 << 17;
constexpr Index kSharedPanels = 4;

void mirror_lower_triangle(Matrix<double> products) {
  constexpr Index kTile = 16;
  for (Index first = 0; first < products.cols; first += kTile) {
    for (Index i = first; i < products.cols; ++i) {
      for (Index j = first; j < std::min(first + kTile, i); ++j) products(j, i) = products(i, j);
    }
  }
}

// Padded sums are a matrix of products followed by the squares of the targets.
class DenseGram {
 public:
  DenseGram(Context& context, const DenseView& X, const GramOptions& options)
      : context_(context),
        X_(X),
        count_(options.subset.empty() ? X.rows : std::ssize(options.subset)),
        width_(X.cols + 1 + options.targets.cols),
        shape_{nullptr, round_up(width_, Panel::kPadding), round_up(X.cols + 1, Panel::kPadding)},
        size_(shape_.size() + round_up(options.targets.cols, Panel::kPadding)),
        shift_(shape_.rows, 0.0),
        terms_{options.targets, options.weights, options.subset, shift_.data()},
        total_(size_, 0.0) {
    std::ranges::copy(options.shift.first(X.cols), shift_.begin());
    std::ranges::copy(options.shift.subspan(X.cols), shift_.begin() + X.cols + 1);
  }

  void compute(const GramSums& sums) {
    shape_.size() <= kMaxPrivateSums ? sum_by_chunks() : sum_by_blocks();
    for (Index i = 0; i < width_; ++i) {
      std::copy_n(products(total_.data()).row(i), sums.products.cols, sums.products.row(i));
    }
    mirror_lower_triangle(sums.products);
    std::copy_n(squares(total_.data()), terms_.targets.cols, sums.target_squares.begin());
  }

 private:
  Matrix<double> products(double* sums) const { return {sums, shape_.rows, shape_.cols}; }
  double* squares(double* sums) const { return sums + shape_.size(); }

  // Packing writes all but the padding, which lies among a panel's last columns.
  Buffer<double> new_panels(Index count) const {
    const Index size = Panel::doubles_for(width_), last = Panel::doubles_for(1);
    Buffer<double> memory(count * size);
    for (Index p = 1; p <= count; ++p) std::fill_n(&memory[p * size - last], last, 0.0);
    return memory;
  }

  // Chunks are added in order, so the size of a wave does not touch the result.
  void sum_by_chunks() {
    const Index fewest = std::max(kChunkProducts / shape_.size(), 8 * Panel::kMaxRows);
    const Index chunk = round_up(std::max(fewest, count_ / kMaxChunks), Panel::kMaxRows);
    const Index n_chunks = ceil_div(count_, chunk);
    if (n_chunks <= 1) {
      Buffer<double> memory = new_panels(1);
      return sum_chunk(0, count_, memory, total_.data());
    }
    const Index wave = std::min(n_chunks, round_up(1 + kWaveDoubles / size_, context_.threads()));
    Buffer<double> partial(wave * size_);
    std::vector<Buffer<double>> panels(context_.threads());
    for (Index first = 0; first < n_chunks; first += wave) {
      const Index n_tasks = std::min(wave, n_chunks - first);
      context_.parallel_for(n_tasks, [&](Index task, int slot) {
        if (panels[slot].size() == 0) panels[slot] = new_panels(1);
        const Index begin = (first + task) * chunk;
        std::fill_n(&partial[task * size_], size_, 0.0);
        sum_chunk(begin, std::min(count_, begin + chunk), panels[slot], &partial[task * size_]);
      });
      for (Index task = 0; task < n_tasks; ++task) {
        for (Index i = 0; i < size_; ++i) total_[i] += partial[task * size_ + i];
      }
    }
  }

  void sum_chunk(Index begin, Index end, Buffer<double>& memory, double* sums) {
    for (Index first = begin; first < end; first += Panel::kMaxRows) {
      context_.poll();
      const Index stop = std::min(end, first + Panel::kMaxRows);
      const Panel panel{memory.data(), stop - first, width_};
      kernels_.pack(X_, terms_, first, panel, squares(sums));
      const DenseView next = terms_.subset.empty()
                                 ? X_.slice(stop, std::min(end, stop + Panel::kMaxRows))
                                 : DenseView{};
      kernels_.add_products(panel, {0, width_, 0, X_.cols + 1}, next, products(sums));
    }
  }

  void sum_by_blocks() {
    const Index panel_size = Panel::doubles_for(width_), n_targets = terms_.targets.cols;
    Buffer<double> memory = new_panels(kSharedPanels);
    Buffer<double> panel_squares(kSharedPanels * n_targets, 0.0);
    std::vector<SumsBlock> blocks;
    for (Index top = 0; top < width_; top += Panel::kBlock) {
      for (Index left = 0; left <= std::min(top, X_.cols); left += Panel::kBlock) {
        blocks.push_back({top, std::min(top + Panel::kBlock, width_), left,
                          std::min(left + Panel::kBlock, X_.cols + 1)});
      }
    }
    for (Index first = 0; first < count_; first += kSharedPanels * Panel::kMaxRows) {
      const Index n_panels = std::min(kSharedPanels, ceil_div(count_ - first, Panel::kMaxRows));
      const auto begin = [&](Index p) { return first + p * Panel::kMaxRows; };
      const auto panel = [&](Index p) {
        return Panel{&memory[p * panel_size], std::min(Panel::kMaxRows, count_ - begin(p)), width_};
      };
      context_.parallel_for(n_panels, [&](Index p, int) {
        kernels_.pack(X_, terms_, begin(p), panel(p), panel_squares.data() + p * n_targets);
      });
      context_.parallel_for(std::ssize(blocks), [&](Index index, int) {
        for (Index p = 0; p < n_panels; ++p) {
          kernels_.add_products(panel(p), blocks[index], {}, products(total_.data()));
        }
      });
    }
    for (Index i = 0; i < panel_squares.size(); ++i) {
      squares(total_.data())[i % n_targets] += panel_squares[i];
    }
  }

  Context& context_;
  const GramKernels& kernels_ = simd::kernels<GramKernels>();
  const DenseView& X_;
  Index count_;
  Index width_;
  Matrix<double> shape_;
  Index size_;
  Buffer<double> shift_;
  GramTerms terms_;
  Buffer<double> total_;
};

// Calls add(row, weight, terms) for the chosen rows, where `terms` is [1, targets - shift].
template <class Add>
void for_each_row(Context& context, Index n_rows, const GramOptions& options, const Add& add) {
  const Index count = options.subset.empty() ? n_rows : std::ssize(options.subset);
  const auto shift = options.shift.last(options.targets.cols);
  Buffer<double> terms(1 + options.targets.cols);
  for (Index position = 0; position < count; ++position) {
    if (position % 64 == 0) context.poll();
    const Index i = options.subset.empty() ? position : options.subset[position];
    terms[0] = 1;
    for (Index c = 1; c < terms.size(); ++c) terms[c] = options.targets(i, c - 1) - shift[c - 1];
    add(i, options.weights.empty() ? 1.0 : options.weights[i], terms);
  }
}

}  // namespace

void gram(Context& context, const DenseView& X, const GramOptions& options, const GramSums& sums) {
  DenseGram(context, X, options).compute(sums);
}

// Each task reads every row but owns some of the features, so all sums run in row order.
template <class T>
void gram(Context& context, const Csr<T>& X, const GramOptions& options, const GramSums& sums) {
  const Matrix<double> products = sums.products;
  const Index d = X.cols, extra = 1 + options.targets.cols;
  std::fill_n(products.data, products.size(), 0.0);
  std::ranges::fill(sums.target_squares, 0.0);
  const Index pairs_per_row = X.size() / std::max<Index>(X.rows, 1) / 2;
  const Index n_tasks = std::clamp<Index>(pairs_per_row / 8, 1, context.threads());
  context.parallel_for(n_tasks, [&](Index task, int) {
    Buffer<bool> owned(d);
    for (Index j = 0; j < d; ++j) owned[j] = j % n_tasks == task;
    Buffer<double> border((d + 2) * extra, 0.0);  // With each feature, the ones and themselves.
    for_each_row(context, X.rows, options, [&](Index i, double weight, const auto& terms) {
      const SparseRow<T> row = X.row(i);
      for (Index p = 0; p < row.size; ++p) {
        const Index j = row.columns[p];
        if (!owned[j]) continue;
        const double value = weight * row.values[p];
        double* line = products.row(j);
        for (Index q = 0; q <= p; ++q) line[row.columns[q]] += value * row.values[q];
        for (Index c = 0; c < extra; ++c) border[j * extra + c] += value * terms[c];
      }
      for (Index c = 0; c < extra; ++c) {
        border[d * extra + c] += weight * terms[c];
        border[(d + 1) * extra + c] += weight * terms[c] * terms[c];
      }
    });
    for (Index j = task; j <= d; j += n_tasks) {
      for (Index c = 0; c < extra; ++c) products(d + c, j) = border[j * extra + c];
    }
    if (task == 0) std::copy_n(border.end() - (extra - 1), extra - 1, sums.target_squares.begin());
  });
  mirror_lower_triangle(products);
}

template void gram(Context&, const Csr<float>&, const GramOptions&, const GramSums&);
template void gram(Context&, const Csr<double>&, const GramOptions&, const GramSums&);

}  // namespace nearplane
