"""Errors in the course of one fit."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from nearplane._progress import progress_bar
from nearplane._threads import single_threaded_blas
from nearplane._types import Array, DataLike, Doubles, Indices
from nearplane._validation import class_weights, encode_labels
from nearplane._validation.parameters import NONE, integer
from nearplane.diagnostics._problem import Problem, check_problem
from nearplane.diagnostics._rounds import Template, check_options, root_seed, round_generator

# The number of each step, with the predictions for the training rows and the test rows after it.
type Steps = Iterator[tuple[int, Array, Array]]


@dataclass(frozen=True, eq=False)
class TrainingCurve:
    """Errors against the length of training.

    Attributes
    ----------
    unit : {"epoch", "iteration", "stage"}
        What a step is.
    steps : ndarray
        The numbers of steps after which the errors were measured, from 1.
    loss : {"squared", "zero_one"}
    train_error, test_error : ndarray
    """

    unit: str
    steps: Indices
    loss: str
    train_error: Doubles
    test_error: Doubles

    @property
    def best_step(self) -> int:
        """The best place to stop: the first step with the lowest test error."""
        return int(self.steps[self.test_error.argmin()])


def training_curve(
    estimator: Any,
    X_train: DataLike,
    y_train: DataLike,
    X_test: DataLike,
    y_test: DataLike,
    *,
    n_steps: int | None = None,
    loss: str | None = None,
    random_state: Any = None,
    progress: bool | None = None,
) -> TrainingCurve:
    """Measure the training and test error after each epoch, iteration or boosting stage.

    The parameters not listed here are those of `bias_variance`.

    Parameters
    ----------
    estimator : estimator
        One with `max_iter` or `staged_predict`, or a pipeline that ends in one.
    n_steps : int, default=None
        The most steps to take. None means the estimator's own limit, such as `max_iter`.

    Returns
    -------
    TrainingCurve
    """
    name = "training_curve"
    check_options(
        name, estimator=estimator, loss=loss, random_state=random_state, progress=progress
    )
    (integer(1) | NONE).check(n_steps, "n_steps", name)
    problem = check_problem(estimator, (X_train, y_train), (X_test, y_test), loss)
    model = Template(estimator).new(round_generator(root_seed(random_state), 0))
    numbers, errors = [0], []
    with single_threaded_blas():
        model, problem = _last_step(model, problem)
        unit, limit, steps = _choose_steps(model, problem, n_steps)
        with progress_bar(progress, limit, type(model).__name__, unit) as advance:
            for number, on_train, on_test in steps:
                advance(number - numbers[-1])
                numbers.append(number)
                errors.append(problem.errors(on_train, on_test))
                if number == limit:
                    break
    train_error, test_error = np.transpose(errors)
    return TrainingCurve(unit, np.array(numbers[1:]), problem.loss, train_error, test_error)


def _last_step(model: Any, problem: Problem) -> tuple[Any, Problem]:
    """Fit a pipeline's transformers once; return its final estimator and what that one sees."""
    while isinstance(model, Pipeline):
        if len(model) > 1:
            transformers = model[:-1]
            X_train = transformers.fit_transform(problem.X_train, problem.y_train)
            problem = replace(
                problem, X_train=X_train, X_test=transformers.transform(problem.X_test)
            )
        model = model[-1]
    return model, problem


def _choose_steps(
    model: Any, problem: Problem, n_steps: int | None
) -> tuple[str, int | None, Steps]:
    """Return the unit of the steps, their limit, and the steps."""
    if hasattr(model, "staged_predict"):
        return "stage", n_steps, _stages(model, problem)
    if "max_iter" not in model.get_params():
        raise ValueError(
            f"{type(model).__name__} does not train in steps: it has no max_iter and no "
            "staged_predict. Use complexity_curve to vary one of its parameters."
        )
    if n_steps:
        model.set_params(max_iter=n_steps)
    # For some estimators None or -1 means no limit.
    limit = model.max_iter if (model.max_iter or 0) > 0 else None
    if hasattr(model, "_fit_path"):
        return "iteration", limit, _path(model, problem, limit)
    # With L-BFGS, a network's partial_fit is a whole fit.
    if hasattr(model, "partial_fit") and limit and getattr(model, "solver", None) != "lbfgs":
        return "epoch", limit, _epochs(model, problem)
    return "iteration", limit, _replays(model, problem, limit)


def _predict(model: Any, problem: Problem) -> tuple[Array, Array]:
    return model.predict(problem.X_train), model.predict(problem.X_test)


def _stages(model: Any, problem: Problem) -> Steps:
    model.fit(problem.X_train, problem.y_train)
    return zip(count(1), *map(model.staged_predict, (problem.X_train, problem.X_test)))


def _path(model: Any, problem: Problem, limit: int | None) -> Steps:
    """Our linear classifiers record their iterates, except under the hinge loss."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        path = model._fit_path(problem.X_train, problem.y_train)
    if len(path) < 2:
        yield from _replays(model, problem, limit)
        return
    for number, iterate in enumerate(path, 1):
        model.coef_, model.intercept_ = iterate
        yield number, *_predict(model, problem)


def _epochs(model: Any, problem: Problem) -> Steps:
    options = {}
    if problem.classifier:
        classes, codes = encode_labels(problem.y_train, len(problem.y_train))
        options["classes"] = classes
        if getattr(model, "class_weight", None) == "balanced":
            # partial_fit refuses this, as it cannot know that it is given all the rows.
            weights = class_weights("balanced", classes, codes)
            model.set_params(class_weight=dict(zip(classes.tolist(), weights, strict=True)))
    if getattr(model, "early_stopping", False):  # partial_fit refuses this too.
        model.set_params(early_stopping=False)
    for number in count(1):
        model.partial_fit(problem.X_train, problem.y_train, **options)
        options = {}
        yield number, *_predict(model, problem)
        if np.all(getattr(model, "separated_", False)):
            return


def _replays(model: Any, problem: Problem, limit: int | None) -> Steps:
    """For a solver that shows no iterates, repeat its run and cut it off ever later.

    Past 20 iterations each cut is a tenth later than the last, which bounds the total work.
    """
    number = taken = 0
    while taken == number:
        last, number = number, min(number + max(number // 10, 1), limit or 2**31 - 1)
        replay = clone(model).set_params(max_iter=number)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            replay.fit(problem.X_train, problem.y_train)
        # A direct solver counts no iterations.
        iterations = getattr(replay, "n_iter_", None)
        taken = min(0 if iterations is None else int(np.max(iterations)), number)
        if taken > last or not last:
            yield max(taken, 1), *_predict(replay, problem)
