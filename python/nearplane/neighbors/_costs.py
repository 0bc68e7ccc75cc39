"""Whether a k-d tree or a scan will answer queries sooner.

The work of each is counted on some training rows, not timed, so a fit is reproducible. The prices
are nanoseconds on one core, fitted by least squares to the times of both on some forty sets of
5 to 1000 columns. Only their ratios matter; benchmarks/bench_choice.py checks the outcome.
"""

import math
from typing import NamedTuple

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.scan import Work
from nearplane._types import Floats
from nearplane.neighbors._index import Metric
from nearplane.neighbors._sampling import spread_rows
from nearplane.neighbors._scan import ScanIndex, build_scan
from nearplane.neighbors._scan_codes import MIN_CODED_ROWS
from nearplane.neighbors._tree import TreeIndex
lazy from nearplane._backend import _core

# Up to this width the tree wins on any data.
_NARROW = 4
# Up to this width a tree costs so little to build that it is always tried.
_CHEAP_TO_TRY = 12
# On wider data with no more rows than this, a tree cannot prune enough to repay the trial.
_FEW_ROWS = 512
_CACHE_BYTES = 32 << 20
_SCAN_PROBES = 24
_LEAST_TRIAL_ROWS = 2048
# Up to about this many neighbours, a tree keeps them in order with vector instructions.
_SHORT_LIST = 128


class _Prices(NamedTuple):
    # These four are for one feature of one row.
    in_tree: float
    coded: float | None  # None if the back end makes no codes.
    scanned: float  # In float32; float64 costs twice as much.
    measured: float
    # Multiplies the costs that do not depend on the rows.
    overhead: float = 1


_PRICES = {
    "avx512": _Prices(0.16, 0.004, 0.032, 0.22),
    "avx2": _Prices(0.22, 0.01, 0.055, 0.26),
    "numba": _Prices(1.1, None, 0.1, 1.0, overhead=6),
}
_NARROW_VECTOR_PRICES = _Prices(0.4, 0.05, 0.15, 0.49)


def faster_index(
    X: Floats, metric: Metric, leaf_size: int, k: int, threads: int
) -> TreeIndex | ScanIndex:
    """Build whichever of a tree and a scan over `X` should find k neighbours sooner."""
    if X.shape[1] <= _NARROW:
        return TreeIndex.build(X, metric, leaf_size, threads)
    if X.shape[1] > _CHEAP_TO_TRY and len(X) <= _FEW_ROWS:
        return build_scan(X, metric, threads)
    costs = _Costs(X, metric, min(k, len(X)), _prices())
    best_scan = min(map(costs.scan, costs.least_scan_work()))
    scan, in_scan = None, math.inf
    if (least_in_tree := _least_tree_time(costs, best_scan, leaf_size, threads)) > best_scan:
        scan = build_scan(X, metric, threads)
        if least_in_tree == math.inf or least_in_tree > (in_scan := _scan_time(costs, scan)):
            return scan
    tree, in_tree = _priced_tree(costs, best_scan, leaf_size, threads)
    if in_tree < best_scan:
        return tree
    if scan is None:
        scan = build_scan(X, metric, threads)
        in_scan = _scan_time(costs, scan)
    return tree if in_tree < in_scan else scan


def tree_faster_than(
    nanoseconds: float, X: Floats, metric: Metric, leaf_size: int, k: int, threads: int
) -> TreeIndex | None:
    """A tree over `X`, if a query would take it less than `nanoseconds` with AVX-512."""
    costs = _Costs(X, metric, k, _PRICES["avx512"])
    if _least_tree_time(costs, nanoseconds, leaf_size, threads) > nanoseconds:
        return None
    tree, time = _priced_tree(costs, nanoseconds, leaf_size, threads)
    return tree if time < nanoseconds else None


def _scan_time(costs: _Costs, scan: ScanIndex) -> float:
    """Columns of unlike scales, outliers and far clusters can make a scan many times as slow."""
    return costs.scan(scan.work(_sample(costs.X, _SCAN_PROBES), costs.k_probed))


