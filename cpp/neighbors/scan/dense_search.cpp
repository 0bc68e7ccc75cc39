// A sweep gives each row a rough score, and only the rows with the lowest are measured exactly.
//
// While it runs, the k-th distance is unknown, so a query drops rows by a guess at the score that
// this distance will allow. Afterwards the guess is checked against the proven limit. A query that
// guessed too low is swept again with the proven one. A query whose rows one sweep cannot tell
// apart moves on to a finer and slower one: from codes to float32 to float64.
#include "neighbors/scan/dense_search.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "neighbors/scan/measure.hpp"
#include "neighbors/scan/sweep.hpp"

namespace nearplane::neighbors {
namespace {

// Stops a search from trying a sweep while it fails most queries. Every route gives the same
// answer, so it does not matter that threads see these counts at different times.
class Record {
 public:
  bool is_worth_trying() {
    if (2 * failed_ <= tried_) return true;
    return ++skipped_ % 8 == 0;
  }
  void add(Index tried, Index failed) {
    tried_ = tried_ / 2 + tried;
    failed_ = failed_ / 2 + failed;
  }

 private:
  std::atomic<Index> tried_{0}, failed_{0}, skipped_{0};
};

// The sweeps to try in turn. One with no precision is over the codes.
struct Route {
  std::optional<Precision> precision;
  Record record{};

  explicit Route(std::optional<Precision> chosen) : precision(chosen) {}
};

// How many rows an exact sweep covers in the time that it takes to filter and measure one.
Index sweep_advantage(const DenseIndex& index) {
  return sums_squares(index.metric) ? 4 + 384 / (32 + index.rows.cols) : 16;
}

void plan_routes(const DenseIndex& index, const DenseRows& queries, Index k,
                 std::deque<Route>& routes) {
  // Keeps the error of a float32 sum under one part in a hundred.
  constexpr Index kMostSingleCols = 1 << 16;
  // Fewer would not repay the conversion of the rows.
  constexpr Index kFewestNarrowedQueries = 16;
  // What a filter costs each query, whatever k is, in rows of an exact sweep.
  constexpr Index kRowsForFilter = 32;
  const auto is = [&]<class Metric>(Metric) {
    return std::holds_alternative<Metric>(index.metric);
  };
  const bool is_minkowski = is(Minkowski(2));
  const bool takes_many = sweep_advantage(index) * k + kRowsForFilter > index.list.size();
  const bool both_single = index.rows.as<float>() && queries.as<float>();
  const bool may_narrow = queries.rows >= kFewestNarrowedQueries && !is(Hamming{});
  // High powers would often leave the range of float32.
  const bool suits_single =
      (both_single || may_narrow) && queries.cols <= kMostSingleCols && !is_minkowski;
  // If a good share of the rows is wanted, exact scores are cheaper than measuring them all. A
  // radius may take any share, so it gets one try at a filter.
  const bool ends_exact = (k == 0 || takes_many) && !is_minkowski;
  const bool filters_radius = k == 0 && !index.codes && sums_squares(index.metric);

  if (index.codes && (!takes_many || is(Hamming{}))) routes.emplace_back(std::nullopt);
  if (suits_single && (!ends_exact || filters_radius)) routes.emplace_back(Precision::single);
  routes.emplace_back(ends_exact ? Precision::exact : Precision::full);
}

struct Search {
  Context& context;
  const DenseIndex& index;
  const DenseRows& queries;
  const std::optional<Probes>& probes;
  Answers& answers;
  std::span<const double> query_scales;
  Index block_size;
  std::deque<Route> routes{};
};

// One thread's scratch memory, and the search of one block of queries at a time.
class BlockSearch {
 public:
  explicit BlockSearch(Search& search)
      : search_(search),
        index_(search.index),
        k_(search.answers.k()),
        room_(std::min<Index>(index_.list.size() / rows_for_one_measured(), 4096) + 4 * k_ + 64),
        block_(search.block_size),
        sweeps_(search.routes.size()),
        query_values_(search.queries.cols) {}

  // Searches the positions from `begin` to `end`, and leaves each query's neighbours in its slot.
  void run(std::span<const Index> rows, Index begin, Index end) {
    begin_ = begin;
    end_ = end;
    std::vector<Query*> open = start(rows);
    for (std::size_t i = 0; i < sweeps_.size() && !open.empty(); ++i) {
      auto& [precision, record] = search_.routes[i];
      is_last_sweep_ = i + 1 == sweeps_.size();
      if (!is_last_sweep_ && !record.is_worth_trying()) continue;
      if (!sweeps_[i]) {
        sweeps_[i] = precision
                         ? make_float_sweep(index_, search_.queries, search_.block_size, *precision)
                         : make_code_sweep(index_, search_.queries, search_.block_size);
      }
      pairs_ = !precision                       ? &work_.coded
               : precision == Precision::single ? &work_.single
                                                : &work_.full;
      const Index tried = std::ssize(open);
      open = answer_by(*sweeps_[i], open);
      record.add(tried, std::ssize(open));
    }
    require(open.empty(), "The arrays of this index are damaged.");
  }

