"""Distances between rows of flags. Each is a function of how many flags two rows share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearplane._types import Array, Doubles


class _Counts(NamedTuple):
    """For each pair of a query and a row, columns counted by where their flags are set."""

    in_query: Doubles
    in_row: Doubles
    in_both: Doubles
    n_columns: int

    @property
    def in_one(self) -> Doubles:
        return self.in_query + self.in_row - 2 * self.in_both


def _jaccard(counts: _Counts) -> tuple[Doubles, Doubles]:
    return (in_one := counts.in_one), in_one + counts.in_both


def _sokalsneath(counts: _Counts) -> tuple[Doubles, Doubles]:
    return (twice := 2 * counts.in_one), twice + counts.in_both


def _rogerstanimoto(counts: _Counts) -> tuple[Doubles, Doubles]:
    return 2 * (in_one := counts.in_one), in_one + counts.n_columns


def _yule(counts: _Counts) -> tuple[Doubles, Doubles]:
    in_query, in_row, in_both, n_columns = counts
    unlike = (in_query - in_both) * (in_row - in_both)
    return 2 * unlike, unlike + in_both * (n_columns - in_query - in_row + in_both)


# Each gives a numerator and a denominator, which is zero only where the numerator is.
_FRACTIONS: dict[str, Callable[[_Counts], tuple[Doubles, Doubles | int]]] = {
    "dice": lambda counts: (counts.in_one, counts.in_query + counts.in_row),
    "jaccard": _jaccard,
    "rogerstanimoto": _rogerstanimoto,
    "russellrao": lambda counts: (counts.n_columns - counts.in_both, counts.n_columns),
    "sokalsneath": _sokalsneath,
    "yule": _yule,
}
BOOLEAN_METRICS = tuple(_FRACTIONS)


def boolean_distances(queries: Array, rows: Array, name: str) -> Doubles:
    """The distances between two matrices of booleans. 0/0 counts as 0."""
    n_columns = rows.shape[1]
    # Counts are exact in float32 up to here, so the order of BLAS's sums does not matter.
    dtype: type[np.floating] = np.float32 if n_columns <= 2**24 else np.float64
    A, B = queries.astype(dtype), rows.astype(dtype)
    in_query, in_row, in_both = (
        count.astype(np.float64) for count in (A.sum(axis=1), B.sum(axis=1), A @ B.T)
    )
    above, below = _FRACTIONS[name](_Counts(in_query[:, None], in_row, in_both, n_columns))
    return np.divide(above, np.maximum(below, 1), out=above)
