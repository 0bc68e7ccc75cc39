"""Choosing the preprocessing for an estimator, from the profile of its training table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils import get_tags

from nearplane._types import Doubles
from nearplane.batch._categories import group_spellings, in_natural_order
from nearplane.batch._coding import TableCoding
from nearplane.batch._report import counted, imputation_note
from nearplane.batch._tables import Selection, listing, read_blocks
from nearplane.batch._training.kinds import kind_of_values
from nearplane.batch._training.rows import Profile, TrainingTable

MAX_CLASSES = 10_000
# With more one-hot columns than this, the matrix is CSR.
_MAX_DENSE_LEVELS = 512
# A column of this many values, none repeated, names rows and says nothing about new ones.
_MIN_IDENTIFIERS = 20
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[ _])id)$|[a-z]I[dD]$")
_SPARSE_METRICS = "cityblock cosine euclidean l1 l2 manhattan minkowski sqeuclidean"
# The metrics that add up differences between columns, and so depend on their units.
_SCALED_METRICS = f"{_SPARSE_METRICS} chebyshev infinity nan_euclidean p"


@dataclass(frozen=True)
class Needs:
    """What an estimator asks of its matrix."""

    scaled: bool
    centred: bool
    one_hot: bool
    may_be_sparse: bool

    @classmethod
    def of(
        cls,
        estimator: Any,
        least_squares: bool,
        standardize: bool | None,
        grid: Mapping[str, Sequence[Any]],
    ) -> Needs:
        """One matrix serves all the candidates of `grid`."""
        parameters = estimator.get_params(deep=False)

        def all_in(name: str, allowed: Sequence[Any]) -> bool:
            values = grid.get(name, [parameters[name]] if name in parameters else [])
            return all(value in allowed for value in values)

        if standardize is None:
            standardize = (
                (not least_squares or "alpha" in parameters)
                and all_in("metric", _SCALED_METRICS.split())
                and parameters.get("kernel") != "precomputed"
            )
        return cls(
            scaled=standardize,
            # Least squares centres its own columns, and without an intercept the origin matters.
            centred=standardize and not least_squares and all_in("fit_intercept", [True]),
            one_hot="metric" not in parameters or not all_in("metric", ["hamming"]),
            may_be_sparse=get_tags(estimator).input_tags.sparse
            and all_in("metric", _SPARSE_METRICS.split())
            and all_in("p", [1, 2])
            and all_in("metric_params", [None])
            and all_in("algorithm", ["auto", "brute"]),
        )


@dataclass
class Recipe:
    coding: TableCoding
    # Which of the table's categories the coding has, as indices into them.
    categories: list[int]
    # The classes: as they are spelled, and in canonical form. Empty for regression.
    labels: list[Any] = field(default_factory=list)
    label_levels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def choose_recipe(
    source: TrainingTable,
    profile: Profile,
    needs: Needs,
    max_categories: int,
    missing: Sequence[str],
    declared: Sequence[int],
) -> Recipe:
    """`declared` are the columns that are categories by the user's word."""
    table, notes = source.table, []
    if not profile.n_rows:
        raise ValueError(f"{table.title} has no row with a value in {table.key(source.target)!r}.")
    if profile.first_unlabelled:
        count, first = counted(profile.n_unlabelled, "row"), profile.first_unlabelled()
        notes.append(f"Left out {count} with no target, starting at {first}.")
    levels, commonest = {}, []
    for index, position in enumerate(source.categories):
        counts = profile.value_counts[index]
        if position not in declared and kind_of_values(counts, missing) == "number":
            _read_as_numbers(source, position)
        if len(chosen := _choose_levels(table.key(position), counts, max_categories, notes)):
            levels[index] = in_natural_order(chosen)["level"].to_list()
            commonest.append(levels[index].index(chosen["level"][0]))
    if not source.numbers and not levels:
        raise ValueError(f"{table.title} has no column to learn from. {' '.join(notes)}")

    fill, offset, scale = _describe_numbers(source, profile, needs, notes)
    if levels:
        sizes = [(table.key(source.categories[index]), len(v)) for index, v in levels.items()]
        shown = ", ".join(f"{name!r} ({size})" for name, size in sizes[:12])
        coded = "One-hot coded" if needs.one_hot else "Gave integer codes to"
        notes.append(
            f"{coded} {counted(len(sizes), 'column')}: {shown}{', ...' * (len(sizes) > 12)}."
        )
    wide = needs.one_hot and sum(map(len, levels.values())) > _MAX_DENSE_LEVELS
    coding = TableCoding(
        fill,
        offset,
        scale,
        list(levels.values()),
        needs.one_hot,
        table.sparse or (wide and needs.may_be_sparse),
        tuple(commonest),
    )
    recipe = Recipe(coding, list(levels), notes=notes)
    if profile.label_counts is not None:
        _choose_labels(recipe, table.key(source.target), profile.label_counts, profile.label_dtype)
    return recipe


