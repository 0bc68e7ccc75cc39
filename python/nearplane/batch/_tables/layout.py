"""Finding the separator and the header of a delimited file, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from nearplane.batch._tables.numbers import NUMBER, missing_spellings
from nearplane.batch._tables.options import ReadOptions
from nearplane.batch._tables.table import listing, name_key

# The comma is last because files with the other separators are often full of commas too.
_SEPARATORS = "\t;|,"


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    names: list[str] | None
    # The last columns, if they have no name or, without a header, nothing in the first lines.
    n_blank_columns: int
    # The lines before the first row of data.
    skip_lines: int
    # Those of them that are neither empty nor the header.
    n_title_lines: int
    # Whether a space follows each separator.
    padded: bool


class _Record(NamedTuple):
    cells: list[str]
    first_line: int
    end_line: int


class _Guess(NamedTuple):
    """A candidate for the table's first row. The greatest `merit` wins."""

    merit: tuple[int, ...]
    separator: str
    record: _Record


def find_layout(
    lines: list[str], expected: Collection[str], options: ReadOptions, title: str
) -> Layout:
    """The header is the row with most of the `expected` names, or else the first full row."""
    keys = {name_key(name) for name in expected} if options.header is not False else set()
    if len(keys) < 3 and all(map(_is_number, keys)) and not options.header:
        keys = set()  # Positions, which any row of data might hold by chance.
    lines = [line.removeprefix("\ufeff") for line in lines]
    guesses = [_best_guess(lines, mark, keys) for mark in options.separator or _SEPARATORS]
    if not any(guesses):
        raise ValueError(f"{title} is empty.")
    _, separator, record = max(filter(None, guesses), key=lambda guess: guess.merit)
    header = options.header
    if header is None:
        header = bool(keys) or _looks_like_header(record, options, title)
    text = "".join(lines[record.first_line : record.end_line])
    above = _records(lines[: record.first_line], separator)
    # With no header to end the titles, an odd row at the top is a row like any other.
    titles = list(takewhile(lambda row: header or not _may_be_data(row, options), above))
    skip_lines = record.end_line if header else [*above, record][len(titles)].first_line
    rows = [record] if header else _records(lines[skip_lines:], separator)
    return Layout(
        separator=separator,
        width=len(record.cells),
        names=record.cells if header else None,
        n_blank_columns=max(len(record.cells) - max(map(_filled_width, rows)), 0),
        skip_lines=skip_lines,
        n_title_lines=len(titles),
        padded=text.count(separator + " ") == text.count(separator) > 0,
    )


def _best_guess(lines: list[str], separator: str, keys: set[str]) -> _Guess | None:
    records = _records(lines, separator)
    if not records:
        return None
    widths = Counter(len(record.cells) for record in records)
    # In a file of few rows, the table is wider than the titles that may outnumber it.
    usual = max(widths, key=lambda width: (widths[width] * min(width, 3), width))
    splits = usual > 1 and 2 * widths[usual] >= len(records)
    guesses = []
    for record in records[:100]:
        cells = record.cells
        matches = len(keys.intersection(map(name_key, cells))) if keys else 0
        filled = 2 * sum(map(bool, cells)) > len(cells)
        guesses.append(_Guess((matches, len(cells) == usual, splits, filled), separator, record))
        # What stands above a header is never a row of numbers, so nothing later can be one.
        if len(cells) == usual and 2 * sum(map(_is_number, cells)) > len(cells) + bool(keys):
            guesses[-1] = _Guess((matches, True, splits, True), separator, record)
            break
    return max(guesses, key=lambda guess: guess.merit)


def _records(lines: list[str], separator: str) -> list[_Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    records, first_line = [], 0
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            records.append(_Record(cells, first_line, reader.line_num))
        first_line = reader.line_num
    return records


def _looks_like_header(record: _Record, options: ReadOptions, title: str) -> bool:
    cells = _present(record, options)
    n_numbers = sum(map(_is_number, cells))
    # pandas heads the columns of an array 0, 1, 2 and so on.
    counting = len(cells) > 1 and cells == [str(i) for i in range(len(cells))]
    if counting or 0 < n_numbers < len(cells):
        raise ValueError(
            f"{title}, line {record.first_line + 1}: {listing(record.cells, 6)} could be a header "
            "or a row of data. Pass --header or --no-header."
        )
    return n_numbers == 0 < len(cells)


def _may_be_data(record: _Record, options: ReadOptions) -> bool:
    return options.header is False or all(map(_is_number, _present(record, options)))


def _filled_width(record: _Record) -> int:
    return max(position for position, cell in enumerate(record.cells) if cell) + 1


def _present(record: _Record, options: ReadOptions) -> list[str]:
    missing = missing_spellings(options.missing)
    return [cell for cell in record.cells if cell.lower() not in missing]


def _is_number(cell: str) -> bool:
    return re.match(NUMBER, cell) is not None
