// Walks through a k-d tree, and the list that holds a few neighbours.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/context.hpp"
#include "neighbors/distance.hpp"
#include "neighbors/kd_tree.hpp"
#include "simd/dispatch.hpp"

namespace nearplane::neighbors {

// The leaf nearest to a query.
struct Home {
  // The child to take at each level, three bits each from the root up, and then a single one.
  std::uint64_t path;
  std::int32_t first_point;
  std::int32_t query;
};

class Sink {
 public:
  virtual ~Sink() = default;
  // Takes some candidates, and returns the distance beyond which it wants no more.
  virtual double absorb(const double* distances, const std::int32_t* rows, Index count) = 0;
};

class NearestSink : public Sink {
 public:
  // Writes the k nearest in order, and forgets them.
  virtual void drain(double* distances, Index* indices) = 0;
};

// `sink` is to get every point that could be among the nearest to `query` within `radius`.
struct Request {
  const double* query;
  std::uint64_t path;  // Of its Home.
  double radius;
  Sink* sink;
};

// Enough to hide the latency of a step, and few enough for the first-level cache.
inline constexpr Index kWalksAtOnce = 16;

class Walker {
 public:
  virtual ~Walker() = default;
  // Serves at most kWalksAtOnce requests.
  virtual void walk(std::span<const Request> requests) = 0;
  // How many points and boxes all walks so far have measured.
  virtual Index measured() const = 0;
};

template <class T>
struct TreeSearchKernels {
  // Sets `path` and `first_point` for each query.
  void (*find_homes)(const TreeNodes& nodes, Matrix<const double> queries, Home* homes);
  // Sinks are given at most `wanted` copies of a point that has many.
  std::unique_ptr<Walker> (*make_walker)(Context& context, const KdTree<T>& tree,
                                         const AnyMetric& metric, Index wanted);
  // Null if k is too large for one.
  std::unique_ptr<NearestSink> (*make_short_list)(Index k, Index n_rows);
};

}  // namespace nearplane::neighbors