def _read_as_numbers(source: TrainingTable, position: int) -> None:
    """The column began with text but holds numbers. Reading it as such names the first stray."""
    with read_blocks(source.table, Selection([position]), lambda block: None) as blocks:
        for _ in blocks:
            pass


def _choose_levels(name: object, counts: pl.DataFrame, most: int, notes: list[str]) -> pl.DataFrame:
    """The levels to keep, commonest first. Empty cells are a level of their own."""
    levels = group_spellings(counts)
    values = levels.filter(pl.col("level") != "")
    if values.height >= _MIN_IDENTIFIERS and values["count"][0] == 1:
        notes.append(f"Left out {name!r}: no value repeats, so it looks like an identifier.")
        return levels.clear()
    if values.height > most:
        frequent = (pl.col("count") > 1) & (pl.int_range(pl.len()) < most)
        levels = levels.filter(frequent | (pl.col("level") == ""))
        notes.append(
            f"Kept the {levels.height:,} commonest values of {name!r}; the others count as unseen "
            "(--max-categories)."
        )
    _note_lookalikes(name, levels["level"], notes)
    return levels


def _note_lookalikes(name: object, levels: pl.Series, notes: list[str]) -> None:
    plain = levels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".\0")
    plain = plain.str.replace_all(r"[\p{Pi}\p{Pf}\"]", "'").str.replace_all(r"\p{Pd}", "-")
    if len(alike := levels.filter(plain.is_duplicated())):
        notes.append(f"In {name!r}, these look alike but stay apart: {listing(sorted(alike), 6)}.")


def _describe_numbers(
    source: TrainingTable, profile: Profile, needs: Needs, notes: list[str]
) -> tuple[Doubles, Doubles | None, Doubles | None]:
    """The fill, offset and scale of the numbers."""
    moments, amount = profile.moments, counted(len(source.numbers), "number column")
    if moments is None:
        notes.append(f"Used {amount} as they are, to keep them sparse.")
        return np.zeros(len(source.numbers)), None, None
    keys = [source.table.key(position) for position in source.numbers]
    if keys:
        treatment = "Standardised" if needs.centred else "Scaled" if needs.scaled else "Used"
        notes.append(f"{treatment} {amount}: {listing(keys)}.")
    if ids := [key for key in keys if _IDENTIFIER_NAME.search(str(key))]:
        notes.append(f"If {listing(ids)} only names the rows, leave it out with --drop.")
    gaps = +Counter(dict(zip(keys, (profile.n_rows - moments.count).tolist(), strict=True)))
    if gaps:
        notes.append(imputation_note(gaps))
    scale = np.where(moments.deviation > 0, moments.deviation, 1)
    return moments.mean, moments.mean if needs.centred else None, scale if needs.scaled else None


def _choose_labels(recipe: Recipe, name: object, counts: pl.DataFrame, dtype: pl.DataType) -> None:
    classes = in_natural_order(group_spellings(counts))
    fractions = classes["level"].str.contains(r"^[+-]?[0-9]*[.,][0-9]+([eE][+-]?[0-9]+)?$").sum()
    if classes.height > MAX_CLASSES or fractions > _MIN_IDENTIFIERS:
        raise ValueError(
            f"The target {name!r} has {classes.height:,} or more different values, such as "
            f"{listing(classes['value'].head(3).to_list())}. For a quantity, use a regressor."
        )
    spellings = classes["value"]
    if len(spellings) == 1:
        raise ValueError(f"The target {name!r} has only one class, {listing(spellings.to_list())}.")
    if dtype == pl.Boolean:
        spellings = spellings == "true"
    elif dtype.is_integer() or dtype.is_float():
        spellings = spellings.cast(dtype if dtype.is_integer() else pl.Float64)
    recipe.labels, recipe.label_levels = spellings.to_list(), classes["level"].to_list()
    recipe.notes.append(f"The classes are {listing(recipe.labels)}.")
    _note_lookalikes(name, classes["level"], recipe.notes)
