"""LIBSVM's text format: a label, then index:value pairs, on each line."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

from nearplane._types import Doubles, Indices
from nearplane.batch._tables.options import ReadOptions
from nearplane.batch._tables.table import Block, Selection, Table, Tasks, quoted
from nearplane.batch._tables.text import Chunk, Framing, TextFile

MAX_INDEX = 1 << 25
# Narrower or fuller data is faster as a dense matrix, and can then be standardised.
_MAX_DENSE_WIDTH = 100
_MIN_DENSE_SHARE = 0.25
_FRAMING = Framing()


class _Rows(NamedTuple):
    line_offsets: Indices
    labels: pl.Series
    rows: Indices
    indices: Indices
    values: Doubles


def looks_like_libsvm(lines: list[str]) -> bool:
    pairs = re.compile(r"\ufeff?([^\s,;:]+)?(\s+(qid|\d+):[^\s,;:]+)+\s*(#.*)?\s*")
    rows = [line for line in lines if len(line.partition("#")[0].split()) > 1]
    return bool(rows) and pairs.fullmatch(rows[0]) is not None


class LibsvmTable(Table):
    """The label is column 0, and the features follow it."""

    numeric = True
    target = 0

    def __init__(self, file: TextFile, n_features: int | None, options: ReadOptions) -> None:
        self.title, self._file = str(file.path), file
        zero_based = options.zero_based
        density = 0.0
        if n_features is None or zero_based is None:
            lowest, highest, per_row = self._survey()
            if zero_based is None:
                zero_based = self._starts_at_zero(lowest, highest, n_features)
            n_features = n_features or highest + zero_based
            density = per_row / max(n_features, 1)
        self.zero_based = zero_based
        self.width = n_features + 1
        self.sparse = n_features > _MAX_DENSE_WIDTH and density < _MIN_DENSE_SHARE

    def tasks(self, selection: Selection) -> Tasks:
        if any(selection.cells):
            raise ValueError(f"{self.title} is a LIBSVM file, so only its 'label' can be text.")
        column_of = np.full(self.width + 1, -1)
        column_of[list(selection.numbers)] = np.arange(len(selection.numbers))
        for chunk in self._file.chunks(_FRAMING):
            yield partial(self._read, chunk, selection, column_of)

    def _survey(self) -> tuple[int, int, float]:
        """The lowest and highest index, and the mean number of values in a row."""
        lowest, highest, n_values, n_rows = MAX_INDEX, 0, 0, 0
        for chunk in self._file.chunks(_FRAMING):
            rows = self._parse(chunk)
            lowest = int(rows.indices.min(initial=lowest))
            highest = int(rows.indices.max(initial=highest))
            n_values, n_rows = n_values + len(rows.values), n_rows + len(rows.labels)
        return lowest, highest, n_values / max(n_rows, 1)

    def _starts_at_zero(self, lowest: int, highest: int, n_features: int | None) -> bool:
        if lowest > 0 and n_features is not None and 0 < highest < n_features:
            raise ValueError(
                f"{self.title} uses neither index 0 nor index {n_features}, so it is unclear where "
                "its indices start. Pass --zero-based or --no-zero-based."
            )
        return lowest == 0

    def _read(self, chunk: Chunk, selection: Selection, column_of: Indices) -> Block:
        parsed = self._parse(chunk)
        place = partial(self._place, chunk.number, parsed.line_offsets)
        positions = parsed.indices + self.zero_based
        if len(positions) and positions.min() == 0:
            row = parsed.rows[positions.argmin()]
            raise ValueError(f"{place(row)}: index 0, where they should start at 1 (--zero-based).")
        rows, columns, values = parsed.rows, column_of.take(positions, mode="clip"), parsed.values
        n_rows = len(parsed.labels)
        if column_of[0] >= 0:
            rows = np.r_[rows, np.arange(n_rows)]
            columns = np.r_[columns, np.full(n_rows, column_of[0])]
            values = np.r_[values, self._finite(parsed.labels, place, np.arange(n_rows))]
        used = columns >= 0
        shape = (n_rows, len(selection.numbers))
        matrix = csr_matrix((values[used], (rows[used], columns[used])), shape=shape)
        if matrix.nnz < used.sum():
            pairs = pl.DataFrame({"row": parsed.rows, "index": parsed.indices})
            row, index = pairs.filter(pairs.is_duplicated()).row(0)
            raise ValueError(f"{place(row)}: index {index} is given twice.")
        numbers = matrix if self.sparse else matrix.toarray()
        n_ignored = int(np.count_nonzero(positions >= self.width))
        return Block(numbers, False, {0: parsed.labels}, place, chunk.progress, n_ignored)

    def _parse(self, chunk: Chunk) -> _Rows:
        first_line = partial(self._file.first_line_of, chunk.number, _FRAMING)
        text = self._file.decode(chunk.data, first_line).removeprefix("\ufeff")
        content = pl.Series(text.split("\n")).str.replace(r"#.*", "").str.strip_chars()
        offsets = (content != "").arg_true()
        content = content.gather(offsets)
        place = partial(self._place, chunk.number, offsets.to_numpy())

        # A line may go without a label.
        labels = content.str.extract(r"^([^\s:]+)(?:\s|$)").alias("0")
        tokens = (
            content.str.replace(r"^[^\s:]+(\s|$)", "").str.replace_all("\t", " ").str.split(" ")
        )
        pairs = pl.DataFrame({"pair": tokens}).with_row_index("row").explode("pair")
        pairs = pairs.filter((pl.col("pair") != "") & ~pl.col("pair").str.starts_with("qid:"))
        rows = pairs["row"].to_numpy().astype(np.int64)
        halves = pairs["pair"].str.splitn(":", 2).struct.unnest()
        indices = halves.to_series(0).cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
        malformed = (indices < 0) | (indices > MAX_INDEX) | halves.to_series(1).is_null().to_numpy()
        if malformed.any():
            first = int(malformed.argmax())
            raise ValueError(
                f"{place(rows[first])}: {quoted(pairs['pair'][first])} is not index:value, with an "
                f"index of at most {MAX_INDEX}."
            )
        values = self._finite(halves.to_series(1), place, rows)
        return _Rows(offsets.to_numpy(), labels, rows, indices, values)

    def _finite(self, text: pl.Series, place: partial[str], rows: Indices) -> Doubles:
        values = text.cast(pl.Float64, strict=False).to_numpy()
        if not (finite := np.isfinite(values)).all():
            first = int(finite.argmin())
            raise ValueError(f"{place(rows[first])}: {quoted(text[first] or '')} is not a number.")
        return values

    def _place(self, chunk_number: int, line_offsets: Indices, row: int) -> str:
        line = self._file.first_line_of(chunk_number, _FRAMING) + line_offsets[row]
        return f"{self.title}, line {line}"