def _least_tree_time(costs: _Costs, rival: float, leaf_size: int, threads: int) -> float:
    """What samples tell of a tree's time for a query, where it could be over `rival`."""
    X, metric = costs.X, costs.metric
    if costs.tree(len(X)) <= rival or X.shape[1] <= _CHEAP_TO_TRY:
        return 0
    if _cannot_prune(X, metric):
        return math.inf
    if len(X) < 16 * max(_LEAST_TRIAL_ROWS, costs.k_probed):
        return 0
    # Among fewer rows a search measures fewer.
    rows = _sample(X, len(X) // 16)
    trial = TreeIndex.build(rows, metric, leaf_size, threads)
    return costs.tree(trial.cost(rows[:16], costs.k_probed))


def _priced_tree(
    costs: _Costs, rival: float, leaf_size: int, threads: int
) -> tuple[TreeIndex, float]:
    """A tree and its time for a query, which is more exact if it is near `rival`."""
    tree = TreeIndex.build(costs.X, costs.metric, leaf_size, threads)
    for n_probes in (8, 64):
        time = costs.tree(tree.cost(_sample(costs.X, n_probes), costs.k_probed))
        if not 0.25 < time / rival < 3:
            break
    return tree, time


def _prices() -> _Prices:
    if get_backend().name == "numba":
        return _PRICES["numba"]
    return _PRICES.get(_core.active_isa(), _NARROW_VECTOR_PRICES)


class _Costs(NamedTuple):
    """From the work done for one query to its time."""

    X: Floats
    metric: Metric
    k: int
    prices: _Prices

    @property
    def k_probed(self) -> int:
        """A row of the training set finds itself first."""
        return min(self.k + 1, len(self.X))

    def tree(self, measured: float) -> float:
        X, prices = self.X, self.prices
        from_memory = (9.5 + 0.025 * X[0].nbytes) * min(X.nbytes / _CACHE_BYTES, 1)
        per_point = (X.shape[1] + 2.7) * prices.in_tree + from_memory
        per_neighbor = 30 if self.k <= _SHORT_LIST else 100
        per_query = 290 + per_neighbor * self.k + 2 * X.shape[1]
        return prices.overhead * per_query + measured * per_point

    def scan(self, work: Work) -> float:
        n_features, prices = self.X.shape[1], self.prices
        scanned = (work.single + 2 * work.full) * (n_features + 1) * prices.scanned
        if self.metric.name == "minkowski":
            scanned *= 2.6 if float(self.metric.p).is_integer() else 25
        elif prices.coded is None and self.metric.name in ("manhattan", "chebyshev"):
            scanned *= 6  # No matrix product serves these.
        return (
            prices.overhead * (600 + 45 * self.k + 3 * n_features)
            + work.coded * (n_features + 8) * (prices.coded or 0)
            + scanned
            + work.listed * 11
            + work.measured * (70 + n_features * prices.measured)
        )

    def least_scan_work(self) -> tuple[Work, Work]:
        """By a filter, and by exact sums for every row."""
        n_rows, k = len(self.X), self.k
        exact = Work(0, 0, n_rows, 2 * k, k if self.metric.name == "minkowski" else 0)
        has_codes = self.prices.coded and n_rows >= MIN_CODED_ROWS
        if has_codes and self.metric.name in ("euclidean", "cosine"):
            return Work(n_rows, 0, 0, 2 * k, k), exact
        return Work(0, n_rows, 0, 2 * k, k), exact


def _sample(X: Floats, size: int) -> Floats:
    return X[spread_rows(len(X), size)]


def _cannot_prune(X: Floats, metric: Metric) -> bool:
    """Whether neighbours lie further apart than the few features that a tree cuts can separate."""
    sample = _sample(X, 128).astype(np.float64, copy=False)
    if metric.name == "cosine":
        sample *= get_backend().scan.inverse_norms(sample, 1)[:, None]
    with np.errstate(all="ignore"):  # Data that overflows here is no use to a tree either.
        sample -= sample.mean(axis=0)
        spreads = np.sort(np.einsum("ij,ij->j", sample, sample)) / len(sample)
        depth = max(len(X) // 32, 1).bit_length()
        cut_share = spreads[-depth:].sum() / spreads.sum()
        squares = np.einsum("ij,ij->i", sample, sample)
        gaps = squares[:8, None] + squares - 2 * np.einsum("ik,jk->ij", sample[:8], sample)
        np.fill_diagonal(gaps, np.inf)
        nearest_share = np.abs(gaps.min(axis=1)).mean() / (2 * spreads.sum())
        # The gap to a nearest neighbour shrinks as a power of the number of rows.
        nearest_share **= math.log(len(X) + 1) / math.log(len(sample) + 1)
        return not nearest_share < cut_share * (
            0.3 if metric.name in ("euclidean", "cosine") else 1
        )
