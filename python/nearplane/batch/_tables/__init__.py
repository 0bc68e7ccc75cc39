"""Reading tables, whatever their format, in blocks of rows."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from nearplane.batch._tables.delimited import DelimitedTable
from nearplane.batch._tables.frames import open_frame
from nearplane.batch._tables.libsvm import LibsvmTable, looks_like_libsvm
from nearplane.batch._tables.npy import NpyTable
from nearplane.batch._tables.options import ReadOptions
from nearplane.batch._tables.parquet import open_parquet, parquet_files
from nearplane.batch._tables.pipeline import read_blocks
from nearplane.batch._tables.table import Block, Column, Selection, Table, listing, quoted
from nearplane.batch._tables.text import TextFile

__all__ = [
    "Block",
    "Column",
    "FilePath",
    "LibsvmTable",
    "ReadOptions",
    "Selection",
    "Table",
    "column_list",
    "find_target",
    "listing",
    "open_frame",
    "open_table",
    "parquet_files",
    "quoted",
    "read_blocks",
]

FilePath = str | os.PathLike[str]

_FORMAT_OF_MAGIC = {b"PAR1": "parquet", b"\x93NUM": "npy"}
_LIBSVM_SUFFIXES = {".libsvm", ".svm", ".svmlight"}


def open_table(
    source: FilePath,
    options: ReadOptions,
    expected: Iterable[Column] = (),
    target: Column | None = None,
    n_features: int | None = None,
) -> Table:
    """Open a file, or a folder of Parquet files.

    The `expected` columns and the `target` tell a header from the titles above it. The target of
    a .npy file may be another such file. `n_features` is the width of a LIBSVM file, if known.
    """
    path = Path(source)
    kind = _binary_format(path)
    kind = options.format or kind
    if kind == "parquet":
        return open_parquet(path, options)
    if kind == "npy":
        return NpyTable(path, Path(str(target)) if _names_a_file(target) else None, options)
    file = TextFile(path, options.encoding)
    lines = file.first_lines()
    suffixes = {suffix.lower() for suffix in path.suffixes}
    # A cell such as "2024-01-15 10:30" is a valid LIBSVM line too.
    kind = kind or ("csv" if suffixes & {".csv", ".tsv"} else None)
    if kind == "libsvm" or (not kind and (suffixes & _LIBSVM_SUFFIXES or looks_like_libsvm(lines))):
        return LibsvmTable(file, n_features, options)
    names = [column for column in (*expected, target) if isinstance(column, str)]
    return DelimitedTable(file, lines, names, options)


def find_target(table: Table, target: Column | None) -> int:
    if table.target is not None and (target is None or _names_a_file(target)):
        return table.target
    if target is None:
        raise ValueError(f"Name the column of {table.title} that holds the answers with --target.")
    return table.find([target])[0]


def column_list(columns: Column | Iterable[Column]) -> list[Column]:
    return [columns] if isinstance(columns, str | int) else list(dict.fromkeys(columns))


def _names_a_file(target: Column | None) -> bool:
    return str(target).lower().endswith(".npy")


def _binary_format(path: Path) -> str | None:
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        return "parquet"
    if not stat.S_ISREG(mode):
        raise ValueError(f"{path} is a pipe or a device. The input must be a file.")
    with open(path, "rb") as file:
        magic = file.read(4)
    if magic == b"PK\x03\x04":
        raise ValueError(f"{path} is a ZIP archive or a workbook. Unpack it, or save it as CSV.")
    return _FORMAT_OF_MAGIC.get(magic)
