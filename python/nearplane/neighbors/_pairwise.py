"""Distances that are given, or that a function of two rows computes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric

from nearplane._backend import get_backend
from nearplane._types import Array, Doubles, Features, Floats, Indices
from nearplane._validation.sparse import canonical_csr
from nearplane.neighbors._boolean import BOOLEAN_METRICS
from nearplane.neighbors._index import Matches
from nearplane.neighbors._matrix import MatrixIndex, fill_by_tiles
from nearplane.neighbors._metrics import EffectiveMetric

# Pairs times features in one call to SciPy, which cannot be interrupted.
_CALL_WORK = 1 << 22
# What a pair costs apart from its features.
_PAIR_WORK = 8


@dataclass(frozen=True)
class _KeepsRows(MatrixIndex):
    X: Features

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    def training_rows(self) -> Features:
        return self.X


@dataclass(frozen=True)
class PrecomputedIndex(_KeepsRows):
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
class PairwiseIndex(_KeepsRows):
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
        n_pairs = max(_CALL_WORK // (n_features + _PAIR_WORK), 1)
        # Each call converts its queries and its rows, so it should have many of both.
        height = min(n_queries, math.isqrt(n_pairs))
        return fill_by_tiles(
            lambda some, rows: self._between(queries[some], X[rows]),
            (n_queries, self.n_rows),
            (height, max(n_pairs // max(height, 8), 1)),
            # Python functions would only take turns, and need not be safe in threads.
            threads if isinstance(self.metric, str) else 1,
        )

    def _between(self, queries: Features, rows: Features) -> Array:
        if self.metric == "nan_euclidean":
            return _nan_euclidean(queries, rows, **self.params)
        if self.metric in BOOLEAN_METRICS:
            queries, rows = queries != 0, rows != 0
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
