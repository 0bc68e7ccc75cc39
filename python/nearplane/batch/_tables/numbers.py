"""Reading cells as numbers."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import polars as pl

from nearplane._types import Doubles
from nearplane.batch._tables.table import Block, Selection, Table, quoted

MISSING_MARKERS = ("", "na", "nan", "null")

# A number with either decimal mark.
NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
# 1,234 and 1.234 are a thousand times apart, and each means both somewhere.
_AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


@dataclass(frozen=True)
class NumberReader:
    """Turns the columns of `table` into numbers, or says which cell is not one."""

    table: Table
    # None if it could be either mark.
    decimal: str | None = "."
    missing: tuple[str, ...] = ()

    def block(
        self,
        frame: pl.DataFrame,
        selection: Selection,
        place: Callable[[int], str],
        progress: float,
    ) -> Block:
        """`frame` holds at least the selected columns, each named by its position."""
        columns = {int(column.name): column for column in frame}
        floats = [self._floats(columns[position], place) for position in selection.numbers]
        numbers = np.empty((frame.height, 0))
        if floats:
            numbers = pl.DataFrame({str(i): c for i, c in enumerate(floats)}).to_numpy(
                writable=True
            )
        cells = {position: columns[position] for position in selection.cells}
        return Block(numbers, self.check(numbers, selection, place), cells, place, progress)

    def check(self, numbers: Doubles, selection: Selection, place: Callable[[int], str]) -> bool:
        """Blank out markers such as -999 and refuse infinities. Return whether any is missing."""
        for marker in self.missing:
            if (value := pl.Series([marker]).cast(pl.Float64, strict=False)[0]) is not None:
                numbers[numbers == value] = np.nan
        if np.isfinite(numbers).all():
            return False
        if (infinite := np.isinf(numbers)).any():
            row, column = divmod(int(infinite.argmax()), numbers.shape[1])
            self._refuse(place(row), selection.numbers[column], "the number is infinite.")
        return True

    def _floats(self, column: pl.Series, place: Callable[[int], str]) -> pl.Series:
        if column.dtype == pl.Float64:
            return column
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            return column.cast(pl.Float64)
        text = as_text(column, self.table)
        values = self._parse(text)
        if values.null_count() == text.null_count():
            return values
        rows = (values.is_null() & text.is_not_null()).arg_true()
        cells = text.gather(rows).str.strip_chars()
        retried = self._parse(cells.str.replace("^\N{MINUS SIGN}", "-"))
        stray = retried.is_null() & ~is_missing(cells, self.missing)
        if stray.any():
            first = stray.arg_true()[0]
            self._refuse(place(rows[first]), int(column.name), self._complaint(cells[first]))
        return values.scatter(rows, retried)

    def _parse(self, text: pl.Series) -> pl.Series:
        if self.decimal != ".":
            grouped = text.str.contains(_AMBIGUOUS) & text.str.contains(".", literal=True)
            text = text.set(grouped.fill_null(False), None)
        if self.decimal == ",":
            text = text.str.replace(",", ".", literal=True)
        return text.cast(pl.Float64, strict=False)

    def _complaint(self, cell: str) -> str:
        if re.match(NUMBER, cell):
            return (
                f"it is unclear whether {quoted(cell)} has a decimal mark. If so, pass --decimal "
                f"'{',' if ',' in cell else '.'}'; if not, remove the thousands separators."
            )
        return (
            f"{quoted(cell)} is not a number. Correct it, declare it with --missing, or fit with "
            "--categorical or --drop for this column."
        )

    def _refuse(self, place: str, position: int, problem: str) -> NoReturn:
        raise ValueError(f"{place}, column {self.table.key(position)!r}: {problem}")


def as_text(column: pl.Series, table: Table) -> pl.Series:
    """`column` is named by its position in `table`."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise ValueError(
            f"{table.title}, column {table.key(int(column.name))!r}: values of type "
            f"{column.dtype} are neither numbers nor text. Convert the column, or --drop it."
        )
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


def is_missing(stripped: pl.Series, markers: Iterable[str]) -> pl.Series:
    return stripped.str.to_lowercase().is_in(missing_spellings(markers))


def missing_spellings(markers: Iterable[str]) -> list[str]:
    """The usual marks of a missing number and the user's `markers`, in lower case."""
    return [*MISSING_MARKERS, *(marker.strip().lower() for marker in markers)]


def decimal_mark_of(columns: Iterable[pl.Series]) -> str | None:
    """The mark used by most of the cells that can be read in one way only, if there are any."""
    commas = points = 0
    for column in columns:
        cells = column.str.strip_chars()
        cells = cells.filter(cells.str.contains(NUMBER) & ~cells.str.contains(_AMBIGUOUS))
        commas += int(cells.str.contains(",", literal=True).sum())
        points += int(cells.str.contains(".", literal=True).sum())
    return None if commas == points == 0 else "," if commas > points else "."
