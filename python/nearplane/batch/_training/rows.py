"""The labelled rows of a training table, and what is learned about them in passing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from nearplane._types import Features
from nearplane.batch._batches import split_numbers
from nearplane.batch._categories import count_values, merge_counts
from nearplane.batch._moments import Moments
from nearplane.batch._tables import Block, Selection, Table, read_blocks
from nearplane.batch._tables.numbers import as_text


@dataclass(frozen=True)
class Profile:
    n_rows: int
    # None for sparse numbers, which are used as they are.
    moments: Moments | None
    value_counts: list[pl.DataFrame]
    # None for regression.
    label_counts: pl.DataFrame | None
    label_dtype: pl.DataType
    n_unlabelled: int
    first_unlabelled: Callable[[], str] | None

    def merge(self, later: Profile) -> Profile:
        labels = self.label_counts, later.label_counts
        return Profile(
            self.n_rows + later.n_rows,
            self.moments and later.moments and self.moments.merge(later.moments),
            list(map(merge_counts, self.value_counts, later.value_counts, strict=True)),
            None if labels[0] is None or labels[1] is None else merge_counts(labels[0], labels[1]),
            self.label_dtype,
            self.n_unlabelled + later.n_unlabelled,
            self.first_unlabelled or later.first_unlabelled,
        )


class Rows(NamedTuple):
    numbers: Features
    has_missing: bool
    text: list[pl.Series]
    # Text for a classifier, and floats for a regressor.
    targets: pl.Series
    profile: Profile


@dataclass(frozen=True)
class TrainingTable:
    """A table and the role of each of its columns."""

    table: Table
    numbers: list[int]
    categories: list[int]
    target: int
    has_classes: bool
    # The spellings of a missing label, in lower case.
    no_label: tuple[str, ...] = ("",)

    def read(self, progress: bool | None) -> AbstractContextManager[Iterator[Rows]]:
        selection = Selection([*self.numbers, self.target], self.categories)
        if self.has_classes:
            selection = Selection(self.numbers, [*self.categories, self.target])
        return read_blocks(self.table, selection, self._labelled_rows, progress, refuse_totals=True)

    def _labelled_rows(self, block: Block) -> Rows:
        numbers, others = split_numbers(block.numbers, len(self.numbers))
        text = [as_text(block.cells[position], self.table) for position in self.categories]
        if self.has_classes:
            stored = block.cells[self.target]
            targets = as_text(stored, self.table)
            spellings = targets.fill_null("").str.strip_chars().str.to_lowercase()
            labelled = (~spellings.is_in(self.no_label)).to_numpy()
        else:
            stored = targets = pl.Series(others[:, 0])
            labelled = ~np.isnan(others[:, 0])
        first_unlabelled = None
        if not labelled.all():
            first_unlabelled = partial(block.place, int(labelled.argmin()))
            numbers, targets = numbers[labelled], targets.filter(labelled)
            text = [cells.filter(labelled) for cells in text]
        profile = Profile(
            len(targets),
            None if sparse.issparse(numbers) else Moments.of(numbers, block.has_missing),
            list(map(count_values, text)),
            count_values(targets) if self.has_classes else None,
            stored.dtype,
            block.n_rows - len(targets),
            first_unlabelled,
        )
        return Rows(numbers, block.has_missing, text, targets, profile)
