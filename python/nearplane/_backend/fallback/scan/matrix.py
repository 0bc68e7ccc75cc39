"""Searches that go through rows of the distance matrix."""

import numpy as np

from nearplane._backend.fallback.collectors import offer, sort_nearest, start_nearest
from nearplane._backend.fallback.runtime import jit, read_only
from nearplane._types import Doubles, Floats, Indices


def select_nearest(matrix: Floats, distances: Doubles, indices: Indices, threads: int) -> None:
    _select(read_only(matrix.astype(np.float64, copy=False)), distances, indices)


def nan_squares(queries: Doubles, rows: Doubles) -> Doubles:
    if queries.shape[1] != rows.shape[1]:
        raise ValueError("rows has the wrong shape.")
    return _nan_squares(read_only(queries), rows.T.copy())


@jit
def _select(matrix: Doubles, distances: Doubles, indices: Indices) -> None:
    for q in range(len(matrix)):
        heap, heap_indices = distances[q], indices[q]
        start_nearest(heap, heap_indices)
        for row in range(matrix.shape[1]):
            if matrix[q, row] <= heap[0]:
                offer(heap, heap_indices, matrix[q, row], row)
        sort_nearest(heap, heap_indices)


@jit
def _nan_squares(queries: Doubles, columns: Doubles) -> Doubles:
    n_cols, n_rows = columns.shape
    sums = np.zeros((len(queries), n_rows))
    for q in range(len(queries)):
        total, shared = sums[q], np.zeros(n_rows)
        for j in range(n_cols):
            value = queries[q, j]
            for r in range(n_rows):
                difference = value - columns[j, r]
                total[r] += 0.0 if np.isnan(difference) else difference * difference
                shared[r] += 0.0 if np.isnan(difference) else 1.0
        for r in range(n_rows):
            total[r] = total[r] * (n_cols / shared[r]) if shared[r] else np.inf
    return sums
