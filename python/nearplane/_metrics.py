"""The common scores, for many candidates at once: one call of a scikit-learn scorer takes 0.5 ms.

`truth` has the shape (folds, rows, outputs), `predicted` has an axis of candidates before those,
and `weights` is None or (folds, rows, 1). Each metric returns (candidates, folds).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from nearplane._types import Array, Doubles

type Metric = Callable[[Array, Array, Doubles | None], Doubles]


def vectorised_metrics(targets: Array, classes: Array | None) -> dict[str, Metric]:
    """The metrics that suit these targets, under scikit-learn's names for its scorers."""
    if classes is not None:
        metrics: dict[str, Metric] = {
            "accuracy": _accuracy,
            "balanced_accuracy": partial(_class_average, _balanced_accuracy),
            "f1_macro": _f1_macro,
            "f1_weighted": partial(_class_average, _f1_weighted),
        }
        if len(classes) == 2 and 1 in (labels := classes.tolist()):
            metrics["f1"] = partial(_f1, labels.index(1))
        return metrics
    return {
        "r2": partial(r_squared, targets),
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


def _class_totals(truth: Array, predicted: Array, weights: Doubles | None) -> tuple[Array, ...]:
    """For one fold, the weight in each class of the rows that are in it, put in it, and both."""
    truth, predicted = truth.ravel(), predicted.reshape(len(predicted), -1)
    weights = np.ones(len(truth)) if weights is None else weights.ravel()
    count = partial(np.bincount, minlength=max(truth.max(), predicted.max()) + 1)
    called = np.array([count(row, weights) for row in predicted])
    hits = np.array([count(truth, weights * (row == truth)) for row in predicted])
    return count(truth, weights), called, hits


def _class_average(
    average: Callable[..., Doubles], truth: Array, predicted: Array, weights: Doubles | None
) -> Doubles:
    if truth.shape[1] == 1:  # On one row, each of these averages is 1 if it is right, else 0.
        return _accuracy(truth, predicted, weights)
    with np.errstate(invalid="ignore"):
        return average(*_class_totals(truth, predicted, weights))[:, None]


def _balanced_accuracy(actual: Array, called: Array, hits: Array) -> Doubles:
    return _ratio(hits, actual).sum(axis=1) / np.count_nonzero(actual)


def _f1_macro(truth: Array, predicted: Array, weights: Doubles | None) -> Doubles:
    def average(actual: Array, called: Array, hits: Array) -> Doubles:
        occurring = actual + called
        if weights is not None and not weights.all():  # A class without weight still counts.
            occurring = np.add(*_class_totals(truth, predicted, None)[:2])
        return _ratio(2 * hits, actual + called).sum(axis=1) / np.count_nonzero(occurring, axis=1)

    return _class_average(average, truth, predicted, weights)


def _f1_weighted(actual: Array, called: Array, hits: Array) -> Doubles:
    return (_ratio(2 * hits, actual + called) * actual).sum(axis=1) / actual.sum()


def _f1(positive: int, truth: Array, predicted: Array, weights: Doubles | None) -> Doubles:
    actual = (truth == positive) * (1.0 if weights is None else weights)
    called = (predicted == positive) * (1.0 if weights is None else weights)
    hits = np.minimum(actual, called).sum(axis=(-2, -1))
    return _ratio(2 * hits, (actual + called).sum(axis=(-2, -1)))


def _ratio(part: Array, whole: Array) -> Doubles:
    return np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0)


def _negative_squared_error(truth: Array, predicted: Array, weights: Doubles | None) -> Doubles:
    return -_squared_error(truth, predicted, weights).mean(axis=-1)


def _negative_root_squared_error(
    truth: Array, predicted: Array, weights: Doubles | None
) -> Doubles:
    return -np.sqrt(_squared_error(truth, predicted, weights)).mean(axis=-1)


def _negative_absolute_error(truth: Array, predicted: Array, weights: Doubles | None) -> Doubles:
    return -_row_mean(np.abs(predicted - truth), weights).mean(axis=-1)


def r_squared(
    all_targets: Array, truth: Array, predicted: Array, weights: Doubles | None
) -> Doubles:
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


def area_under_roc(positive: Array, scores: Array, weights: Doubles | None) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    weights = np.ones(len(ranks)) if weights is None else weights
    above, below = (np.bincount(ranks, weights * side) for side in (positive, ~positive))
    pairs = above.sum() * below.sum()
    return float((above * (below.cumsum() - below / 2)).sum() / pairs) if pairs else np.nan
