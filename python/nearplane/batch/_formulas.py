"""Keeping text from being run by the spreadsheet that opens a CSV file.

Quotation marks do not stop that; only a leading apostrophe does. It changes the cell, which breaks
a join on it, so it goes before as few cells as is safe.
"""

import polars as pl

_STARTS_FORMULA = r"^[\x00- ]*[-+=@]"
# These can call nothing: bare signs; numbers, ids and handles; telephone numbers and exponents.
_HARMLESS = r"^(?:\W*|\s*[-+@][-\w .,:%]*|\s*[-+][-+0-9 ().,]*(?:[eE][-+]?[0-9]+)?)$"


def defuse_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Return the frame, and how many of its cells now begin with an apostrophe."""
    columns, count = frame.get_columns(), 0
    for position, column in enumerate(columns):
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            continue
        text = column.cast(pl.String)
        if _may_hold_formulas(text) and (suspect := text.str.contains(_STARTS_FORMULA)).any():
            is_formula = (suspect & ~text.str.contains(_HARMLESS)).fill_null(False)
            columns[position] = ("'" + text).zip_with(is_formula, text).alias(column.name)
            count += int(is_formula.sum())
    return pl.DataFrame(columns) if count else frame, count


def _may_hold_formulas(text: pl.Series) -> bool:
    """Five times as fast as the pattern, and it clears columns of numbers and columns of words."""
    first, last = str(text.min()), str(text.max())
    return first < "A" and not "0" <= first <= last < ":"
