"""NumPy's .npy files."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from nearplane._types import Array
from nearplane.batch._tables.numbers import NumberReader
from nearplane.batch._tables.options import ReadOptions
from nearplane.batch._tables.table import Block, Selection, Table, Tasks

BLOCK_CELLS = 1 << 20


class NpyTable(Table):
    """A matrix of numbers. A vector of targets in a second file becomes its last column."""

    numeric = True

    def __init__(self, path: Path, targets: Path | None, options: ReadOptions) -> None:
        self.title = str(path)
        self._path, self._targets = path, targets
        self._reader = NumberReader(self, missing=options.missing)
        matrix = _mapped(path, "fiub")
        self._n_rows, self.width = matrix.shape
        if targets is not None:
            if (shape := _mapped(targets, "fiubU").shape) != (self._n_rows, 1):
                raise ValueError(
                    f"{targets} must hold one value for each of the {self._n_rows} rows of {path}, "
                    f"but it has {shape[0]} rows of {shape[1]}."
                )
            self.target = self.width
            self.width += 1

    def tasks(self, selection: Selection) -> Tasks:
        step = max(BLOCK_CELLS // max(self.width, 8), 1)
        for begin in range(0, max(self._n_rows, 1), step):
            yield partial(self._read, slice(begin, min(begin + step, self._n_rows)), selection)

    def _read(self, rows: slice, selection: Selection) -> Block:
        def place(row: int) -> str:
            return f"{self.title}, row {rows.start + row + 1}"

        def column(position: int) -> Array:
            if self._targets is not None and position == self.target:
                return _mapped(self._targets, "fiubU")[rows, 0]
            return matrix[:, position]

        # A map that lived longer than its block would keep the whole file resident.
        matrix = _mapped(self._path, "fiub")[rows]
        numbers = matrix.take(selection.numbers, axis=1, mode="clip").astype(np.float64, copy=False)
        if self.target is not None and self.target in selection.numbers:
            numbers[:, selection.numbers.index(self.target)] = column(self.target)
        cells = {p: _series(str(p), column(p)) for p in selection.cells}
        has_missing = self._reader.check(numbers, selection, place)
        return Block(numbers, has_missing, cells, place, rows.stop / max(self._n_rows, 1))


def _series(name: str, values: Array) -> pl.Series:
    return pl.Series(name, values.astype(values.dtype.newbyteorder("=")))


def _mapped(path: Path, kinds: str) -> Array:
    try:
        array = np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is damaged, or is not an array of numbers: {error}") from None
    if array.ndim not in (1, 2) or array.dtype.kind not in kinds or 0 in array.shape[1:]:
        raise ValueError(
            f"{path} must hold a matrix of numbers, not {array.dtype} of shape {array.shape}."
        )
    return array if array.ndim == 2 else array[:, None]
