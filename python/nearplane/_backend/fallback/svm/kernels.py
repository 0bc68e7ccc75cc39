"""Blocks of kernel values."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearplane._backend.contract.arrays import Rows
from nearplane._backend.contract.svm import POLY, RBF, SIGMOID, Kernel
from nearplane._backend.fallback.runtime import jit, jit_reordered, parallel_blocks, read_only
from nearplane._types import Codes, Doubles, Features, Indices


def as_matrix(rows: Rows) -> Features:
    if isinstance(rows, np.ndarray):
        return rows
    matrix = csr_array(rows[:3], shape=(len(rows.offsets) - 1, rows.n_cols))
    matrix.check_format()
    # That check passes any offsets that end at zero.
    if (rows.offsets[1:] < rows.offsets[:-1]).any():
        raise ValueError("The model's internal representation was altered: its indices disagree.")
    return matrix


class Columns:
    """Points that are the columns of blocks of kernel values."""

    def __init__(self, points: Features, kernel: Kernel) -> None:
        self.kernel = kernel
        self.size = points.shape[0]
        # Few enough rows for one call that Ctrl-C can wait for it.
        self.block_rows = 1 + 2**22 // (16 * self.size + points.size + 1)
        self.dense = isinstance(points, np.ndarray)
        # Dense points are stored feature by feature, so that the loop over them vectorises.
        self.arrays = (read_only(points.T.copy()),) if self.dense else _sparse_arrays(points)

    def values(self, rows: Features, begin: int, end: int) -> Doubles:
        """K(row, column) for `rows[begin:end]`."""
        out = np.zeros((min(end, rows.shape[0]) - begin, self.size))
        distances = self.kernel[0] == RBF
        if self.dense:
            _dense_inner(read_only(rows[begin:end]), self.arrays[0], distances, out)
        else:
            values, features, offsets = _sparse_arrays(rows, begin, end)
            _sparse_inner(values, features, offsets, self.arrays, distances, out)
        return outer_function(self.kernel, out)


def values(X: Rows, kernel: Kernel, rows: Indices, columns: Indices, threads: int) -> Doubles:
    matrix = as_matrix(X)
    down, across = matrix[rows], Columns(matrix[columns], kernel)
    out = np.empty((len(rows), len(columns)))

    def fill_block(begin: int, end: int) -> None:
        out[begin:end] = across.values(down, begin, end)

    parallel_blocks(len(rows), across.block_rows, fill_block, threads)
    return out


def outer_function(kernel: Kernel, inner: Doubles) -> Doubles:
    """Turn products, or squared distances for the RBF kernel, into kernel values."""
    kind, degree, gamma, coef0 = kernel
    with np.errstate(all="ignore"):
        if kind == RBF:
            return np.exp(np.multiply(inner, -gamma, out=inner), out=inner)
        if kind == POLY:
            return _integer_power(gamma * inner + coef0, degree)
        return np.tanh(gamma * inner + coef0) if kind == SIGMOID else inner


def _integer_power(base: Doubles, degree: int) -> Doubles:
    if degree == 0:
        return np.ones_like(base)
    even = _integer_power(base * base, degree // 2)
    return even * base if degree % 2 else even


def _sparse_arrays(X: Features, begin: int = 0, end: int | None = None) -> Any:
    offsets = X.indptr[begin : None if end is None else end + 1].astype(np.int64)
    stored = slice(offsets[0], offsets[-1])
    features = X.indices[stored].astype(np.int32)
    return read_only(X.data[stored]), features, offsets - offsets[0]


@jit_reordered
def _dense_inner(rows: Doubles, features: Doubles, distances: bool, out: Doubles) -> None:
    for begin in range(0, out.shape[1], 1024):
        for i in range(len(rows)):
            sums = out[i, begin : begin + 1024]
            for f in range(len(features)):
                x, z = rows[i, f], features[f, begin : begin + 1024]
                if distances:
                    for j in range(len(sums)):
                        sums[j] += (z[j] - x) * (z[j] - x)
                else:
                    for j in range(len(sums)):
                        sums[j] += z[j] * x


@jit
def _sparse_inner(
    x: Doubles, x_features: Codes, x_offsets: Indices, columns: Any, distances: bool, out: Doubles
) -> None:
    z, z_features, z_offsets = columns
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            a, a_end, b, b_end = x_offsets[i], x_offsets[i + 1], z_offsets[j], z_offsets[j + 1]
            total = 0.0
            while a < a_end or b < b_end:
                in_x = b == b_end or (a < a_end and x_features[a] <= z_features[b])
                in_z = a == a_end or (b < b_end and z_features[b] <= x_features[a])
                u, v = x[a] if in_x else 0.0, z[b] if in_z else 0.0
                total += (u - v) * (u - v) if distances else u * v
                a += in_x
                b += in_z
            out[i, j] = total
