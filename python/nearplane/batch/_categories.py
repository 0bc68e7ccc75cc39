"""Text values as categories: which spellings are one value, and how often each occurs."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nearplane._types import Codes

UNSEEN = -1
# Counting is exact up to this many distinct values. Beyond, the rarer half is forgotten.
_MAX_COUNTED = 200_000
_TIME = r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(Z|[+-]\d\d(?::?\d\d)?)?$"


def canonical(text: pl.Series) -> pl.Series:
    """One spelling for what programs write differently: spaces, accents, 1.0, TRUE and times.

    Saved models hold levels in this form, so it is part of the file format.
    """
    value = pl.first().fill_null("").str.strip_chars().str.normalize("NFC")
    value = value.str.replace_all(r"\s+", " ")
    # Not 1,000, which may be a thousand.
    value = value.str.replace(r"^(?:\+|(-))?([0-9]+)(?:\.0+|,00?)?$", "${1}${2}")
    value = value.str.replace(r"^(True|TRUE)$", "true").str.replace(r"^(False|FALSE)$", "false")
    return _canonical_times(text.to_frame().select(value).to_series())


def _canonical_times(text: pl.Series) -> pl.Series:
    """ISO 8601 times as UTC, and midnight as its date alone, which is how pandas writes it."""
    if not text.str.contains(_TIME).any():
        return text
    parts = text.str.extract_groups(_TIME).struct.unnest()
    seconds, zone = pl.nth(2).fill_null(":00"), pl.nth(3).fill_null("Z")
    full = pl.concat_str(pl.nth(0), pl.lit(" "), pl.nth(1), seconds, zone)
    time = full.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", strict=False)
    spelled = time.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return parts.select(spelled.fill_null(text)).to_series()


def codes_of(text: pl.Series, levels: Sequence[str]) -> Codes:
    """Each cell's position among `levels`, which are canonical, or UNSEEN."""
    known = pl.Enum(levels)
    codes = _positions(text, known)
    # Most cells are canonical already, and respelling takes milliseconds to start.
    if len(rows := np.flatnonzero(codes == UNSEEN)):
        others = text.gather(rows).fill_null("")
        distinct = others.unique()
        codes[rows] = _positions(canonical(distinct), known)[_positions(others, pl.Enum(distinct))]
    return codes


def _positions(text: pl.Series, among: pl.Enum) -> Codes:
    codes = text.cast(among, strict=False).to_physical().cast(pl.Int32)
    return codes.fill_null(UNSEEN).to_numpy(writable=True)


def count_values(text: pl.Series) -> pl.DataFrame:
    """The columns `value` and `count`, for each spelling."""
    counts = text.fill_null("").alias("value").value_counts()
    return counts.with_columns(pl.col("count").cast(pl.Int64))


def merge_counts(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    counts = pl.concat([first, second]).group_by("value").agg(pl.col("count").sum())
    if counts.height > _MAX_COUNTED:
        counts = counts.top_k(_MAX_COUNTED // 2, by=["count", "value"])
    return counts


def group_spellings(counts: pl.DataFrame) -> pl.DataFrame:
    """Each canonical `level`, its commonest spelling `value` and its `count`; commonest first."""
    return (
        counts.with_columns(level=canonical(counts["value"]))
        .sort("count", "value", descending=[True, False])
        .group_by("level")
        .agg(pl.col("value").first(), pl.col("count").sum())
        .sort("count", "level", descending=[True, False])
    )


def in_natural_order(levels: pl.DataFrame) -> pl.DataFrame:
    """Sort by number if all levels are numbers, as NumPy would have, and otherwise as text."""
    numbers = levels["level"].cast(pl.Float64, strict=False)
    return levels.sort("level" if numbers.has_nulls() else [numbers.alias("number"), "level"])
