"""Deciding which columns hold numbers and which hold categories."""

from collections.abc import Sequence
from itertools import compress
from typing import Literal

import numpy as np
import polars as pl

from nearplane.batch._categories import count_values
from nearplane.batch._tables import Selection, Table, read_blocks
from nearplane.batch._tables.numbers import NUMBER, as_text, is_missing

Kind = Literal["number", "category", "empty"]

# Such as $1,200, (3.5), 12 % and 170 cm. These are refused as numbers, never made categories.
_DRESSED_NUMBER = (
    r"^[(+\-\u{2212}]?\p{Sc}? ?-?\d{1,3}(([.,'\s]\d{3})*|\d*)([.,]\d+)?"
    r"(\s?[%\p{Sc})-]|\s[\p{L}°/]{1,3})?$"
)
_SAMPLE_ROWS = 10_000


def infer_kinds(table: Table, positions: Sequence[int], missing: Sequence[str]) -> dict[int, Kind]:
    """Judge each column by the first block in which it has a value."""
    if table.numeric:
        return dict.fromkeys(positions, "number")
    kinds: dict[int, Kind] = dict.fromkeys(positions, "empty")
    undecided = list(positions)
    with read_blocks(table, Selection(cells=positions), lambda block: block.cells) as blocks:
        while undecided and (cells := next(blocks, None)):
            plain = _columns_of_plain_numbers({p: cells[p] for p in undecided})
            for p in undecided:
                kinds[p] = "number" if p in plain else _kind_of(cells[p], table, missing)
            undecided = [position for position in undecided if kinds[position] == "empty"]
    return kinds


def marks_among_numbers(label_counts: pl.DataFrame, missing: Sequence[str]) -> list[str]:
    """The labels, such as NA, that mean a missing one because all others are plain numbers."""
    labels = label_counts["value"].str.strip_chars().str.to_lowercase().unique()
    is_mark = is_missing(labels, missing)
    others = labels.filter(~is_mark)
    # A leading zero makes a code.
    plain = others.str.contains(NUMBER) & ~others.str.contains("^0[0-9]")
    return labels.filter(is_mark).to_list() if len(others) > 1 and plain.all() else []


def _columns_of_plain_numbers(cells: dict[int, pl.Series]) -> set[int]:
    """Of the columns of text. They are tried all at once, since a table may have thousands."""
    heads = {p: c.slice(0, _SAMPLE_ROWS) for p, c in cells.items() if c.dtype == pl.String}
    if not heads:
        return set()
    text = pl.concat(heads.values())
    numbers = text.cast(pl.Float64, strict=False)
    is_word = (numbers.is_null() & text.is_not_null()).to_numpy().reshape(len(heads), -1)
    is_number = np.isfinite(numbers.to_numpy()).reshape(len(heads), -1)
    return set(compress(heads, is_number.any(axis=1) & ~is_word.any(axis=1)))


def _kind_of(column: pl.Series, table: Table, missing: Sequence[str]) -> Kind:
    if column.dtype.is_numeric():
        return "number" if column.cast(pl.Float64).is_not_nan().any() else "empty"
    text = as_text(column, table).drop_nulls()
    if column.dtype != pl.String:
        return "category" if len(text) else "empty"
    return kind_of_values(count_values(text), missing)


def kind_of_values(counts: pl.DataFrame, missing: Sequence[str]) -> Kind:
    """Numbers, if most cells are numbers or if the rest are one or two marks such as "?"."""
    values = counts["value"].str.strip_chars()
    present = ~is_missing(values, missing)
    is_number = values.str.contains(NUMBER) | values.str.contains(_DRESSED_NUMBER)
    numbers, words = (counts["count"].filter(present & side) for side in (is_number, ~is_number))
    if not len(numbers):
        return "category" if len(words) else "empty"
    mostly_numbers = int(numbers.sum()) >= int(words.sum()) or len(words) <= 2 < len(numbers)
    return "number" if mostly_numbers else "category"