  Collector& found(Index slot) { return block_[slot].found; }
  const Work& work() const { return work_; }

 private:
  // How many rows the next sweep covers in the time that one is measured.
  Index rows_for_one_measured() const { return k_ == 0 ? sweep_advantage(index_) : 32; }

  // Returns the queries that need a search.
  std::vector<Query*> start(std::span<const Index> rows) {
    std::vector<Query*> open;
    for (Index slot = 0; slot < std::ssize(rows); ++slot) {
      Query& query = block_[slot];
      query.row = rows[slot];
      query.slot = slot;
      query.scale = search_.query_scales.empty() ? 1 : search_.query_scales[query.row];
      search_.answers.start(query.found, query.row);
      if (query.scale != 0) {
        open.push_back(&query);
      } else if (begin_ == 0) {  // A zero vector is at cosine distance 1 from everything.
        for (Index row = 0; row < index_.rows.rows && query.found.offer(1, row);) ++row;
      }
    }
    return open;
  }

  // Returns the queries that this sweep cannot answer.
  std::vector<Query*> answer_by(Sweep& sweep, Queries queries) {
    std::vector<Query*> left, open, retry;
    for (Query* query : queries) (sweep.admit(*query) ? open : left).push_back(query);
    for (const Index followed : {k_, Index{0}}) {
      for (Query* query : open) {
        query->shortlist.start(followed < end_ - begin_ ? followed : 0,
                               sweep.limit_for(*query, query->found.bound()));
        search_.answers.start(query->found, query->row);
      }
      visit_rows(sweep, open);
      for (Query* query : open) {
        if (query->shortlist.is_thinned()) {
          left.push_back(query);
        } else if (!settle(sweep, *query)) {
          retry.push_back(query);
        }
      }
      open = std::exchange(retry, {});
    }
    left.insert(left.end(), open.begin(), open.end());
    return left;
  }

  void visit_rows(Sweep& sweep, Queries queries) {
    if (queries.empty()) return;
    if (!search_.probes) return visit_range(sweep, queries, begin_, end_, true);
    // Every query's first cell comes before the others, since it gives the lowest limit.
    visit_cells(sweep, queries, true);
    visit_cells(sweep, queries, false);
  }

  void visit_cells(Sweep& sweep, Queries queries, bool first) {
    const Probes& probes = *search_.probes;
    std::vector<std::pair<Index, Query*>> visits;
    for (Query* query : queries) {
      const auto cells = probes.cells_of(query->row);
      if (cells.empty()) continue;
      for (const Index cell : first ? cells.first(1) : cells.subspan(1)) {
        visits.emplace_back(cell, query);
      }
    }
    std::ranges::sort(visits, {}, [](const auto& visit) { return visit.first; });
    std::vector<Query*> visitors;
    for (auto visit = visits.begin(); visit != visits.end(); visitors.clear()) {
      const Index cell = visit->first;
      while (visit != visits.end() && visit->first == cell) visitors.push_back(visit++->second);
      visit_range(sweep, visitors, probes.cell_offsets[cell], probes.cell_offsets[cell + 1], first);
    }
  }

  // Limits fall only between chunks, and fastest at first, so the first chunks are short.
  void visit_range(Sweep& sweep, Queries queries, Index begin, Index end, bool first) {
    sweep.select(queries);
    for (Index position = begin; position < end;) {
      const Index wanted =
          first ? std::max(position - begin, sweep.first_chunk_rows()) : end - position;
      const Index stop = std::min(position + std::min(wanted, sweep.chunk_rows()), end);
      for (const Query* query : queries) work_.listed -= query->shortlist.size();
      sweep.scan(position, stop);
      *pairs_ += std::ssize(queries) * (stop - position);
      for (Query* query : queries) {
        work_.listed += query->shortlist.size();
        tighten(sweep, *query);
      }
      search_.context.poll();
      position = stop;
    }
  }

  void tighten(const Sweep& sweep, Query& query) {
    Shortlist& shortlist = query.shortlist;
    if (const double kth = shortlist.recent_kth_score(); kth < kInfinity) {
      shortlist.lower_limit(sweep.guess_limit(query, kth));
    }
    if (shortlist.size() <= 2 * room_) return;
    shortlist.prune();
    if (shortlist.size() <= room_) return;
    if (!is_last_sweep_ && !sweep.is_exact()) {
      // Nearer rows may yet come and make the dropped ones irrelevant.
      shortlist.thin(room_ / 2);
    } else {
      measure_up_to(sweep, query, shortlist.limit());
      shortlist.lower_limit(sweep.limit_for(query, query.found.bound()));
    }
  }

  // Measures the shortlist, and returns whether it provably held every neighbour.
  bool settle(const Sweep& sweep, Query& query) {
    Shortlist& shortlist = query.shortlist;
    shortlist.prune();
    // The k best scores come first: their distances exclude most of the others.
    measure_up_to(sweep, query, shortlist.kth_score());
    measure_up_to(sweep, query, sweep.limit_for(query, query.found.bound()));
    return sweep.limit_for(query, query.found.bound()) <= shortlist.limit();
  }

