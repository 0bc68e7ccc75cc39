"""The columns that a prediction adds to a table."""

from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from nearplane._state import Persistent
from nearplane._types import Array, Features
from nearplane.batch._model import TableModel


class Outputs:
    """Gives `prediction` for a coded matrix, and on request probabilities and scores."""

    def __init__(self, model: TableModel, probabilities: bool = False, scores: bool = False):
        estimator, name = model.estimator, type(model.estimator).__name__
        classes = getattr(estimator, "classes_", None)
        if probabilities and not hasattr(estimator, "predict_proba"):
            hint = " Fit it with probability=True." if hasattr(estimator, "probability") else ""
            raise ValueError(f"This {name} gives no probabilities.{hint}")
        if scores and not hasattr(estimator, "decision_function"):
            raise ValueError(f"This {name} gives no scores.")
        self._model, self._probabilities, self._scores = model, probabilities, scores
        self._several_outputs = isinstance(classes, list)
        self._labels = None
        if classes is not None and not self._several_outputs:
            self._labels = pl.Series(classes.tolist() if model.labels is None else model.labels)

    def __call__(self, X: Features) -> list[pl.Series]:
        model = self._model
        shares = model.call("predict_proba", X) if self._probabilities else None
        if shares is not None and self._labels is not None and _predicts_likeliest(model.estimator):
            columns = [self._labels[shares.argmax(axis=1)].alias("prediction")]
        else:
            columns = self._predictions(model.call("predict", X))
        if self._several_outputs and shares is not None:
            for output, (part, classes) in enumerate(zip(shares, model.classes_, strict=True)):
                columns += _named(f"probability_{output}", classes, part)
        elif shares is not None:
            columns += _named("probability", self._labels, shares)
        if self._scores:
            columns += self._score_columns(model.call("decision_function", X))
        return columns

    def _predictions(self, values: Array) -> list[pl.Series]:
        if values.ndim == 2 and values.shape[1] > 1:
            return _named("prediction", range(values.shape[1]), values)
        values = values.ravel()
        if self._labels is not None and self._model.labels is not None:
            return [self._labels[values].alias("prediction")]
        if self._labels is not None and values.dtype.kind == "U":  # Polars converts these slowly.
            codes = np.searchsorted(self._model.classes_, values)
            return [self._labels[codes].alias("prediction")]
        return [_series("prediction", values)]

    def _score_columns(self, scores: Array) -> list[pl.Series]:
        if scores.ndim == 1:
            return [pl.Series("score", scores)]
        estimator = getattr(self._model.estimator, "best_estimator_", self._model.estimator)
        assert self._labels is not None
        if getattr(estimator, "decision_function_shape", None) == "ovo":
            return _named(
                "score", [f"{a}_vs_{b}" for a, b in combinations(self._labels, 2)], scores
            )
        return _named("score", self._labels, scores)


def _predicts_likeliest(estimator: Any) -> bool:
    """Ours all do, which saves a second search or a second pass over the kernel."""
    return isinstance(estimator, Persistent)


def _named(stem: str, suffixes: Any, matrix: Array) -> list[pl.Series]:
    pairs = zip(suffixes, matrix.T, strict=True)
    return [_series(f"{stem}_{suffix}", column) for suffix, column in pairs]


def _series(name: str, values: Array) -> pl.Series:
    return pl.Series(name, values.tolist() if values.dtype.kind in "OT" else values)
