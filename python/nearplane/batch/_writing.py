"""Writing frames one after another to a file that appears whole or not at all."""

import gzip
import io
import os
import queue
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from nearplane._files.atomic import atomic_write
from nearplane.batch._tables import FilePath
from nearplane.batch._tables.frames import PARQUET_SUFFIXES
from nearplane.batch._tables.pipeline import result_of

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
    """Fail before the work is done, if the output has no folder or is one of the inputs."""
    Path(destination).parent.stat()
    for source in sources:
        with suppress(OSError):
            if isinstance(source, str | os.PathLike) and os.path.samefile(source, destination):
                raise ValueError(f"The output would replace the input {os.fspath(source)}.")


def write_frames(frames: Iterable[pl.DataFrame], destination: FilePath) -> None:
    """Write at least one frame: as Parquet, TSV or else CSV, by the suffix of `destination`."""
    suffixes = [suffix.lower() for suffix in Path(destination).suffixes] or [""]
    separator = "\t" if suffixes[-1] == ".tsv" or suffixes[-2:] == [".tsv", ".gz"] else ","
    if suffixes[-1] in _FOREIGN_SUFFIXES:
        raise ValueError(f"Cannot write {suffixes[-1]} files. Use .csv, .tsv, .csv.gz or .parquet.")
    if destination == STANDARD_OUTPUT:
        _write_text(frames, sys.stdout.buffer, separator)
        return
    with atomic_write(destination) as file:
        if suffixes[-1] in PARQUET_SUFFIXES:
            _write_parquet(iter(frames), file)
        elif suffixes[-1] == ".gz":
            # The default level takes five times as long, for files a sixth smaller.
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                _write_text(frames, packed, separator)
        else:
            _write_text(frames, file, separator)


def _write_text(frames: Iterable[pl.DataFrame], file: Any, separator: str) -> None:
    for number, frame in enumerate(frames):
        # Through memory, so that a failed write is Python's own OSError.
        text = io.BytesIO()
        try:
            frame.write_csv(
                text, include_header=number == 0, separator=separator, batch_size=1 << 15
            )
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"A kept column needs Parquet output: {error}") from None
        file.write(text.getbuffer())


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    """Polars' writer pulls its frames, so it gets a thread, and this one stays open to Ctrl-C."""
    first = next(frames)
    handover: queue.Queue[pl.DataFrame | None] = queue.Queue(maxsize=2)

    def pull(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := handover.get()) is not None:
            yield frame

    def push(frame: pl.DataFrame | None) -> None:
        while not written.done():
            with suppress(queue.Full):
                return handover.put(frame, timeout=0.1)
        return None

    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(register_io_source(pull, schema=first.schema).sink_parquet, file)
        try:
            for frame in chain([first], frames):
                if frame.schema != first.schema:
                    raise ValueError(f"Column types change from {first.schema} to {frame.schema}.")
                push(frame)
                if written.done():
                    break
        finally:
            with suppress(queue.Full):
                push(None)
                handover.put_nowait(None)  # In case the writer failed while Polars still pulls.
        try:
            result_of(written)
        except pl.exceptions.PolarsError as error:
            raise OSError(f"Cannot write Parquet: {error}") from None
