"""Writing frames one after another to a file that appears whole or not at all."""

import gzip
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl
lazy import pyarrow.parquet as pq

from nearplane._files.atomic import atomic_write
from nearplane.batch._formulas import defuse_formulas
from nearplane.batch._tables import FilePath
from nearplane.batch._tables.parquet import PARQUET_SUFFIXES

STANDARD_OUTPUT = "-"
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")
# Suffixes that promise a format which is not written.
_FOREIGN_SUFFIXES = [
    ".arrow",
    ".bz2",
    ".feather",
    ".json",
    ".jsonl",
    ".npl",
    ".npy",
    ".npz",
    ".xls",
    ".xlsx",
    ".xz",
    ".zip",
    ".zst",
]


def names_a_table(destination: FilePath) -> bool:
    suffix = Path(destination).suffix.lower()
    return destination == STANDARD_OUTPUT or suffix in (*_TEXT_SUFFIXES, *PARQUET_SUFFIXES)


def check_destination(destination: FilePath, *sources: object) -> None:
    """Fail before the work is done, if the output has no folder or is among the inputs."""
    target = Path(destination).resolve()
    Path(destination).parent.stat()
    for source in (Path(path) for path in sources if isinstance(path, str | os.PathLike)):
        with suppress(OSError):
            if source.samefile(target):
                raise ValueError(f"The output would replace the input {source}.")
        if destination != STANDARD_OUTPUT and source.resolve() in target.parents:
            raise ValueError(f"The output must not be inside the input folder {source}.")


def write_frames(
    frames: Iterable[pl.DataFrame], destination: FilePath, allow_formulas: bool
) -> int:
    """Write at least one frame: as Parquet, TSV or else CSV, by the suffix of `destination`.

    Return the number of cells that were changed to keep a spreadsheet from running them.
    """
    suffixes = [suffix.lower() for suffix in Path(destination).suffixes] or [""]
    separator = "\t" if suffixes[-1] == ".tsv" or suffixes[-2:] == [".tsv", ".gz"] else ","
    if suffixes[-1] in _FOREIGN_SUFFIXES:
        raise ValueError(f"Cannot write {suffixes[-1]} files. Use .csv, .tsv, .csv.gz or .parquet.")
    if os.fspath(destination).endswith(os.sep):
        raise ValueError(f"The output {destination} names a folder, but the input is one file.")
    if destination == STANDARD_OUTPUT:
        return _write_text(frames, sys.stdout.buffer, separator, allow_formulas)
    with atomic_write(destination) as file:
        if suffixes[-1] in PARQUET_SUFFIXES:
            _write_parquet(iter(frames), file)
            return 0
        if suffixes[-1] == ".gz":
            # The default level takes five times as long, for files a sixth smaller.
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                return _write_text(frames, packed, separator, allow_formulas)
        return _write_text(frames, file, separator, allow_formulas)


def _write_text(
    frames: Iterable[pl.DataFrame], file: Any, separator: str, allow_formulas: bool
) -> int:
    n_formulas = 0
    for number, frame in enumerate(frames):
        if not allow_formulas:
            frame, count = defuse_formulas(frame)
            n_formulas += count
        # Through memory, so that a failed write is Python's own OSError.
        text = io.BytesIO()
        try:
            frame.write_csv(
                text, include_header=number == 0, separator=separator, batch_size=1 << 15
            )
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"A kept column needs Parquet output: {error}") from None
        file.write(text.getbuffer())
    return n_formulas


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    first = next(frames)
    with pq.ParquetWriter(file, first.to_arrow().schema) as writer:
        for frame in chain([first], frames):
            if frame.schema != first.schema:
                raise ValueError(f"Column types change from {first.schema} to {frame.schema}.")
            writer.write_table(frame.to_arrow())
