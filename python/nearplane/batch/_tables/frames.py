"""Tables whose columns have types: Parquet files, and data frames in memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from nearplane._types import DataLike
from nearplane.batch._tables.numbers import NumberReader
from nearplane.batch._tables.options import ReadOptions
from nearplane.batch._tables.table import Block, Selection, Table, Tasks

BLOCK_CELLS = 1 << 20


class Part(NamedTuple):
    """One file or one frame."""

    title: str
    names: list[str]
    n_rows: int
    # Takes column names and a number of rows, and yields at least one frame of those columns.
    frames: Callable[[list[str], int], Iterator[pl.DataFrame]]


class FrameTable(Table):
    """Parts one after another, whose columns are matched by name with the first's."""

    def __init__(self, title: str, parts: Sequence[Part], options: ReadOptions) -> None:
        self.title, self._parts = title, parts
        # pandas stores an index that has no name under this one.
        self.names = [
            "" if name.startswith("__index_level_") else name.strip() for name in parts[0].names
        ]
        self.width = len(self.names)
        self._reader = NumberReader(self, options.decimal or ".", options.missing)

    def tasks(self, selection: Selection) -> Tasks:
        positions = sorted({*selection.numbers, *selection.cells})
        names = [self._parts[0].names[position] for position in positions]
        total, done = max(sum(part.n_rows for part in self._parts), 1), 0
        for part in self._parts:
            if absent := set(names).difference(part.names):
                raise ValueError(f"{part.title} has no column {min(absent)!r}.")
            begin = 0
            for frame in part.frames(names, rows_per_frame(len(names))):
                frame.columns = list(map(str, positions))
                done += frame.height
                yield partial(self._read, frame, selection, part.title, begin, done / total)
                begin += frame.height

    def _read(
        self, frame: pl.DataFrame, selection: Selection, title: str, begin: int, progress: float
    ) -> Block:
        return self._reader.block(
            frame, selection, lambda row: f"{title}, row {begin + row + 1}", progress
        )


def rows_per_frame(n_columns: int) -> int:
    return max(BLOCK_CELLS // max(n_columns, 8), 1)


def open_frame(data: DataLike, options: ReadOptions) -> FrameTable:
    """`data` is a pandas or Polars data frame, or a matrix."""
    named = hasattr(data, "columns")
    if not named:
        if (matrix := np.asarray(data)).ndim != 2:
            raise ValueError("X must be a data frame or a dense matrix of two dimensions.")
        # Polars takes an array of objects for opaque values, but reads a list's.
        rows = matrix.tolist() if matrix.dtype == object else matrix
        data = pl.DataFrame(rows, orient="row", strict=False, infer_schema_length=None)
    stored = {str(name): name for name in data.columns}
    if len(stored) < len(data.columns):
        raise ValueError("The data has more than one column of the same name.")

    def frames(names: list[str], step: int) -> Iterator[pl.DataFrame]:
        # Column by column: Polars reads some names as patterns, and cannot convert all of pandas'.
        frame = pl.DataFrame([pl.Series(name, data[stored[name]]) for name in names])
        for begin in range(0, max(frame.height, 1), step):
            yield frame.slice(begin, step)

    table = FrameTable("The data", [Part("The data", list(stored), len(data), frames)], options)
    if not named:
        table.names = None
    return table
