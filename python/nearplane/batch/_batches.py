"""Reading a table against a fitted schema."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import polars as pl

from nearplane._types import Array, Codes, Features
from nearplane._validation import as_dense
from nearplane.batch._categories import UNSEEN
from nearplane.batch._coding import Coded, TableCoding
from nearplane.batch._report import MAX_EXAMPLES, PredictionReport
from nearplane.batch._schema import TableSchema
from nearplane.batch._tables import Block, Selection, Table, read_blocks
from nearplane.batch._tables.numbers import as_text


class Batch(NamedTuple):
    block: Block
    coded: Coded
    # The columns that were read as numbers beside the features.
    other_numbers: Array
    report: PredictionReport


class BatchReader:
    """Reads a model's features, and beside them the columns `cells` and `numbers`.

    Where features are matched by position, those columns and the `dropped` ones are passed over.
    """

    def __init__(
        self,
        table: Table,
        schema: TableSchema,
        coding: TableCoding,
        *,
        cells: Sequence[int] = (),
        numbers: Sequence[int] = (),
        dropped: Collection[int] = (),
    ) -> None:
        self._table, self._coding = table, coding
        positions = schema.locate(table, {*cells, *numbers, *dropped})
        self._numbers = positions[: schema.n_numbers]
        self._categories = positions[schema.n_numbers :]
        self._selection = Selection([*self._numbers, *numbers], [*self._categories, *cells])

    def read(
        self, progress: bool | None = False, refuse_totals: bool = False
    ) -> AbstractContextManager[Iterator[Batch]]:
        return read_blocks(self._table, self._selection, self._prepare, progress, refuse_totals)

    def _prepare(self, block: Block) -> Batch:
        numbers, others = split_numbers(block.numbers, len(self._numbers))
        report = PredictionReport(block.n_rows, n_ignored=block.n_ignored)
        if block.has_missing:
            self._count_missing(block, np.isnan(numbers), report)
        text = [as_text(block.cells[position], self._table) for position in self._categories]
        coded = self._coding.apply(numbers, block.has_missing, text)
        for index, cells in enumerate(text):
            self._settle_unknown(index, cells, coded.codes[:, index], report)
        return Batch(block, coded, others, report)

    def _count_missing(self, block: Block, missing: Array, report: PredictionReport) -> None:
        if self._coding.fill is None and missing.any():
            row, index = divmod(int(missing.argmax()), missing.shape[1])
            raise ValueError(
                f"{block.place(row)}, column {self._table.key(self._numbers[index])!r}: the number "
                "is missing. Only a model from 'nearplane fit' or fit_file knows what to fill in."
            )
        counts = missing.sum(axis=0)
        for index in np.flatnonzero(counts):
            report.imputed[self._table.key(self._numbers[index])] = int(counts[index])

    def _settle_unknown(
        self, index: int, cells: pl.Series, codes: Codes, report: PredictionReport
    ) -> None:
        """Impute the empty cells among those that have no level, and count the others."""
        if not len(rows := np.flatnonzero(codes == UNSEEN)):
            return
        column, cells = self._table.key(self._categories[index]), cells.gather(rows).fill_null("")
        empty = (cells.str.strip_chars() == "").to_numpy()
        if empty.any():
            codes[rows[empty]] = self._coding.commonest[index]
            report.imputed[column] = int(empty.sum())
        if len(unseen := cells.filter(~empty)):
            report.unseen[column] = len(unseen)
            examples = unseen.unique(maintain_order=True).head(MAX_EXAMPLES)
            report.unseen_examples[column] = examples.to_list()


def split_numbers(numbers: Features, n_features: int) -> tuple[Features, Array]:
    """The first `n_features` columns as they are, and the rest as a dense matrix."""
    if numbers.shape[1] == n_features:
        return numbers, np.empty((numbers.shape[0], 0))
    rest = numbers[:, n_features:]
    return numbers[:, :n_features], as_dense(rest)
