#include "neighbors/scan/codes.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

namespace nearplane::neighbors {
namespace {

// Gathers eight flags of 0 or 1 into a byte. Each lands on its own bit of the product's top byte.
std::uint8_t pack_flags(const std::uint8_t* flags) {
  std::uint64_t spread;
  std::memcpy(&spread, flags, sizeof spread);
  return static_cast<std::uint8_t>(spread * 0x0102040810204080 >> 56);
}

// In grid steps: far more than float64 arithmetic can move a position, in all columns together.
constexpr double kArithmeticError = 1e-6;

}  // namespace

Coding coding_named(std::string_view name) {
  if (name == "bits") return Coding::bits;
  if (name == "bytes") return Coding::bytes;
  require(name == "rounded", "The coding is unknown.");
  return Coding::rounded;
}

Encoder::Encoder(Coding coding, const Grid& grid)
    : coding_(coding), grid_(grid), flags_(coding == Coding::bits ? round_up(grid.cols, 32) : 0) {}

std::optional<RowCode> Encoder::encode(const DenseRows& rows, Index row, double scale, int divisor,
                                       std::int32_t* words) {
  words[words_in_row(coding_, grid_.cols) - 1] = 0;
  return rows.visit([&]<class T>(const Matrix<const T>& matrix) -> std::optional<RowCode> {
    const auto& kernels = simd::kernels<EncodingKernels<T>>();
    if (coding_ == Coding::rounded) {
      const Rounding rounding = kernels.round_to_grid(matrix.row(row), scale, grid_, divisor,
                                                      reinterpret_cast<std::int8_t*>(words));
      return RowCode{rounding, std::sqrt(rounding.squared_error) + kArithmeticError};
    }
    auto* bytes = reinterpret_cast<std::uint8_t*>(words);
    const bool bits = coding_ == Coding::bits;
    if (!kernels.place_on_grid(matrix.row(row), grid_, bits ? 1 : 255,
                               bits ? flags_.data() : bytes)) {
      return std::nullopt;
    }
    for (Index i = 0; i < std::ssize(flags_) / 8; ++i) bytes[i] = pack_flags(&flags_[8 * i]);
    return RowCode{};
  });
}

std::optional<double> encode_rows(Context& context, const DenseRows& rows, const RowList& list,
                                  Coding coding, const Grid& grid, std::span<std::int32_t> words,
                                  std::span<std::int32_t> squared_norms) {
  const Index n_words = words_in_row(coding, grid.cols);
  // The kernels take rounded rows as unsigned bytes.
  const auto sign_bits = static_cast<std::int32_t>(coding == Coding::rounded ? 0x80808080 : 0);
  const Index block = round_up(ceil_div(1 << 16, grid.cols), kPanelRows);
  std::vector<double> errors(context.threads());
  std::atomic<bool> exact{true};

  context.parallel_blocks(padded_rows(list.size()), block, [&](Index begin, Index end, int slot) {
    Encoder encoder(coding, grid);
    std::vector<std::int32_t> code_words(n_words);
    double error = 0;
    for (Index position = begin; position < end && exact; ++position) {
      // Padding repeats the last row, so that it is no likelier than others to be a hit.
      const Index row = list.row_at(std::min(position, list.size() - 1));
      const auto code = encoder.encode(rows, row, list.scale(row), 1, code_words.data());
      if (!code) return exact.store(false);
      error = std::max(error, code->error);
      squared_norms[position] = static_cast<std::int32_t>(code->rounding.sum_of_squares);
      const Index lane = position % kPanelRows;
      std::int32_t* out = &words[(position - lane) * n_words + lane];
      for (Index w = 0; w < n_words; ++w) out[w * kPanelRows] = code_words[w] ^ sign_bits;
    }
    errors[slot] = std::max(errors[slot], error);
  });
  if (!exact) return std::nullopt;
  // Rounded up, so that a model does not record the order in which lanes were summed.
  return std::ceil(std::ranges::max(errors) * 1024) / 1024;
}

}  // namespace nearplane::neighbors
