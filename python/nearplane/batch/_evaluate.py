"""Comparing a model's predictions with the answers in a file."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from nearplane._types import Doubles
from nearplane.batch._batches import Batch, BatchReader
from nearplane.batch._categories import canonical
from nearplane.batch._model import TableModel
from nearplane.batch._moments import Moments
from nearplane.batch._outputs import Outputs
from nearplane.batch._report import PredictionReport, counted
from nearplane.batch._tables import (
    Column,
    FilePath,
    ReadOptions,
    Table,
    column_list,
    find_target,
    listing,
)
from nearplane.batch._tables.numbers import as_text, missing_spellings


def evaluate_file(
    model: Any,
    source: FilePath,
    *,
    target: Column | None = None,
    drop: Column | Iterable[Column] = (),
    progress: bool | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Measure a model on a file of any size, in bounded memory.

    Parameters
    ----------
    model, source, drop, progress, **options
        As for `predict_file`.
    target : name or position, default=None
        The column of right answers, if it is not the one that the model was fitted to.

    Returns
    -------
    dict
        "rows" and "notes". For a classifier, "accuracy", "balanced_accuracy", "classes" (each
        label's "rows", "precision", "recall" and "f1") and "confusion" (counts by true and then by
        predicted label). For a regressor, "rmse", "mae" and "r2". What is undefined is None.
    """
    model, drop = TableModel.of(model), column_list(drop)
    outputs = Outputs(model)
    if len(outputs(model.blank_row())) > 1:
        raise ValueError("Only a model with one output can be evaluated on a file.")
    named = [*drop, *([] if model.schema.target is None else [model.schema.target])]
    reading = ReadOptions(**options)
    table = model.schema.open(source, reading, named, target)
    position = find_target(table, _usual_target(model, table) if target is None else target)
    classifier = hasattr(model.estimator, "classes_")
    missing = missing_spellings(model.schema.reading(reading).missing)
    tally = _Confusion(model, table, position, missing) if classifier else _Residuals()
    reader = BatchReader(
        table,
        model.schema,
        model.coding,
        cells=[position] if classifier else [],
        numbers=[] if classifier else [position],
        dropped=table.find(drop),
    )
    report = PredictionReport(n_title_lines=table.n_title_lines)
    with reader.read(progress, refuse_totals=True) as batches:
        for batch in batches:
            for rows, X in model.pieces(batch):
                tally.add(batch, rows, outputs(X)[0])
            report.add(batch.report)
    if not tally.n_rows:
        raise ValueError(f"{table.title} has no row with an answer in {table.key(position)!r}.")
    notes = report.notes()
    if unanswered := report.n_rows - tally.n_rows:
        notes.append(f"Left out {counted(unanswered, 'row')} with no answer.")
    return {"rows": tally.n_rows, **tally.measures(notes), "notes": notes}


def _usual_target(model: TableModel, table: Table) -> Column | None:
    schema = model.schema
    if table.target is not None:
        return None
    if table.names is not None and isinstance(schema.target, str):
        return schema.target
    return schema.target_position if schema.width in table.possible_widths() else None


class _Confusion:
    def __init__(self, model: TableModel, table: Table, position: int, missing: list[str]) -> None:
        self._table, self._position, self._missing = table, position, missing
        labels = pl.Series(model.classes_.tolist()).cast(pl.String)
        self._known = dict(zip(canonical(labels), labels, strict=True))
        self._counts: Counter[tuple[str, str]] = Counter()

    @property
    def n_rows(self) -> int:
        return self._counts.total()

    def add(self, batch: Batch, rows: slice, predictions: pl.Series) -> None:
        answers = as_text(batch.block.cells[self._position][rows], self._table)
        pairs = pl.DataFrame({"answer": answers, "predicted": predictions}).group_by(pl.all()).len()
        answers, predicted = (canonical(pairs.to_series(i).cast(pl.String)) for i in (0, 1))
        for answer, prediction, count in zip(answers, predicted, pairs["len"], strict=True):
            if answer in self._known or answer.lower() not in self._missing:
                self._counts[self._known.get(answer, answer), self._known[prediction]] += count

    def measures(self, notes: list[str]) -> dict[str, Any]:
        actual: Counter[str] = Counter()
        predicted: Counter[str] = Counter()
        for (answer, prediction), count in self._counts.items():
            actual[answer] += count
            predicted[prediction] += count
        known = list(self._known.values())
        if unknown := sorted(actual.keys() - set(known)):
            notes.append(f"The model has no class {listing(unknown)}; such rows count as errors.")
        classes = {}
        for label in [*known, *unknown]:
            right = self._counts[label, label]
            classes[label] = {
                "rows": actual[label],
                "precision": _ratio(right, predicted[label]),
                "recall": _ratio(right, actual[label]),
                "f1": _ratio(2 * right, actual[label] + predicted[label]),
            }
        recalls = [self._counts[label, label] / actual[label] for label in sorted(actual)]
        return {
            "accuracy": sum(self._counts[label, label] for label in known) / self.n_rows,
            "balanced_accuracy": sum(recalls) / len(recalls),
            "classes": classes,
            "confusion": {
                answer: {label: self._counts[answer, label] for label in known}
                for answer in classes
            },
        }


class _Residuals:
    def __init__(self) -> None:
        # Of the answers, and of the sizes of the errors.
        self._moments = Moments.of(np.empty((0, 2)), has_missing=False)

    @property
    def n_rows(self) -> int:
        return int(self._moments.count[0])

    def add(self, batch: Batch, rows: slice, predictions: pl.Series) -> None:
        answers: Doubles = batch.other_numbers[rows, 0]
        both = np.array([answers, np.abs(answers - predictions.to_numpy())]).T
        self._moments = self._moments.merge(Moments.of(both, batch.block.has_missing))

    def measures(self, notes: list[str]) -> dict[str, Any]:
        (spread, error_spread), mae = self._moments.deviation, float(self._moments.mean[1])
        rmse = float(np.hypot(mae, error_spread))
        return {"rmse": rmse, "mae": mae, "r2": 1 - float(rmse / spread) ** 2 if spread else None}


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
