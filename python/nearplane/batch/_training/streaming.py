"""Least squares in one pass over a table whose means and categories are not known yet.

Each block is summarised in columns of its own: the numbers with stand-ins for missing ones, a flag
for each column with gaps, and the levels and classes that the block has. Summaries are merged by
the columns' keys. The final matrix is a linear map of those columns, and so is its summary.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from nearplane._types import Doubles, Features
from nearplane.batch._categories import codes_of, group_spellings
from nearplane.batch._coding import TableCoding
from nearplane.batch._training.recipe import Recipe
from nearplane.batch._training.rows import Rows
lazy from nearplane.linear_model import LeastSquaresState

# A summary takes memory and time that grow with the square of its width.
MAX_COLUMNS = 2000


@dataclass(frozen=True)
class _Gap:
    """The key of the flag for a column's missing cells."""

    column: int
    stand_in: float


class OnePassLeastSquares:
    def __init__(self, max_categories: int) -> None:
        self._max_categories = max_categories
        # One of each column's own values. With zero, a timestamp would lose its last digits, and
        # a constant column with gaps would come out as rounding noise that passes for a feature.
        self._stand_ins: dict[int, float] = {}
        self._state: LeastSquaresState | None = None
        self._features: list[Hashable] = []
        self._targets: list[Hashable] = []
        # The columns of text that had too many values to be followed, as identifiers do.
        self._abandoned: set[int] = set()
        self._overflowed = False

    def add(self, rows: Rows) -> None:
        if not rows.profile.n_rows or self._overflowed:
            return
        numbers, n_numbers = rows.numbers, rows.numbers.shape[1]
        features: list[Hashable] = [("number", index) for index in range(n_numbers)]
        if not sparse.issparse(numbers) and len(self._stand_ins) < n_numbers:
            for index, value in enumerate(np.fmax.reduce(numbers, axis=0).tolist()):
                if not math.isnan(value):
                    self._stand_ins.setdefault(index, value)
        if rows.has_missing:
            missing = np.isnan(numbers)
            gaps = np.flatnonzero(missing.any(axis=0)).tolist()
            numbers = np.hstack([numbers, missing[:, gaps]])
            for index in gaps:
                numbers[missing[:, index], index] = stand_in = self._stand_ins.get(index, 0.0)
                features.append(_Gap(index, stand_in))
        levels = self._followed_levels(rows)
        features += [(index, level) for index in levels for level in levels[index]]
        classes = [] if rows.profile.label_counts is None else _levels(rows.profile.label_counts)
        width = len({*self._features, *features}) + len({*self._targets, *classes})
        if width > MAX_COLUMNS or not features:
            self._overflowed = True
            return
        coding = TableCoding(None, None, None, list(levels.values()), True, None)
        coded = coding.apply(numbers, False, [rows.text[index] for index in levels])
        pieces = coding.matrices(coded, row_bytes=8 * len(classes))
        state = summarise((X, target_matrix(rows.targets[part], classes)) for part, X in pieces)
        self._merge(state, features, [*classes] or [None])

    def finish(self, recipe: Recipe) -> LeastSquaresState | None:
        """The summary of the recipe's matrix, or None if that takes another pass."""
        coding = recipe.coding
        if self._state is None or self._overflowed or self._abandoned & set(recipe.categories):
            return None
        if any(isinstance(key, _Gap) and self._is_stale(key) for key in self._features):
            return None
        assert coding.fill is not None
        features: list[Hashable] = [("number", index) for index in range(len(coding.fill))]
        for index, levels in zip(recipe.categories, coding.levels, strict=True):
            features += [(index, level) for level in levels]
        mixing = _selection(self._features, features)
        for row, key in enumerate(self._features):
            if isinstance(key, _Gap):
                mixing[row, key.column] = coding.fill[key.column] - key.stand_in
        if coding.scale is not None:
            mixing[:, : len(coding.scale)] /= coding.scale
        return self._state.mapped(mixing, _selection(self._targets, recipe.label_levels or [None]))

    def _is_stale(self, gap: _Gap) -> bool:
        """A column that is empty throughout the first block has no value to stand in yet."""
        return gap.stand_in != self._stand_ins.get(gap.column, 0.0)

    def _followed_levels(self, rows: Rows) -> dict[int, list[str]]:
        levels = {}
        for index, counts in enumerate(rows.profile.value_counts):
            if counts.height > self._max_categories:
                self._abandoned.add(index)
            if index not in self._abandoned:
                levels[index] = _levels(counts)
        return levels

    def _merge(
        self, state: LeastSquaresState, features: list[Hashable], targets: list[Hashable]
    ) -> None:
        all_features = list(dict.fromkeys([*self._features, *features]))
        all_targets = list(dict.fromkeys([*self._targets, *targets]))

        def widened(part: LeastSquaresState, own: Any, own_targets: Any) -> LeastSquaresState:
            if own == all_features and own_targets == all_targets:
                return part
            return part.mapped(_selection(own, all_features), _selection(own_targets, all_targets))

        state = widened(state, features, targets)
        if self._state is not None:
            state = widened(self._state, self._features, self._targets).merge(state)
        self._state, self._features, self._targets = state, all_features, all_targets


def summarise(pieces: Iterable[tuple[Features, Doubles]]) -> LeastSquaresState:
    """Merge the summaries of one or more pieces of rows."""
    states = (LeastSquaresState.from_rows(X, y) for X, y in pieces)
    return reduce(LeastSquaresState.merge, states)


def target_matrix(targets: pl.Series, classes: Sequence[str]) -> Doubles:
    """A column for each class, or the one column of a regression."""
    if not classes:
        return targets.to_numpy()[:, None]
    return (codes_of(targets, classes)[:, None] == np.arange(len(classes))).astype(np.float64)


def _levels(counts: pl.DataFrame) -> list[str]:
    return sorted(group_spellings(counts)["level"])


def _selection(old: Sequence[Hashable], new: Sequence[Hashable]) -> Doubles:
    """The matrix that moves each of the `old` columns to its place among the `new`, if any."""
    column_of = {key: column for column, key in enumerate(new)}
    matrix = np.zeros((len(old), len(new)))
    for row, key in enumerate(old):
        if key in column_of:
            matrix[row, column_of[key]] = 1
    return matrix
