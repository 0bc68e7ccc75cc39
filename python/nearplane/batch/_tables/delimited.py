"""CSV and its relatives.

Each chunk goes to the fastest reader that can be trusted with it. Polars parses the numbers of a
clean chunk directly, and reads one with marks such as NA as text first. It pads short rows and
knows no line numbers, so a chunk of doubtful shape goes to Python's csv module.
"""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice

import polars as pl

from nearplane.batch._tables.layout import find_layout
from nearplane.batch._tables.numbers import NumberReader, decimal_mark_of
from nearplane.batch._tables.options import ReadOptions
from nearplane.batch._tables.table import Block, Selection, Table, Tasks
from nearplane.batch._tables.text import MAX_RECORD_BYTES, Chunk, Framing, TextFile, count_byte


class DelimitedTable(Table):
    def __init__(
        self, file: TextFile, lines: list[str], expected: Collection[str], options: ReadOptions
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        self.title = str(file.path)
        self._file, self._options = file, options
        self._layout = layout = find_layout(lines, expected, options, self.title)
        self.width, self.names = layout.width, layout.names
        # Rows may lack the unnamed columns that trailing separators leave in a header.
        self._min_width = max(self.features(), default=0) + 1

        separator = layout.separator.encode()
        line_end = b"\n" if any(line.endswith("\n") for line in lines) else b"\r"
        # Polars takes a lone CR for part of a cell.
        self._lone_returns = line_end == b"\n" and any(line.endswith("\r") for line in lines)
        above = "".join(lines[: layout.skip_lines]) or "\ufeff" * lines[0].startswith("\ufeff")
        # Polars takes a chunk's width from its first line, and some first bytes for compression.
        prefix = separator.join(b"c%d" % position for position in range(self.width)) + line_end
        self._framing = Framing(len(above.encode()), layout.skip_lines, line_end, separator, prefix)

    def tasks(self, selection: Selection) -> Tasks:
        decimal = self._options.decimal or self._find_decimal_mark(selection.numbers)
        reader = NumberReader(self, decimal, self._options.missing)
        for chunk in self._file.chunks(self._framing):
            yield partial(self._read, chunk, selection, reader)

    def _find_decimal_mark(self, positions: Sequence[int]) -> str:
        """Read up to the first chunk that settles it. Without evidence it is the point."""
        comma_separated = self._layout.separator == ","
        for chunk in self._file.chunks(self._framing) if positions else ():
            # Between commas, a decimal comma needs quotes.
            if (b'"' if comma_separated else b",") in chunk.data:
                frame = self._frame(chunk, set(), ".")
                if mark := decimal_mark_of(frame.to_series(p) for p in positions):
                    return mark
            elif b"." in chunk.data:
                break
            if comma_separated:
                break
        return "."

    def _read(self, chunk: Chunk, selection: Selection, reader: NumberReader) -> Block:
        floats = set(selection.numbers) - set(selection.cells)
        if reader.decimal == "," and (b"." in chunk.data or self._layout.separator == ","):
            floats = set()  # Polars would accept both marks, and read 1.234 as about one.
        frame = self._frame(chunk, floats, reader.decimal)
        return reader.block(frame, selection, partial(self._place, chunk.number), chunk.progress)

    def _frame(self, chunk: Chunk, floats: set[int], decimal: str) -> pl.DataFrame:
        """All columns of the rows that are not empty: `floats` as numbers if they are clean."""
        quotes = b'"' in chunk.data
        frame = None
        if not (self._lone_returns or (quotes and self._layout.padded)):
            frame = self._parse_quickly(chunk.data, floats, decimal)
        if frame is None or self._has_short_rows(frame, chunk.data, quotes):
            rows = [cells for _, cells in self._parse_carefully(chunk)]
            schema = dict.fromkeys(map(str, range(self.width)), pl.String)
            frame = pl.DataFrame(rows, schema=schema, orient="row")
        elif not quotes:
            return _without_empty_rows(frame)
        return _without_empty_rows(frame.with_columns(pl.col(pl.String).replace("", None)))

    def _parse_quickly(self, data: bytes, floats: set[int], decimal: str) -> pl.DataFrame | None:
        separator = self._layout.separator
        if self._layout.padded:
            data = data.replace(f"{separator} ".encode(), separator.encode())
        for typed in (floats, set()) if floats else (floats,):
            schema = {f"c{p}": pl.Float64 if p in typed else pl.String for p in range(self.width)}
            try:
                frame = pl.read_csv(
                    data,
                    schema=schema,
                    separator=separator,
                    eol_char=self._framing.line_end.decode(),
                    decimal_comma=bool(typed) and decimal == ",",
                )
            except pl.exceptions.PolarsError:
                continue
            frame.columns = list(map(str, range(self.width)))
            return frame
        return None

    def _has_short_rows(self, frame: pl.DataFrame, data: bytes, quotes: bool) -> bool:
        """Polars refuses long rows, so a short one shows in the number of separators."""
        if not frame.to_series(-1).has_nulls():
            return False
        separator = self._layout.separator
        found = count_byte(data, separator.encode())
        for column in frame.select(pl.col(pl.String)) if quotes else ():
            found -= int(column.str.count_matches(separator, literal=True).sum())
        return found != (self.width - 1) * (frame.height + 1)

    def _parse_carefully(self, chunk: Chunk) -> Iterator[tuple[int, list[str]]]:
        """Yield the rows that are not empty, each with the number of lines before it."""
        first_line = partial(self._file.first_line_of, chunk.number, self._framing)
        text = self._file.decode(chunk.data[len(self._framing.prefix) :], first_line)
        reader = csv.reader(
            io.StringIO(text.replace("\r\r\n", "\r\n"), newline=""),
            delimiter=self._layout.separator,
            skipinitialspace=self._layout.padded,
            strict=True,
        )
        offset = 0
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield offset, cells if len(cells) == self.width else self._fitted(cells)
                offset = reader.line_num
        except csv.Error as error:
            problem = str(error)
            if "expected" in problem:
                problem = "a quoted cell must end in a quotation mark, and double those within it"
            raise ValueError(f"{self.title}, line {first_line() + offset}: {problem}.") from None

    def _fitted(self, cells: list[str]) -> list[str]:
        if len(cells) < self._min_width or any(map(str.strip, cells[self.width :])):
            raise csv.Error(f"the table has {self.width} columns, but this row has {len(cells)}")
        return (cells + [""] * self.width)[: self.width]

    def _place(self, chunk_number: int, row: int) -> str:
        rows = self._parse_carefully(self._file.chunk(chunk_number, self._framing))
        offset, _ = next(islice(rows, row, None))
        return (
            f"{self.title}, line {self._file.first_line_of(chunk_number, self._framing) + offset}"
        )


def _without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    if any(column.dtype == pl.Float64 and not column.has_nulls() for column in frame):
        return frame
    empty = pl.repeat(True, frame.height, eager=True)
    for column in frame:
        blank = column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()
        empty &= blank.fill_null(True)
        if not empty.any():
            return frame
    return frame.filter(~empty)
