"""The common scores, for many candidates at once: one call of a scikit-learn scorer takes 0.5 ms.

`truth` has the shape (folds, rows, outputs), `predicted` has an axis of candidates before those,
and `weights` is None or (folds, rows, 1). Each function returns (candidates, folds).
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from nearplane._types import Array, Doubles

Metric: TypeAlias = Callable[[Array, Array, Doubles | None], Doubles]


def vectorised_metrics(targets: Array, classes: Array | None) -> dict[str, Metric]:
    """The metrics that suit these targets, under scikit-learn's names for its scorers."""
    if classes is not None:
        return {"accuracy": _accuracy}
    return {
        "r2": partial(_r2, targets),
        "neg_mean_squared_error": _negative_squared_error,
        "neg_root_mean_squared_error": _negative_root_squared_error,
        "neg_mean_absolute_error": _negative_absolute_error,
    }


def _row_mean(values: Array, weights: Doubles | None) -> Doubles:
    if weights is None:
        return values.mean(axis=-2)
    with np.errstate(invalid="ignore"):  # A fold with no weight has no score.
        return (values * weights).sum(axis=-2) / weights.sum(axis=-2)


def _squared_error(truth: Array, predicted: Array, weights: Doubles | None) -> Doubles:
    residuals = predicted - truth
    return _row_mean(np.square(residuals, out=residuals), weights)


def _accuracy(truth: Array, predicted: Array, weights: Doubles | None) -> Doubles:
    return _row_mean(predicted == truth, weights)[..., 0]


def _negative_squared_error(truth: Array, predicted: Array, weights: Doubles | None) -> Doubles:
    return -_squared_error(truth, predicted, weights).mean(axis=-1)


def _negative_root_squared_error(
    truth: Array, predicted: Array, weights: Doubles | None
) -> Doubles:
    return -np.sqrt(_squared_error(truth, predicted, weights)).mean(axis=-1)


def _negative_absolute_error(truth: Array, predicted: Array, weights: Doubles | None) -> Doubles:
    return -_row_mean(np.abs(predicted - truth), weights).mean(axis=-1)


def _r2(all_targets: Array, truth: Array, predicted: Array, weights: Doubles | None) -> Doubles:
    error = _squared_error(truth, predicted, weights)
    if truth.shape[1] == 1:
        # One row has no variance. With that of all rows, the mean over the folds of
        # leave-one-out is the R^2 of their pooled predictions.
        variance = all_targets.var(axis=0)
    else:
        variance = _squared_error(truth, _row_mean(truth, weights)[:, None], weights)
    # A constant target scores 1 if it is met exactly and otherwise 0, as in scikit-learn.
    unexplained = np.divide(error, variance, out=np.sign(error), where=variance != 0)
    return (1 - unexplained).mean(axis=-1)
