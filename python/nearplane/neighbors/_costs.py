"""Whether a k-d tree or a scan will answer queries sooner.

The tree's work is counted on some training rows, not timed, so a fit is reproducible. The prices
are nanoseconds a query, fitted to the cases in docs/benchmarks/tree.md; only their ratios matter.
"""

import math
from typing import NamedTuple

import numpy as np

from nearplane._backend import get_backend
from nearplane._types import Floats
from nearplane.neighbors._index import Metric
from nearplane.neighbors._sampling import spread_rows
from nearplane.neighbors._scan_codes import MIN_CODED_ROWS
from nearplane.neighbors._tree import TreeIndex

# Up to this width the tree wins on any data.
_NARROW = 4
# Up to this width a tree costs so little to build that it is always tried.
_CHEAP_TO_TRY = 12
_CACHE_BYTES = 32 << 20


class _Prices(NamedTuple):
    """For one feature of one row."""

    in_tree: float
    scanned: float
    # In a scan of rounded codes; None if the back end has none.
    coded: float | None


_PRICES = {
    "avx512": _Prices(0.145, 0.04, 0.002),
    "avx2": _Prices(0.17, 0.08, 0.006),
    "numba": _Prices(1.5, 0.5, None),
}
_NARROW_VECTOR_PRICES = _Prices(0.25, 0.16, 0.02)


def tree_if_faster(
    X: Floats, metric: Metric, leaf_size: int, k: int, threads: int
) -> TreeIndex | None:
    """Return a tree over `X`, unless a scan would find k neighbours sooner."""
    n_rows, n_features = X.shape
    if n_features <= _NARROW:
        return TreeIndex.build(X, metric, leaf_size, threads)
    k = min(k, n_rows)
    prices = _prices()
    scan = _scan_time(X, metric, k, prices)
    # A row of the training set finds itself first.
    k_probed = min(k + 1, n_rows)
    wins_unpruned = _tree_time(X, n_rows, k, prices) < scan
    if not wins_unpruned and n_features > _CHEAP_TO_TRY and _cannot_prune(X, metric):
        return None
    tree = TreeIndex.build(X, metric, leaf_size, threads)
    if wins_unpruned:
        return tree
    for n_probes in (8, 64):
        ratio = _tree_time(X, tree.cost(_sample(X, n_probes), k_probed, threads), k, prices) / scan
        if not 0.25 < ratio < 3:
            break
    return tree if ratio < 1 else None


def _prices() -> _Prices:
    if get_backend().name == "numba":
        return _PRICES["numba"]
    from nearplane._backend import _core

    return _PRICES.get(_core.active_isa(), _NARROW_VECTOR_PRICES)


def _tree_time(X: Floats, measured: float, k: int, prices: _Prices) -> float:
    per_point = prices.in_tree * (X.shape[1] + 3) * (2 if X.nbytes > _CACHE_BYTES else 1)
    return 100 + 20 * k + 6 * X.shape[1] + measured * per_point


def _scan_time(X: Floats, metric: Metric, k: int, prices: _Prices) -> float:
    n_rows, n_features = X.shape
    if prices.coded and metric.name in ("euclidean", "cosine") and n_rows >= MIN_CODED_ROWS:
        per_neighbor = 48 * max(math.log(n_rows) - 5, 1) + 0.4 * n_features
        return 450 + k * per_neighbor + n_rows * (n_features + 8) * prices.coded
    return 400 + 80 * k + X.size * prices.scanned * X.itemsize / 8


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
