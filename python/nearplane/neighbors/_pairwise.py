"""Search through the distance matrix, a few of its rows at a time: rare and given distances."""

from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import nan_euclidean_distances

from nearplane._threads import single_threaded_blas
from nearplane._types import Array, Doubles, Features, Indices
from nearplane.neighbors._index import Index, Matches
from nearplane.neighbors._metrics import BOOLEAN_METRICS, EffectiveMetric

# Distances held at once by each thread, unless a single query has more.
_TILE_DISTANCES = 1 << 18
# Pairs times features in one call to SciPy, which cannot be interrupted.
_CALL_WORK = 1 << 22


@dataclass(frozen=True)
class MatrixIndex(Index):
    """A search that reads off rows of the distance matrix."""

    X: Features

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    def training_rows(self) -> Features:
        return self.X

    @abstractmethod
    def _distances(self, queries: Features, threads: int) -> Array: ...

    def _tiles(self, queries: Features, threads: int) -> list[slice]:
        step = max(_TILE_DISTANCES * threads // self.n_rows, 1)
        return [slice(begin, begin + step) for begin in range(0, queries.shape[0], step)]

    def nearest(
        self, queries: Features, distances: Doubles, indices: Indices, threads: int
    ) -> None:
        k = indices.shape[1]
        for tile in self._tiles(queries, threads):
            matrix = self._distances(queries[tile], threads)
            matches = _at_most(matrix, np.partition(matrix, k - 1, axis=1)[:, k - 1])
            _take_nearest(matches, distances[tile], indices[tile], threads)

    def within(self, queries: Features, radii: Doubles, threads: int) -> Matches:
        return Matches.concatenate(
            [
                _at_most(self._distances(queries[tile], threads), radii[tile])
                for tile in self._tiles(queries, threads)
            ]
        )


@dataclass(frozen=True)
class PrecomputedIndex(MatrixIndex):
    """The queries are distances already. In a sparse matrix, only stored entries are neighbours."""

    @classmethod
    def build(cls, X: Features) -> "PrecomputedIndex":
        _require_non_negative(X)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed matrix must be square, but X has the shape {X.shape}.")
        return cls(X.copy())

    def _distances(self, queries: Features, threads: int) -> Array:
        _require_non_negative(queries)
        return queries

    def nearest(
        self, queries: Features, distances: Doubles, indices: Indices, threads: int
    ) -> None:
        if not issparse(queries):
            return super().nearest(queries, distances, indices, threads)
        fewest = np.diff(queries.indptr).min()
        if fewest < indices.shape[1]:
            raise ValueError(
                f"{indices.shape[1]} neighbors per samples are required, but some samples have "
                f"only {fewest} stored in the precomputed graph. Ask for fewer, or store more."
            )
        return _take_nearest(_stored_entries(queries), distances, indices, threads)

    def within(self, queries: Features, radii: Doubles, threads: int) -> Matches:
        if not issparse(queries):
            return super().within(queries, radii, threads)
        matches = _stored_entries(queries)
        return matches.where(matches.distances <= radii[matches.queries()])


@dataclass(frozen=True)
class PairwiseIndex(MatrixIndex):
    """One of SciPy's metrics, nan_euclidean, a function of two rows or a DistanceMetric."""

    metric: Any
    params: dict[str, Any]

    @classmethod
    def build(cls, X: Features, metric: EffectiveMetric) -> "PairwiseIndex":
        if metric.name == "callable":
            return cls(X.copy(), metric.metric, dict(metric.params))
        name = "cityblock" if metric.name == "manhattan" else metric.name
        index = cls(X != 0 if name in BOOLEAN_METRICS else X.copy(), name, dict(metric.params))
        try:
            index._between(X[:1], X[:1])
        except TypeError:
            raise ValueError(
                f"metric={metric.metric!r} does not take the metric_params {metric.params}."
            ) from None
        return index

    def _distances(self, queries: Features, threads: int) -> Array:
        n_queries, n_features = queries.shape
        matrix = np.empty((n_queries, self.n_rows))
        step = max(_CALL_WORK // (max(n_queries, 8) * n_features), 1)
        # Python functions would only take turns, and need not be safe in threads.
        threads = threads if isinstance(self.metric, str) else 1

        def fill(begin: int) -> None:
            matrix[:, begin : begin + step] = self._between(queries, self.X[begin : begin + step])

        starts = range(0, self.n_rows, step)
        if threads == 1 or len(starts) == 1:
            for begin in starts:
                fill(begin)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, starts))
        return matrix

    def _between(self, queries: Features, rows: Features) -> Array:
        if self.metric == "nan_euclidean":
            with single_threaded_blas():
                matrix = nan_euclidean_distances(queries, rows.astype(np.float64), **self.params)
            # Rows with no feature in common come last.
            return np.nan_to_num(matrix, nan=np.inf, posinf=np.inf)
        if self.metric in BOOLEAN_METRICS:
            queries, rows = queries != 0, rows != 0
        if self.metric in (*BOOLEAN_METRICS, "braycurtis"):
            # These give 0/0 between two rows of zeros, which are equal.
            return np.nan_to_num(cdist(queries, rows, self.metric, **self.params), posinf=np.inf)
        if isinstance(self.metric, DistanceMetric):
            matrix = self.metric.pairwise(queries, rows)
        elif issparse(rows):
            singles = [rows[[i]] for i in range(rows.shape[0])]
            asked = (queries[[i]] for i in range(queries.shape[0]))
            matrix = np.array([[self.metric(q, x, **self.params) for x in singles] for q in asked])
        else:
            matrix = cdist(queries, rows, self.metric, **self.params)
        if np.isnan(matrix).any():
            raise ValueError(f"metric={self.metric!r} gave NaN for some pair of rows.")
        return matrix


def _at_most(matrix: Array, limits: Array) -> Matches:
    found = np.flatnonzero(matrix <= limits[:, None])
    offsets = found.searchsorted(np.arange(len(matrix) + 1) * matrix.shape[1])
    return Matches(offsets, found % matrix.shape[1], matrix.ravel()[found].astype(np.float64))


def _take_nearest(matches: Matches, distances: Doubles, indices: Indices, threads: int) -> None:
    matches.sort_by_distance(threads)
    first = matches.offsets[:-1, None] + np.arange(indices.shape[1])
    distances[:], indices[:] = matches.distances[first], matches.indices[first]


def _stored_entries(graph: Features) -> Matches:
    _require_non_negative(graph)
    return Matches(
        graph.indptr.astype(np.int64),
        graph.indices[: graph.nnz].astype(np.int64),
        graph.data[: graph.nnz].astype(np.float64),
    )


def _require_non_negative(matrix: Features) -> None:
    if (matrix.data[: matrix.nnz] if issparse(matrix) else matrix).min(initial=0) < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")


def require_explicit_zeros(X: Any) -> None:
    """Refuse the sparse formats that cannot tell a distance of zero from a missing one."""
    if issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
            "explicit zeros. Build the distances as CSR."
        )
