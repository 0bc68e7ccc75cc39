"""Search through the distance matrix, a few of its rows at a time: rare and given distances."""

import math
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric

from nearplane._backend import get_backend
from nearplane._threads import single_threaded_blas
from nearplane._types import Array, Doubles, Features, Floats, Indices
from nearplane._validation.sparse import canonical_csr
from nearplane.neighbors._boolean import BOOLEAN_METRICS, boolean_distances
from nearplane.neighbors._index import Index, Matches
from nearplane.neighbors._metrics import EffectiveMetric

# Distances held at once by each thread, unless a single query has more.
_TILE_DISTANCES = 1 << 18
# Pairs times features in one call to SciPy, which cannot be interrupted.
_CALL_WORK = 1 << 22
# What a pair costs apart from its features.
_PAIR_WORK = 8
# How much faster a matrix product counts flags than SciPy compares values.
_FLAGS_FOR_ONE_FEATURE = 8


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
        for tile in self._tiles(queries, threads):
            matrix = self._distances(queries[tile], threads)
            get_backend().scan.select_nearest(matrix, distances[tile], indices[tile], threads)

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
    def build(cls, X: Features) -> PrecomputedIndex:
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
        matches = _stored_entries(queries)
        matches.sort_by_distance(threads)
        first = matches.offsets[:-1, None] + np.arange(indices.shape[1])
        distances[:], indices[:] = matches.distances[first], matches.indices[first]
        return None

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
    def build(cls, X: Features, metric: EffectiveMetric) -> PairwiseIndex:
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
        X = canonical_csr(self.X) if issparse(self.X) else self.X
        if self.metric in BOOLEAN_METRICS and not self.params:
            n_features //= _FLAGS_FOR_ONE_FEATURE
            queries = queries != 0
        n_pairs = max(_CALL_WORK // (n_features + _PAIR_WORK), 1)
        # Each call converts its queries and its rows, so it should have many of both.
        height = min(n_queries, math.isqrt(n_pairs))
        width = n_pairs // max(height, min(16, n_pairs))
        if height == n_queries and width >= self.n_rows:
            return np.ascontiguousarray(self._between(queries, X), dtype=np.float64)
        matrix = np.empty((n_queries, self.n_rows))

        def fill(corner: tuple[int, int]) -> None:
            asked, rows = slice(corner[0], corner[0] + height), slice(corner[1], corner[1] + width)
            matrix[asked, rows] = self._between(queries[asked], X[rows])

        corners = product(range(0, n_queries, height), range(0, self.n_rows, width))
        # Python functions would only take turns, and need not be safe in threads.
        if threads == 1 or not isinstance(self.metric, str):
            for corner in corners:
                fill(corner)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, corners))
        return matrix

    def _between(self, queries: Features, rows: Features) -> Array:
        if self.metric == "nan_euclidean":
            return _nan_euclidean(queries, rows, **self.params)
        if self.metric in BOOLEAN_METRICS:
            queries, rows = (A.astype(bool, copy=False) for A in (queries, rows))
            if not self.params:
                with single_threaded_blas():
                    return boolean_distances(queries, rows, self.metric)
        if self.metric in (*BOOLEAN_METRICS, "braycurtis"):
            matrix = cdist(queries, rows, self.metric, **self.params)
            # These give 0/0 between two rows of zeros, which are equal.
            matrix[np.isnan(matrix)] = 0
            return matrix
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


def _nan_euclidean(
    queries: Floats, rows: Floats, *, squared: bool = False, missing_values: float = np.nan
) -> Doubles:
    if not np.isnan(missing_values):
        queries, rows = (np.where(missing_values == A, np.nan, A) for A in (queries, rows))
    squares = get_backend().scan.nan_squares(
        *(np.ascontiguousarray(A, dtype=np.float64) for A in (queries, rows))
    )
    return squares if squared else np.sqrt(squares, out=squares)


def _at_most(matrix: Array, limits: Array) -> Matches:
    found = np.flatnonzero(matrix <= limits[:, None])
    offsets = found.searchsorted(np.arange(len(matrix) + 1) * matrix.shape[1])
    return Matches(offsets, found % matrix.shape[1], matrix.ravel()[found].astype(np.float64))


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
