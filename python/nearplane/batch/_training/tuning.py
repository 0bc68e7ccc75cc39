"""Choosing an estimator's main parameters by cross-validation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
lazy from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import nearplane
from nearplane._progress import progress_bar
from nearplane._types import Array, Features

N_FOLDS = 5

Grid = dict[str, list[Any]]

_NEIGHBORS = [1, 2, 3, 4, 5, 7, 9, 11, 15, 19, 25, 31, 39, 49]
# The CV estimators' names for the lists of values that they can search with shared work.
_SHARED = {"n_neighbors": "n_neighbors", "C": "Cs", "gamma": "gammas"}


def check_parameters(estimator: Any) -> None:
    """Fail before the table is read, if the estimator is ours."""
    if hasattr(estimator, "_check_parameters"):
        estimator._check_parameters()


def check_tunable(estimator: Any, given: Mapping[str, Sequence[Any]]) -> None:
    """Fail before the table is read."""
    parameters = estimator.get_params(deep=False)
    if "cv" in parameters:
        raise ValueError(f"{type(estimator).__name__} tunes itself. Leave out --tune.")
    for name, values in given.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise ValueError(f"To tune {name}, list one or more values, not {values!r}.")
        for value in values:
            check_parameters(clone(estimator).set_params(**{name: value}))
    tuned_by_default = {"n_neighbors", "C", "group_size"} & parameters.keys()
    if not (given or tuned_by_default or _is_ridge(estimator)):
        raise ValueError(
            f"{type(estimator).__name__} has no parameter that is tuned by default. List the "
            "values to try, as in --param NAME=[1,2,3]."
        )


def tune_parameters(
    estimator: Any, X: Features, y: Array, given: Mapping[str, Sequence[Any]], progress: bool | None
) -> str:
    """Set the best parameters on `estimator`, and return a sentence about them."""
    estimator.set_params(**{name: values[0] for name, values in given.items()})
    # A kernel among the candidates that has a gamma calls for its grid, wherever it is listed.
    kernels = given.get("kernel", [getattr(estimator, "kernel", None)])
    grid = _default_grid(estimator, kernels, X, y)
    if "alpha" in given or getattr(estimator, "alpha", 1) != 1:
        grid.pop("C", None)  # For logistic regression the two are one setting.
    grid |= {name: list(values) for name, values in given.items()}
    grid = {name: values for name, values in grid.items() if len(values) > 1}
    if not grid:
        raise ValueError("There is nothing to tune: no parameter has more than one value to try.")
    _check_folds(y, is_classifier(estimator))
    # Files are often sorted, by class or otherwise.
    splitter = StratifiedKFold if is_classifier(estimator) else KFold
    common = {"cv": splitter(N_FOLDS, shuffle=True, random_state=0), "refit": False}
    candidate = clone(estimator)
    if hasattr(candidate, "probability"):
        candidate.set_params(probability=False)  # Calibration would repeat each fit five times.
    search = _shared_search(candidate, grid, {**common, "progress": progress})
    search = search.fit(X, y) if search else _plain_search(candidate, grid, common, X, y, progress)
    best = {name: search.best_params_[name] for name in grid}
    estimator.set_params(**best)
    chosen = ", ".join(
        f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in best.items()
    )
    measure = "accuracy" if is_classifier(estimator) else "R^2"
    return (
        f"Chose {chosen} from {len(search.cv_results_['params'])} candidates, with a "
        f"{N_FOLDS}-fold {measure} of {search.best_score_:.4f}."
    )


def _check_folds(y: Array, has_classes: bool) -> None:
    """Every training fold needs two classes, and R^2 needs two rows in every test fold."""
    sizes = np.sort(np.bincount(y))[::-1] if has_classes else None
    if sizes is None and len(y) < 2 * N_FOLDS:
        raise ValueError(f"Tuning needs {2 * N_FOLDS} rows or more, not {len(y)}.")
    if sizes is not None and (len(sizes) < 2 or sizes[0] < N_FOLDS or sizes[1] < 2):
        raise ValueError(f"Tuning needs a class of {N_FOLDS} rows or more, and another of 2.")


def _default_grid(estimator: Any, kernels: Sequence[Any], X: Features, y: Array) -> Grid:
    parameters = estimator.get_params(deep=False)
    if "n_neighbors" in parameters:
        return {"n_neighbors": [k for k in _NEIGHBORS if k * N_FOLDS <= len(y) * (N_FOLDS - 1)]}
    if "group_size" in parameters:
        return {"group_size": [1, 3, 10, 30, 100]}
    if _is_ridge(estimator):
        return {"alpha": [10.0**power for power in range(-3, 5)]}
    if "C" not in parameters:
        return {}
    if "kernel" not in parameters:
        return {"C": [10.0**power for power in range(-3, 4)]}
    # A regression's C is in the units of its target.
    unit = 1.0 if is_classifier(estimator) else float(y.std()) or 1.0
    grid: Grid = {"C": [unit * 10.0**power for power in range(-1, 3)]}
    if any(kernel in ("rbf", "poly", "sigmoid") for kernel in kernels):
        variance = X.power(2).mean() - X.mean() ** 2 if issparse(X) else X.var()
        usual = 1 / (X.shape[1] * float(variance or 1))
        grid["gamma"] = [usual * 4.0**power for power in range(-2, 2)]
    return grid


def _shared_search(estimator: Any, grid: Grid, options: dict[str, Any]) -> Any:
    """The estimator's CV class set up for `grid`, if there is one and it takes all settings."""
    kind = getattr(nearplane, f"{type(estimator).__name__}CV", None)
    if kind is None or grid.keys() - _SHARED.keys():
        return None
    accepted, defaults = kind().get_params(), type(estimator)().get_params()
    for name, value in estimator.get_params(deep=False).items():
        if _SHARED.get(name) in accepted:
            options[_SHARED[name]] = grid.get(name, [value])
        elif name in accepted:
            options[name] = value
        elif name not in ("probability", "random_state") and value != defaults[name]:
            return None
    return kind(**options)


def _plain_search(
    estimator: Any,
    grid: Grid,
    options: dict[str, Any],
    X: Features,
    y: Array,
    progress: bool | None,
) -> Any:
    n_fits = N_FOLDS * math.prod(map(len, grid.values()))
    with progress_bar(progress, n_fits, "tuning", "fit") as advance:

        def score(fitted: Any, X_test: Features, y_test: Array) -> float:
            advance(1)
            return fitted.score(X_test, y_test)

        search = GridSearchCV(estimator, grid, scoring=score, error_score="raise", **options)
        return search.fit(X, y)


def _is_ridge(estimator: Any) -> bool:
    return hasattr(estimator, "fit_state") and hasattr(estimator, "alpha")
