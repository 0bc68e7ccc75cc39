"""Parquet files, and folders of them.

Arrow streams the pages of a row group. Polars fetches whole groups, of a million rows in pandas'
files, and so takes twice the time and the memory. Arrow is imported late, for the sake of CSV jobs.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from nearplane.batch._tables.frames import FrameTable, Part, rows_per_frame
from nearplane.batch._tables.options import ReadOptions

PARQUET_SUFFIXES = (".parquet", ".pq")
_BUFFER_BYTES = 1 << 16


def open_parquet(path: Path, options: ReadOptions) -> FrameTable:
    """`path` is a file, or a folder of them."""
    files = parquet_files(path) if path.is_dir() else [path]
    return FrameTable(str(path), list(map(_part, files)), options)


def stored_frames(path: Path) -> Iterator[pl.DataFrame]:
    """A Parquet file as it is, in one or more pieces."""
    part = _part(path)
    return part.frames(part.names, rows_per_frame(len(part.names)))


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


def _part(path: Path) -> Part:
    with _opened(path) as file:
        names, n_rows = file.schema_arrow.names, file.metadata.num_rows
    return Part(str(path), names, n_rows, partial(_frames, path))


def _frames(path: Path, names: list[str], n_rows: int) -> Iterator[pl.DataFrame]:
    with _opened(path) as file:
        if not file.metadata.num_rows:
            yield pl.DataFrame(file.schema_arrow.empty_table().select(names))
        for batch in file.iter_batches(n_rows, columns=names):
            yield pl.DataFrame(batch.select(names))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # Given a name, Arrow would take some for the address of a remote store.
    with pa.OSFile(bytes(path)) as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError, KeyError, pl.exceptions.PolarsError) as error:
            raise ValueError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
