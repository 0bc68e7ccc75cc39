"""The training matrix as the optimisers see it: shifted, and with a last column of ones."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Csr, as_rows
from nearplane._types import Doubles, Features, Indices
from nearplane._validation import as_dense, require_finite
from nearplane.linear_model._newton.cholesky import require_representable
from nearplane.linear_model._newton.row_space import RowSpace

_PROBE_ROWS = 31
_CACHED_VALUES = 1 << 20


class Design:
    """Z = [X - offset, 1]. The intercept absorbs the offset, which keeps digits from cancelling.

    Coefficients of Z have a row for each of its columns, and a column for each score.
    """

    def __init__(self, X: Features, offset: Doubles, threads: int, checked: bool = True) -> None:
        self.offset, self.threads, self._checked = offset, threads, checked
        self.dense = isinstance(X, np.ndarray)
        if not self.dense and offset.any():
            values = X.data[: X.nnz] - offset[X.indices[: X.nnz]]
            X = csr_array((values, X.indices[: X.nnz], X.indptr), shape=X.shape)
        self.X, self.rows = X, as_rows(X)
        # What the back end still has to subtract.
        self.shift = offset if self.dense else np.zeros(X.shape[1])
        self.n_rows, self.n_columns = X.shape[0], X.shape[1] + 1
        self.row_size = X.size / X.shape[0] + 1

    @classmethod
    def of(cls, X: Features, fit_intercept: bool, threads: int) -> Design:
        """Take an `X` that may hold a NaN. If it is tall, its first pass finds that for free."""
        later = isinstance(X, np.ndarray) and X.size > _CACHED_VALUES and len(X) > 30 * X.shape[1]
        if not later:
            require_finite(X, "X", threads)
        return cls(X, typical_row(X, fit_intercept), threads, checked=not later)

    def check_values(self, sums: Doubles | float | None = None) -> None:
        """Refuse a NaN or an infinity in X. Finite `sums` of all its values prove there is none."""
        if not self._checked and (sums is None or not np.isfinite(sums).all()):
            require_finite(self.X, "X", self.threads)
        self._checked = True

    def gram(self, weights: Doubles, rows: Indices | None) -> Doubles:
        passes = get_backend().linear
        return passes.gram(self.rows, None, weights, rows, self.shift, self.threads)[0]

    def column_sums(self, weights: Doubles, rows: Indices | None, *, squared: bool) -> Doubles:
        passes = get_backend().loss
        sums = passes.column_sums(self.rows, self.shift, rows, weights, squared, self.threads)
        require_representable(sums.max())
        return sums

    def row_norms(self, scales: Doubles) -> Doubles:
        norms = get_backend().loss.row_norms(self.rows, self.shift, scales, self.threads)
        self.check_values(largest := norms.max())
        require_representable(largest)
        return norms

    def dual_scales(self, fit_intercept: bool) -> tuple[Doubles, float]:
        """Return the rows' squared norms, and the one that dual methods give the intercept."""
        scales = np.ones((self.n_columns, 1))
        scales[-1] = 0
        norms = self.row_norms(scales)[0]
        probe = np.sort(norms[:: len(norms) // 100 + 1])
        typical = probe[len(probe) // 2] or norms.mean() or 1.0
        return norms, float(typical) / 8 * fit_intercept

    def subset(self, rows: Indices) -> Design:
        part = self.X.take(rows, axis=0) if self.dense else self.X[rows]
        return Design(part, self.shift, self.threads, self._checked)

    def take(self, rows: Indices | slice) -> Doubles:
        """Return some rows of Z, dense."""
        part = self.X[rows] if self.dense else self.X[rows].toarray()
        taken = np.ones((len(part), self.n_columns))
        np.subtract(part, self.shift, out=taken[:, :-1])
        return taken

    def take_columns(self, rows: slice, columns: Indices) -> Doubles:
        """Return part of a dense Z."""
        taken = self.X[rows].take(columns, axis=1, mode="clip") - self.shift.take(
            columns, mode="clip"
        )
        taken[:, columns == self.n_columns - 1] = 1
        return taken

    @cached_property
    def row_space(self) -> RowSpace:
        return RowSpace(self.X, self.shift)

    def in_row_space(self) -> Design:
        """Return the same rows in the coordinates of `row_space`."""
        factor = self.row_space.factor
        return Design(factor, np.zeros(factor.shape[1]), self.threads)

    def from_row_space(self, coef: Doubles) -> Doubles:
        """Turn coefficients for `row_space.factor` and an intercept into coefficients of Z."""
        result = self.column_sums(self.row_space.multipliers(coef[:-1]), None, squared=False)
        result[-1] = coef[-1]
        return result

    @cached_property
    def columns(self) -> Csr:
        """The transpose of Z."""
        if self.dense:
            return _dense_as_csr(self.take(slice(None)).T)
        by_column = self.X.tocsc()
        return Csr(
            np.concatenate([by_column.data, np.ones(self.n_rows)]),
            np.concatenate([by_column.indices, np.arange(self.n_rows)], dtype=np.int32),
            np.append(by_column.indptr.astype(np.int64), by_column.nnz + self.n_rows),
            self.n_rows,
        )


def _dense_as_csr(matrix: Doubles) -> Csr:
    """A row that is mostly nonzero keeps its zeros, to be read in one run."""
    stored = matrix != 0
    stored[stored.mean(axis=1) > 0.6] = True
    offsets = np.zeros(len(matrix) + 1, np.int64)
    np.cumsum(stored.sum(axis=1), out=offsets[1:])
    columns = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)
    return Csr(matrix[stored], columns[stored], offsets, matrix.shape[1])


def typical_row(X: Features, fit_intercept: bool) -> Doubles:
    """Return an offset for `X`: the median of a few rows, which no outlier can drag away.

    A sparse column gets one only if it is stored in full, as any column far from zero must be.
    """
    offset = np.zeros(X.shape[1])
    if not fit_intercept:
        return offset
    probe = slice(None, None, X.shape[0] // _PROBE_ROWS + 1)
    if isinstance(X, np.ndarray):
        values = np.sort(X[probe], axis=0)
        return values[len(values) // 2].astype(np.float64)
    stored = (X.indices[X.indptr[row] : X.indptr[row + 1]] for row in range(X.shape[0])[probe])
    shared = set(next(stored).tolist())
    for columns in stored:
        if not (shared := shared.intersection(columns.tolist())):
            return offset
    full = np.flatnonzero(np.bincount(X.indices[: X.nnz], minlength=X.shape[1]) == X.shape[0])
    offset[full] = typical_row(X[probe][:, full].toarray(), True)
    return offset


class ModelMap(NamedTuple):
    """Turns coefficients of Z into a model's `coef_` and `intercept_`."""

    offset: Doubles
    kept: Indices | slice
    n_features: int

    def __call__(self, coef: Doubles) -> tuple[Doubles, Doubles]:
        weights = np.zeros((coef.shape[1], self.n_features))
        weights[:, self.kept] = coef[:-1].T
        return weights, coef[-1] - self.offset @ coef[:-1]

    def warm_start(self, model: Any, n_scores: int) -> Doubles | None:
        """Return the coefficients of Z that `model` should resume from, if any."""
        if not (model.warm_start and hasattr(model, "coef_")):
            return None
        weights = np.asarray(as_dense(model.coef_, "coef_"))
        if weights.shape != (n_scores, self.n_features):
            raise ValueError(
                f"warm_start=True, but coef_ has the shape {weights.shape} and this data needs "
                f"{(n_scores, self.n_features)}. Set warm_start=False."
            )
        kept = weights[:, self.kept]
        intercept = model.intercept_ * model.fit_intercept + kept @ self.offset
        return np.ascontiguousarray(np.vstack([kept.T, intercept]))
