// The compact copy of the training rows that a search compares first.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/context.hpp"
#include "neighbors/scan/rows.hpp"
#include "simd/code_kernels.hpp"
#include "simd/encoding_kernels.hpp"

namespace nearplane::neighbors {

enum class Coding {
  rounded,  // The nearest of 256 grid points in each column, which bounds Euclidean distances.
  bits,     // One of two grid points, exactly, for Hamming distances.
  bytes,    // One of 256, likewise.
};

Coding coding_named(std::string_view name);

// Beyond this width the sums of rounded codes could overflow 32 bits.
inline constexpr Index kMaxRoundedCols = 16384;

constexpr Index words_in_row(Coding coding, Index cols) {
  return ceil_div(cols, coding == Coding::bits ? 32 : 4);
}

// Leaves room for a tile that starts at the last panel.
constexpr Index padded_rows(Index n_rows) { return round_up(n_rows, kPanelRows) + kTileRows; }

struct Codes {
  Coding coding;
  Grid grid;
  const std::int32_t* words;          // In panels, by position.
  const std::int32_t* squared_norms;  // For rounded codes.
  double error;                       // The largest RowCode::error of any row.
};

struct RowCode {
  Rounding rounding;
  // No less than the distance, in grid steps, from the code to the row clipped to the grid.
  double error;
};

// Encodes one row at a time.
class Encoder {
 public:
  Encoder(Coding coding, const Grid& grid);

  // Writes words_in_row words, or returns nothing if an exact coding cannot hold the row.
  // Rounded codes are signed, and divided by `divisor`.
  std::optional<RowCode> encode(const DenseRows& rows, Index row, double scale, int divisor,
                                std::int32_t* words);

 private:
  Coding coding_;
  Grid grid_;
  std::vector<std::uint8_t> flags_;
};

// Fills `words` and `squared_norms`, which have padded_rows rows, and returns Codes::error. It
// returns nothing if an exact coding cannot hold every row.
std::optional<double> encode_rows(Context& context, const DenseRows& rows, const RowList& list,
                                  Coding coding, const Grid& grid, std::span<std::int32_t> words,
                                  std::span<std::int32_t> squared_norms);

}  // namespace nearplane::neighbors
