"""The saved preprocessing: from a table's numbers and text to an estimator's matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from nearplane._state import Persistent
from nearplane._types import Codes, Doubles, Features
from nearplane.batch._categories import UNSEEN, codes_of

# One-hot columns and class probabilities can be far larger than the block that they come from.
_MATRIX_BYTES = 12 << 20


class Coded(NamedTuple):
    """Rows that are imputed and, if dense, scaled. Their categories are still one code each."""

    numbers: Features
    codes: Codes


@dataclass(frozen=True, eq=False)
class TableCoding(Persistent):
    """The matrix holds (number - offset) / scale for each number, and then the categories."""

    # What a missing number becomes; None if it is an error.
    fill: Doubles | None
    offset: Doubles | None
    scale: Doubles | None
    # The canonical values of each column of text.
    levels: list[list[str]]
    # Whether a category takes a column for each level, or one column of integer codes.
    one_hot: bool
    # Whether the matrix is CSR; None leaves it as the table has it.
    is_sparse: bool | None
    # The level that an empty cell gets in each column, unless "" is itself one of its levels.
    commonest: tuple[int, ...] = ()

    def apply(self, numbers: Features, has_missing: bool, text: Sequence[pl.Series]) -> Coded:
        """Overwrites `numbers`."""
        if has_missing and self.fill is not None:
            np.copyto(numbers, self.fill, where=np.isnan(numbers))
        if not sparse.issparse(numbers):
            self._standardise(numbers)
        codes = np.empty((numbers.shape[0], len(self.levels)), np.int32, order="F")
        for index, (cells, levels) in enumerate(zip(text, self.levels, strict=True)):
            codes[:, index] = codes_of(cells, levels)
        return Coded(numbers, codes)

    def matrices(self, coded: Coded, row_bytes: int = 0) -> Iterator[tuple[slice, Features]]:
        """Yield the matrix in pieces that leave `row_bytes` for each row in bounded memory."""
        n_rows = len(coded.codes)
        changes_zeros = self.offset is not None or self.scale is not None
        unpack = sparse.issparse(coded.numbers) and (changes_zeros or self.is_sparse is False)
        if unpack or (self.levels and not self.is_sparse):
            row_bytes += 8 * (coded.numbers.shape[1] + self._starts[-1])
        step = max(_MATRIX_BYTES // max(row_bytes, 1), 1)
        for begin in range(0, n_rows, step):
            rows = slice(begin, min(begin + step, n_rows))
            numbers = coded.numbers if step >= n_rows else coded.numbers[rows]
            if unpack:
                self._standardise(numbers := numbers.toarray())
            yield rows, self._matrix(numbers, coded.codes[rows])

    def width(self, n_numbers: int) -> int:
        return n_numbers + (self._starts[-1] if self.one_hot else len(self.levels))

    @cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *map(len, self.levels)]).tolist()

    def _standardise(self, numbers: Doubles) -> None:
        if self.offset is not None:
            numbers -= self.offset
        if self.scale is not None:
            numbers /= self.scale

    def _matrix(self, numbers: Features, codes: Codes) -> Features:
        if not self.levels:
            return sparse.csr_matrix(numbers) if self.is_sparse else numbers
        if not self.one_hot:
            return np.hstack([numbers, codes])
        seen, columns = codes != UNSEEN, codes + self._starts[:-1]
        if self.is_sparse:
            starts, shape = np.r_[0, seen.sum(axis=1).cumsum()], (len(codes), self._starts[-1])
            ones = sparse.csr_matrix((np.ones(starts[-1]), columns[seen], starts), shape)
            return sparse.hstack([sparse.csr_matrix(numbers), ones], format="csr")
        n_numbers = numbers.shape[1]
        matrix = np.zeros((len(codes), self.width(n_numbers)))
        matrix[:, :n_numbers] = numbers
        # An unseen category writes a zero over its own first level.
        np.put_along_axis(matrix[:, n_numbers:], columns + ~seen, seen, axis=1)
        return matrix
