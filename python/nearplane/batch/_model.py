"""An estimator together with all that it needs to read a raw table."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from nearplane._files.models import load
from nearplane._state import Persistent
from nearplane._types import Array, DataLike, Features
from nearplane._validation import as_dense
from nearplane.batch._batches import Batch, BatchReader
from nearplane.batch._coding import TableCoding
from nearplane.batch._schema import TableSchema
from nearplane.batch._tables import ReadOptions, open_frame


@dataclass(frozen=True, eq=False, repr=False)
class TableModel(Persistent):
    """A fitted estimator with the columns and the preprocessing of its training table.

    `fit_file` and `nearplane fit` make one; `save` and `load` store it.

    Attributes
    ----------
    estimator : estimator
        Fitted on the coded matrix. A classifier's classes are positions in `labels`.
    labels : list or None
        The classes as the training table spelled them. None for a regressor.
    notes : list of str
        What `fit_file` did to the table.
    schema, coding
        The columns to read, and how they become the estimator's matrix.
    """

    estimator: Any
    schema: TableSchema
    coding: TableCoding
    labels: list[Any] | None
    notes: list[str]

    @classmethod
    def of(cls, model: Any) -> Self:
        """Accept a TableModel, a fitted estimator or the path of either's file."""
        if isinstance(model, str | os.PathLike):
            model = load(model)
        if isinstance(model, cls):
            return model
        if not hasattr(model, "predict"):
            raise ValueError(f"A {type(model).__name__} is not a classifier or a regressor.")
        if not hasattr(model, "n_features_in_"):
            raise ValueError(f"This {type(model).__name__} is not fitted yet.")
        width, names = model.n_features_in_, getattr(model, "feature_names_in_", None)
        schema = TableSchema(None if names is None else list(names), width, np.arange(width), width)
        return cls(model, schema, TableCoding(None, None, None, [], True, None), None, [])

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r}, {len(self.schema.positions)} columns)"

    @property
    def classes_(self) -> Any:
        """The labels, in the order of the columns of `predict_proba`."""
        return self.estimator.classes_ if self.labels is None else np.array(self.labels)

    def predict(self, X: DataLike) -> Array:
        """Predict for a pandas or Polars data frame, or a matrix, of raw columns."""
        predictions = self._on_frame("predict", X)
        return predictions if self.labels is None else self.classes_.take(predictions)

    def predict_proba(self, X: DataLike) -> Array:
        """The probability of each of `classes_`, for a data frame or matrix of raw columns."""
        return self._on_frame("predict_proba", X)

    def decision_function(self, X: DataLike) -> Array:
        """The estimator's scores for a data frame or matrix of raw columns."""
        return self._on_frame("decision_function", X)

    def _on_frame(self, method: str, X: DataLike) -> Array:
        table = open_frame(X, self.schema.reading(ReadOptions()))
        with BatchReader(table, self.schema, self.coding).read() as batches:
            parts = [self.call(method, X) for batch in batches for _, X in self.pieces(batch)]
        return np.concatenate(parts or [self.call(method, self.blank_row())[:0]])

    def pieces(self, batch: Batch) -> Iterator[tuple[slice, Features]]:
        """The batch as coded matrices, few enough rows at a time to bound their results."""
        n_classes = len(getattr(self.estimator, "classes_", ()))
        return self.coding.matrices(batch.coded, row_bytes=32 * n_classes)

    def blank_row(self) -> Features:
        """Predicting this shows the shape and type of a result."""
        return np.zeros((1, self.estimator.n_features_in_))

    def call(self, method: str, X: Features) -> Any:
        """Call a method of the estimator on a coded matrix."""
        if (names := getattr(self.estimator, "feature_names_in_", None)) is not None:
            X = pl.DataFrame(as_dense(X), list(names), orient="row")
        return getattr(self.estimator, method)(X)
