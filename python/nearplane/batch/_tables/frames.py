"""Tables whose columns have types: Parquet files, and data frames in memory."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from nearplane._types import DataLike
from nearplane.batch._tables.numbers import NumberReader
from nearplane.batch._tables.options import ReadOptions
from nearplane.batch._tables.table import Block, Selection, Table, Tasks

# A row group is decompressed again for each block that touches it, so blocks are large. Polars'
# own batches are no cure: they read ahead by whole row groups, and took 1 GB where these took 0.3.
BLOCK_CELLS = 3 << 20
PARQUET_SUFFIXES = (".parquet", ".pq")


class _Part(NamedTuple):
    title: str
    frame: pl.LazyFrame
    n_rows: int


class FrameTable(Table):
    """Lazy frames one after another, whose columns are matched by name with the first's."""

    def __init__(self, title: str, frames: dict[str, pl.LazyFrame], options: ReadOptions) -> None:
        self.title = title
        self._parts = []
        for name, frame in frames.items():
            with _blaming(name):
                self._parts.append(_Part(name, frame, _height(frame)))
        self._stored_names = self._parts[0].frame.collect_schema().names()
        # pandas stores an index that has no name under this one.
        self.names = [
            "" if name.startswith("__index_level_") else name.strip() for name in self._stored_names
        ]
        self.width = len(self.names)
        self._reader = NumberReader(self, options.decimal or ".", options.missing)

    def tasks(self, selection: Selection) -> Tasks:
        positions = sorted({*selection.numbers, *selection.cells})
        step = max(BLOCK_CELLS // max(len(positions), 12), 1)
        total, done = max(sum(part.n_rows for part in self._parts), 1), 0
        for part in self._parts:
            part = part._replace(frame=self._select(part, positions))
            for begin in range(0, max(part.n_rows, 1), step):
                done += min(step, part.n_rows - begin)
                yield partial(self._read, part, begin, step, selection, done / total)

    def _select(self, part: _Part, positions: Sequence[int]) -> pl.LazyFrame:
        index_of = {name: index for index, name in enumerate(part.frame.collect_schema())}
        for position in positions:
            if self._stored_names[position] not in index_of:
                raise ValueError(f"{part.title} has no column {self._stored_names[position]!r}.")
        # By index, because Polars reads some names as patterns.
        return part.frame.select(
            pl.nth(index_of[self._stored_names[p]]).alias(str(p)) for p in positions
        )

    def _read(
        self, part: _Part, begin: int, size: int, selection: Selection, progress: float
    ) -> Block:
        with _blaming(part.title):
            frame = part.frame.slice(begin, size).collect()
        return self._reader.block(
            frame, selection, lambda row: f"{part.title}, row {begin + row + 1}", progress
        )


def open_frame(data: DataLike, options: ReadOptions) -> FrameTable:
    """`data` is a pandas or Polars data frame, or a matrix."""
    named = hasattr(data, "columns")
    frame = pl.DataFrame(data if named else np.asarray(data), orient=None if named else "row")
    table = FrameTable("The data", {"The data": frame.lazy()}, options)
    if not named:
        table.names = None
    return table


def open_parquet(path: Path, options: ReadOptions) -> FrameTable:
    """`path` is a file, or a folder of them."""
    files = parquet_files(path) if path.is_dir() else [path]
    return FrameTable(str(path), {str(file): _scan(file) for file in files}, options)


def stored_frames(path: Path) -> Iterator[pl.DataFrame]:
    """A Parquet file as it is, in one or more pieces."""
    frame = _scan(path)
    step = max(BLOCK_CELLS // len(frame.collect_schema()), 1)
    for begin in range(0, max(_height(frame), 1), step):
        yield frame.slice(begin, step).collect()


def parquet_files(folder: Path) -> list[Path]:
    """The Parquet files in and below `folder`, with part.2 before part.10."""
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PARQUET_SUFFIXES
        and path.is_file()
        and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    ]
    if not files:
        raise ValueError(f"The folder {folder} holds no .parquet files.")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)


def _height(frame: pl.LazyFrame) -> int:
    return frame.select(pl.len()).collect().item()


@contextmanager
def _blaming(title: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"{title} cannot be read: {str(error).splitlines()[0]}") from None
