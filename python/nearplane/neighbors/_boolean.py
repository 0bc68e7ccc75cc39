"""Search by the boolean metrics, each of which is a function of how many flags two rows share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearplane._types import Array, Doubles, Features
from nearplane.neighbors._matrix import MatrixIndex, fill_by_tiles

# The temporary arrays for this many pairs stay in the second-level cache.
_TILE_PAIRS = 1 << 14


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


@dataclass(frozen=True)
class BooleanIndex(MatrixIndex):
    """Any value but zero is a set flag. A distance of 0/0 counts as 0."""

    # 64 flags to a word, and a column of words for each row.
    words: Array
    n_columns: int
    metric: str

    @classmethod
    def build(cls, X: Array, metric: str) -> Self:
        return cls(_packed(X), X.shape[1], metric)

    @property
    def n_rows(self) -> int:
        return self.words.shape[1]

    @cached_property
    def _in_row(self) -> Doubles:
        return _count_flags(self.words)

    def training_rows(self) -> Array:
        packed = np.ascontiguousarray(self.words.T).view(np.uint8)
        return np.unpackbits(packed, axis=1, count=self.n_columns).view(bool)

    def _distances(self, queries: Features, threads: int) -> Array:
        asked, fraction = _packed(queries), _FRACTIONS[self.metric]
        in_query, in_row = _count_flags(asked), self._in_row

        def between(some: slice, rows: slice) -> Doubles:
            in_both = _count_shared(asked[:, some], self.words[:, rows])
            above, below = fraction(
                _Counts(in_query[some, None], in_row[rows], in_both, self.n_columns)
            )
            return np.divide(above, np.maximum(below, 1), out=above)

        # Calls this short would only make threads wait for the GIL.
        height = max(_TILE_PAIRS // self.n_rows, 1)
        return fill_by_tiles(between, (len(queries), self.n_rows), (height, _TILE_PAIRS), 1)


def _packed(X: Array) -> Array:
    packed = np.zeros((len(X), -(-X.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-X.shape[1] // 8)] = np.packbits(X != 0, axis=1)
    return np.ascontiguousarray(packed.view(np.uint64).T)


def _count_flags(words: Array) -> Doubles:
    return np.bitwise_count(words).sum(axis=0, dtype=np.float64)


def _count_shared(asked: Array, words: Array) -> Doubles:
    counts = np.zeros((asked.shape[1], words.shape[1]), np.min_scalar_type(64 * len(words)))
    for of_queries, of_rows in zip(asked, words, strict=True):
        counts += np.bitwise_count(of_queries[:, None] & of_rows)
    return counts.astype(np.float64)
