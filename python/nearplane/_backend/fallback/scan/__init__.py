"""Brute-force neighbour search."""

from nearplane._backend.fallback.scan.matrix import nan_squares, select_nearest
from nearplane._backend.fallback.scan.rows import cell_sums, encode, find_copies, inverse_norms
from nearplane._backend.fallback.scan.search import count_work, nearest, within

__all__ = [
    "cell_sums",
    "count_work",
    "encode",
    "find_copies",
    "inverse_norms",
    "nan_squares",
    "nearest",
    "select_nearest",
    "within",
]
