"""CSV and its relatives.

Each chunk goes to the fastest reader that can be trusted with it. Polars parses the numbers of a
clean chunk directly, and reads one with marks such as NA as text first. It pads short rows and
knows no line numbers, so a chunk of doubtful shape goes to Python's csv module.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice

import polars as pl

from nearplane.batch._tables.layout import find_layout
from nearplane.batch._tables.numbers import NumberReader, decimal_mark_of
from nearplane.batch._tables.options import ReadOptions
from nearplane.batch._tables.table import Block, Selection, Table, Tasks
from nearplane.batch._tables.text import (
    MAX_RECORD_BYTES,
    Chunk,
    Framing,
    TextFile,
    count_byte,
    has_regular_quotes,
)

_BLANK_LINE = re.compile(rb"\n[ \r]*(?=\n)")


class DelimitedTable(Table):
    from_spreadsheet = True

    def __init__(
        self, file: TextFile, lines: list[str], expected: Collection[str], options: ReadOptions
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        self.title = str(file.path)
        self._file, self._options = file, options
        self._layout = layout = find_layout(lines, expected, options, self.title)
        self.width, self.names = layout.width, layout.names
        self.n_title_lines, self.n_blank_columns = layout.n_title_lines, layout.n_blank_columns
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

    def _find_decimal_mark(self, positions: Sequence[int]) -> str | None:
        """Read up to the first chunk that settles it."""
        separator = self._layout.separator
        # Between commas, a decimal comma needs quotes.
        comma = re.compile(rb'"[-+ 0-9]*,[0-9]+[eE"]' if separator == "," else rb",[0-9]")
        # Semicolons come from the countries where 1.234 is more than a thousand.
        presumed = None if separator == ";" else "."
        for chunk in self._file.chunks(self._framing) if positions else ():
            points = b"." in chunk.data
            if comma.search(chunk.data) or (points and not presumed):
                frame = self._frame(chunk, set(), None)
                for rows in (frame.head(1000), frame):
                    if mark := decimal_mark_of(map(rows.to_series, positions)):
                        return mark
            elif points:
                break
            if separator == ",":
                break
        return presumed

    def _read(self, chunk: Chunk, selection: Selection, reader: NumberReader) -> Block:
        floats = set(selection.numbers) - set(selection.cells)
        if reader.decimal != "." and (b"." in chunk.data or self._layout.separator == ","):
            floats = set()  # Polars would read 1.234 as about one, whatever the mark.
        frame = self._frame(chunk, floats, reader.decimal)
        return reader.block(frame, selection, partial(self._place, chunk.number), chunk.progress)

    def _frame(self, chunk: Chunk, floats: set[int], decimal: str | None) -> pl.DataFrame:
        """All columns of the rows that are not empty: `floats` as numbers if they are clean."""
        data = chunk.data
        quotes = b'"' in data
        frame = None
        # Polars drops the inner marks of "say "hi" now" without a word.
        odd_quotes = quotes and (self._layout.padded or not has_regular_quotes(data, self._framing))
        if not (self._lone_returns or odd_quotes):
            frame = self._parse_quickly(data, floats, decimal)
        if frame is not None and self._has_short_rows(frame, data, quotes):
            # Most often these are blank lines, which are safe to cut where no cell is quoted.
            data = data.rstrip(b"\r\n") if quotes else _BLANK_LINE.sub(b"", data)
            frame = self._parse_quickly(data, floats, decimal)
            if frame is not None and self._has_short_rows(frame, data, quotes):
                frame = None
        if frame is None:
            frame = self._careful_frame(chunk)
        elif not quotes:
            return _without_empty_rows(frame)
        return _without_empty_rows(frame.with_columns(pl.col(pl.String).replace("", None)))

    def _careful_frame(self, chunk: Chunk) -> pl.DataFrame:
        rows = (cells for _, cells in self._parse_carefully(chunk))
        schema = dict.fromkeys(map(str, range(self.width)), pl.String)
        pieces = [pl.DataFrame(schema=schema)]
        # A few rows at a time, since as lists they take thirty times the room.
        while some := list(islice(rows, 10_000)):
            pieces.append(pl.DataFrame(some, schema=schema, orient="row"))
        return pl.concat(pieces)

    def _parse_quickly(
        self, data: bytes, floats: set[int], decimal: str | None
    ) -> pl.DataFrame | None:
        separator = self._layout.separator
        if self._layout.padded:
            data = data.replace(f"{separator} ".encode(), separator.encode())
        for typed in (floats, set()) if floats else (floats,):
            schema = {f"c{p}": pl.Float64 if p in typed else pl.String for p in range(self.width)}
            try:
                frame = pl.read_csv(
                    data,
                    schema=schema,
                    infer_schema=False,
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
