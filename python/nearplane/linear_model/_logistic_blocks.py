"""Logistic regression on data that is only reachable one block of rows at a time."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from nearplane._base import fit_method
from nearplane._threads import single_threaded_blas, thread_count
from nearplane._types import Array, Codes, Doubles, Features
from nearplane._validation import class_weights
from nearplane.linear_model._logistic import LogisticRegression, loss_for
from nearplane.linear_model._newton.design import Design, ModelMap, typical_row
from nearplane.linear_model._newton.driver import Objective, minimise
from nearplane.linear_model._newton.loss import RowLoss, require_two_classes
from nearplane.linear_model._newton.solve import best_start
from nearplane.linear_model._newton.steps import FactorisedSteps

# Calls a picklable function on each block's X, label codes and weights, and returns its results.
MapBlocks = Callable[[Callable[[Features, Codes, Doubles | None], Any]], Iterable[Any]]

# Every block returns a square matrix of this side.
MAX_UNKNOWNS = 3000


@fit_method
def fit_blocks(
    model: LogisticRegression, map_blocks: MapBlocks, classes: Array, n_features: int
) -> None:
    """Fit `model` with one call of `map_blocks` for each point that Newton's method tries.

    Blocks are validated and not empty, and their codes are positions in `classes`.
    """
    unknowns = (n_features + 1) * (len(classes) if len(classes) > 2 else 1)
    if unknowns > MAX_UNKNOWNS:
        raise ValueError(
            f"A fit by blocks may have {MAX_UNKNOWNS} coefficients; this one has {unknowns}."
        )
    model.n_features_in_ = n_features
    penalty, codes = model._penalty(), np.arange(len(classes), dtype=np.int32)
    surveys = map_blocks(partial(_survey, len(classes), penalty.fit_intercept))
    counts, lightest, offsets = zip(*surveys, strict=True)
    factors = class_weights(model.class_weight, classes, codes, np.sum(counts, axis=0))
    totals = require_two_classes(classes, codes, factors * np.sum(counts, axis=0))
    to_model = ModelMap(np.median(offsets, axis=0), slice(None), n_features)

    def evaluate(coef: Doubles) -> tuple[float, Doubles, Doubles]:
        parts = map_blocks(partial(_statistics, to_model.offset, factors, coef))
        values, gradients, hessians = zip(*parts, strict=True)
        return sum(values), reduce(np.add, gradients), reduce(np.add, hessians)

    objective = Objective(evaluate, penalty)
    steps = FactorisedSteps(penalty)
    options = model._options(totals, min(lightest) * factors[factors > 0].min(), lambda coef: None)
    with single_threaded_blas():
        start = best_start(objective, model._starts(totals, to_model))
        result = minimise(objective, steps, start, options)
        model._keep(result, to_model, classes, np.float64, result.value < options.low_enough)


def _survey(
    n_classes: int, fit_intercept: bool, X: Features, codes: Codes, weights: Doubles | None
) -> tuple[Array, float, Doubles]:
    lightest = 1.0 if weights is None else weights.min(where=weights > 0, initial=np.inf)
    offset = typical_row(X, fit_intercept and isinstance(X, np.ndarray))
    return np.bincount(codes, weights, n_classes).astype(np.float64), lightest, offset


def _statistics(
    offset: Doubles,
    factors: Doubles,
    coef: Doubles,
    X: Features,
    codes: Codes,
    weights: Doubles | None,
) -> tuple[float, Doubles, Doubles]:
    """Return one block's loss, gradient and Hessian."""
    if offset.any() and not isinstance(X, np.ndarray):
        X = X.toarray()
    weights = factors[codes] if weights is None else factors[codes] * weights
    loss = RowLoss(Design(X, offset, thread_count()), loss_for(len(factors)), codes, weights)
    with single_threaded_blas():
        value, gradient, state = loss.evaluate(coef)
        return value, gradient, loss.hessian(state, None, weights if loss.softmax else state[0])
