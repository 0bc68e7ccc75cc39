// A fast, rough comparison of a block of queries with ranges of training rows.
#pragma once

#include <memory>
#include <span>

#include "neighbors/collectors.hpp"
#include "neighbors/scan/dense_search.hpp"
#include "neighbors/scan/shortlist.hpp"

namespace nearplane::neighbors {

struct Query {
  Index row;     // In the matrix of queries.
  Index slot;    // In its block.
  double scale;  // Its inverse_norm under the cosine metric, otherwise 1.
  Shortlist shortlist;
  Collector found;
};

using Queries = std::span<Query* const>;

class Sweep {
 public:
  virtual ~Sweep() = default;

  // Whether a score is, bit for bit, the metric's own sum or one minus the cosine's product.
  virtual bool is_exact() const = 0;
  // How many rows to scan while no limit is known.
  virtual Index first_chunk_rows() const = 0;
  // How many rows scan() can take. They stay in cache from one query to the next.
  virtual Index chunk_rows() const = 0;

  // Prepares a query for the calls below, or returns false if this sweep cannot score it.
  virtual bool admit(const Query& query) = 0;
  // A score that no row at or within `distance` exceeds. This is a proof.
  virtual double limit_for(const Query& query, double distance) const = 0;
  // What limit_for(the k-th distance) will probably not exceed, given the k-th lowest score.
  virtual double guess_limit(const Query& query, double kth_score) const = 0;

  // Chooses the queries for scan(). They must stay in place until the next call.
  virtual void select(Queries queries) = 0;
  // Adds to each shortlist the positions in [begin, end) whose score is within its limit.
  virtual void scan(Index begin, Index end) = 0;
};

// About a quarter of a second-level cache.
inline constexpr Index kChunkBytes = 192 << 10;

// Compares the index's codes, for blocks of up to `block_size` queries.
std::unique_ptr<Sweep> make_code_sweep(const DenseIndex& index, const DenseRows& queries,
                                       Index block_size);

// The sweeps over the rows themselves.
enum class Precision {
  single,  // Admits the queries that float32 can hold. Not for the Minkowski metric.
  full,    // Admits every query.
  exact,   // Likewise, a third slower. Not for the Minkowski metric.
};
std::unique_ptr<Sweep> make_float_sweep(const DenseIndex& index, const DenseRows& queries,
                                        Index block_size, Precision precision);

}  // namespace nearplane::neighbors