  void measure_up_to(const Sweep& sweep, Query& query, double score) {
    query.shortlist.take_up_to(score, taken_);
    if (taken_.empty()) return;
    if (std::exchange(loaded_query_, query.row) != query.row) {
      search_.queries.read(query.row, query.scale, query_values_.data());
    }
    if (sweep.is_exact()) finish_scores(index_, query_values_.data(), taken_, query.found);
    work_.measured += std::ssize(taken_);
    measure(search_.context, index_, query_values_.data(), taken_, query.found, were_far_);
    query.found.sift();
  }

  Search& search_;
  const DenseIndex& index_;
  Index k_;
  Index room_;  // For the candidates of one query.
  std::vector<Query> block_;
  std::vector<std::unique_ptr<Sweep>> sweeps_;  // One for each route, made when first needed.
  bool is_last_sweep_ = false;
  Index begin_ = 0, end_ = 0;
  std::vector<Candidate> taken_;
  Buffer<double> query_values_;
  Index loaded_query_ = -1;
  bool were_far_ = false;
  Work work_;
  Index* pairs_ = nullptr;  // The part of work_ that the present sweep adds to.
};

Work total_work(std::span<const std::unique_ptr<BlockSearch>> searches) {
  Work total;
  for (const auto& search : searches) {
    if (search) total += search->work();
  }
  return total;
}

// A block shares each chunk of rows between its queries. With probes few of them meet in a cell,
// so blocks are larger.
Index choose_block_size(const DenseRows& queries, Index k, bool probes, int threads) {
  constexpr Index kScratchBytes = 8 << 20;
  // Whole groups of queries for every kernel.
  constexpr Index kMultiple = 48;
  const Index fitting = std::max<Index>(kScratchBytes / (8 * queries.cols + 256 * k), 1);
  const Index largest = std::min(fitting, (probes ? 20 : 4) * kMultiple);
  const Index share = ceil_div(queries.rows, threads);
  if (share <= kMultiple) return std::min(share, largest);
  // Several blocks a thread, so that they finish together.
  return std::min(round_up(ceil_div(share, probes ? 4 : 8), kMultiple), largest);
}

// Queries that start in the same cell share most of their other cells too.
std::vector<Index> order_queries(Index n_queries, const std::optional<Probes>& probes) {
  std::vector<Index> order(n_queries);
  std::iota(order.begin(), order.end(), 0);
  if (probes) {
    std::ranges::sort(order, {}, [&](Index query) {
      const auto cells = probes->cells_of(query);
      return cells.empty() ? 0 : cells.front();
    });
  }
  return order;
}

Work share_queries(Search& search, std::span<const Index> order) {
  std::vector<std::unique_ptr<BlockSearch>> searches(search.context.threads());
  const auto answer_block = [&](Index begin, Index end, int slot) {
    auto& own = searches[slot];
    if (!own) own = std::make_unique<BlockSearch>(search);
    own->run(order.subspan(begin, end - begin), 0, search.index.list.size());
    for (Index i = begin; i < end; ++i) search.answers.deliver(own->found(i - begin), order[i]);
  };
  search.context.parallel_blocks(std::ssize(order), search.block_size, answer_block);
  return total_work(searches);
}

// With too few queries to go round, each thread takes a part of the rows for all of them.
Work share_rows(Search& search, std::span<const Index> order, Index n_parts) {
  const Index size = search.index.list.size(), part = round_up(ceil_div(size, n_parts), kTileRows);
  std::vector<std::unique_ptr<BlockSearch>> parts(ceil_div(size, part));
  search.context.parallel_blocks(size, part, [&](Index begin, Index end, int) {
    (parts[begin / part] = std::make_unique<BlockSearch>(search))->run(order, begin, end);
  });
  for (Index slot = 0; slot < std::ssize(order); ++slot) {
    Collector& found = parts.front()->found(slot);
    for (const auto& other : std::span(parts).subspan(1)) {
      for (const auto& [distance, row] : other->found(slot).by_index()) found.offer(distance, row);
    }
    search.answers.deliver(found, order[slot]);
  }
  return total_work(parts);
}

}  // namespace

Work search(Context& context, const DenseIndex& index, const DenseRows& queries,
            const std::optional<Probes>& probes, Answers& answers) {
  constexpr Index kFewQueries = 16, kLeastPartValues = 1 << 19;
  if (queries.rows == 0) return {};
  std::vector<double> scales(std::holds_alternative<Cosine>(index.metric) ? queries.rows : 0);
  if (!scales.empty()) inverse_norms(context, queries, scales);
  const std::vector<Index> order = order_queries(queries.rows, probes);
  Search shared{context, index, queries, probes, answers, scales, queries.rows};
  plan_routes(index, queries, answers.k(), shared.routes);

  const Index n_parts =
      std::min<Index>(index.list.size() * queries.cols / kLeastPartValues, context.threads());
  if (!probes && queries.rows <= kFewQueries && n_parts > 1)
    return share_rows(shared, order, n_parts);
  shared.block_size =
      choose_block_size(queries, answers.k(), probes.has_value(), context.threads());
  return share_queries(shared, order);
}

}  // namespace nearplane::neighbors
