"""Fitting from statistics that each block computes where it lies."""

import pickle
from collections.abc import Callable
from functools import reduce
from typing import Any

import dask
import numpy as np
from sklearn.base import clone, is_classifier

from nearplane import linear_model
from nearplane._types import DataLike
from nearplane.batch.cluster._blocks import merge_all, shared
from nearplane.batch.cluster._neighbors import ShardedNeighbors
from nearplane.batch.cluster._training import Part, TrainingSet
from nearplane.linear_model._logistic_blocks import fit_blocks


def fit(estimator: Any, X: DataLike, y: DataLike = None, sample_weight: DataLike = None) -> Any:
    """Fit a copy of `estimator` to data that need not fit on one machine.

    The result is that of `estimator.fit` on all rows: to rounding for least squares, to the
    solver's tolerance for logistic regression, and exactly for neighbours.

    Parameters
    ----------
    estimator : estimator
        `LinearRegression`, `Ridge`, `LeastSquaresClassifier`, `LogisticRegression`,
        `NearestNeighbors`, `KNeighborsClassifier` or `KNeighborsRegressor`.
    X : Dask array or data frame of shape (n_samples, n_features)
    y : Dask array or series, default=None
        With the rows of `X`. Only `NearestNeighbors` needs none.
    sample_weight : Dask array or series, default=None
        For the linear models.

    Returns
    -------
    estimator or ShardedNeighbors
        A linear model comes back as an ordinary fitted estimator. Neighbours stay on the workers.
    """
    estimator = clone(estimator)
    logistic = isinstance(estimator, linear_model.LogisticRegression)
    if hasattr(estimator, "kneighbors_graph"):
        return ShardedNeighbors(estimator, X, y, sample_weight)
    if not logistic and not hasattr(estimator, "fit_state"):
        raise ValueError(
            f"{type(estimator).__name__} cannot be fitted in blocks. Least squares, logistic "
            "regression and exact neighbours can."
        )
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    estimator._check_parameters()
    data = TrainingSet.of(X, y, sample_weight, is_classifier(estimator))
    if logistic:
        _fit_logistic(estimator, data)
    else:
        _fit_least_squares(estimator, data)
    if data.feature_names is not None:
        estimator.feature_names_in_ = data.feature_names
    return estimator


def _fit_least_squares(estimator: Any, data: TrainingSet) -> None:
    n_classes = 0 if data.classes is None else len(data.classes)
    states = [dask.delayed(_summarise)(part, n_classes) for part in data.parts]
    state = merge_all(_merge_states, states).compute()
    if state is None:
        raise ValueError("sample_weight is zero for every row.")
    estimator.fit_state(state, *([] if data.classes is None else [data.classes]))


def _summarise(part: Part, n_classes: int) -> Any:
    if part.weights is not None and not part.weights.any():
        return None
    y = part.y[:, None] == np.arange(n_classes) if n_classes else part.y
    return linear_model.LeastSquaresState.from_rows(part.X, y, part.weights)


def _merge_states(*states: Any) -> Any:
    present = [state for state in states if state is not None]
    return reduce(linear_model.LeastSquaresState.merge, present) if present else None


def _fit_logistic(estimator: Any, data: TrainingSet) -> None:
    parts = dask.persist(*data.parts)

    def map_blocks(function: Callable[..., Any]) -> Any:
        # As plain bytes, because Dask would leave the function's arrays misaligned.
        once = shared(pickle.dumps(function))
        return dask.compute(*(dask.delayed(_apply)(once, part) for part in parts))

    assert data.classes is not None
    fit_blocks(estimator, map_blocks, data.classes, data.n_features)


def _apply(function: bytes, part: Part) -> Any:
    return pickle.loads(function)(part.X, part.y, part.weights)
