"""Bias and variance from resampled training sets, for one model or along a parameter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from nearplane._types import Array, DataLike, Doubles
from nearplane.diagnostics._problem import Problem, check_problem
from nearplane.diagnostics._rounds import (
    Template,
    check_options,
    root_seed,
    round_generator,
    run_tasks,
)
from nearplane.diagnostics._terms import BiasVariance


def bias_variance(
    estimator: Any,
    X_train: DataLike,
    y_train: DataLike,
    X_test: DataLike,
    y_test: DataLike,
    loss: str | None = None,
    *,
    n_rounds: int = 200,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> BiasVariance:
    """Split the test error into variance and the rest, by resampling the training set.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn estimator or pipeline. It is copied, never fitted.
    X_train, y_train : array-like
        Each round fits to as many rows as these, drawn from them with replacement.
    X_test, y_test : array-like
        The rows on which the error is measured.
    loss : {"squared", "zero_one"}, default=None
        None means "zero_one" for a classifier and "squared" otherwise.
    n_rounds : int, default=200
        The number of resampled training sets.
    random_state : int, RandomState or Generator, default=None
        Seeds the resampling, and each `random_state` of the estimator that is None.
    n_jobs : int, default=None
        The most fits to run at once; None means all cores. The result does not depend on it.
    progress : bool, default=None
        Whether to show a progress bar. None shows one for a long job on a terminal.

    Returns
    -------
    BiasVariance
        Data alone cannot separate bias from noise, so `bias2` and `noise` are None.
    """
    check_options(
        "bias_variance",
        estimator=estimator,
        loss=loss,
        n_rounds=n_rounds,
        random_state=random_state,
        n_jobs=n_jobs,
        progress=progress,
    )
    problem = check_problem(estimator, (X_train, y_train), (X_test, y_test), loss)
    seed = root_seed(random_state)
    return _decompose(problem, [Template(estimator)], n_rounds, seed, n_jobs, progress)[0]


@dataclass(frozen=True, eq=False)
class ComplexityCurve:
    """Errors against the values of one parameter.

    Attributes
    ----------
    param_name : str
    param_range : list
    loss : {"squared", "zero_one"}
    train_error, test_error : ndarray
        For each value, the errors of the model fitted to the whole training set.
    decompositions : list of BiasVariance
        For each value, what `bias_variance` gives. Empty if `n_rounds` was 0.
    """

    param_name: str
    param_range: list[Any]
    loss: str
    train_error: Doubles
    test_error: Doubles
    decompositions: list[BiasVariance] = field(repr=False)

    @property
    def best_value(self) -> Any:
        """The first value with the lowest test error."""
        return self.param_range[self.test_error.argmin()]

    @property
    def error(self) -> Doubles:
        """The mean test error of the models fitted to resampled rows."""
        return np.array([terms.error for terms in self.decompositions])

    @property
    def bias2_plus_noise(self) -> Doubles:
        """The part of `error` that their central prediction makes."""
        return np.array([terms.bias2_plus_noise for terms in self.decompositions])

    @property
    def variance(self) -> Doubles:
        """The rest of `error`."""
        return np.array([terms.variance for terms in self.decompositions])


def complexity_curve(
    estimator: Any,
    X_train: DataLike,
    y_train: DataLike,
    X_test: DataLike,
    y_test: DataLike,
    param_name: str,
    param_range: Iterable[Any],
    *,
    loss: str | None = None,
    n_rounds: int = 50,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> ComplexityCurve:
    """Measure training error, test error, bias and variance for each value of a parameter.

    Every value meets the same resampled training sets, so that chance does not roughen the
    curve. The parameters not listed here are those of `bias_variance`.

    Parameters
    ----------
    param_name : str
        A name that `set_params` takes, such as "n_neighbors", or "svc__C" in a pipeline.
    param_range : iterable
        The values to try.
    n_rounds : int, default=50
        The number of resampled training sets. With 0, only the two errors are measured.

    Returns
    -------
    ComplexityCurve
    """
    check_options(
        "complexity_curve",
        estimator=estimator,
        loss=loss,
        random_state=random_state,
        n_jobs=n_jobs,
        progress=progress,
        **({} if n_rounds == 0 else {"n_rounds": n_rounds}),
    )
    listed = isinstance(param_range, Iterable) and not isinstance(param_range, str)
    values = [v.item() if isinstance(v, np.generic) else v for v in param_range] if listed else []
    if not values:
        raise ValueError(f"param_range must list at least one value. Got {param_range!r}.")
    problem = check_problem(estimator, (X_train, y_train), (X_test, y_test), loss)
    templates = [Template(estimator, **{param_name: value}) for value in values]
    seed = root_seed(random_state)
    task = partial(_fit_whole, problem, templates, seed)
    train_error, test_error = np.transpose(
        list(run_tasks(task, len(values), templates, n_jobs, progress))
    )
    terms = _decompose(problem, templates, n_rounds, seed, n_jobs, progress) if n_rounds else []
    return ComplexityCurve(param_name, values, problem.loss, train_error, test_error, terms)


def _decompose(
    problem: Problem,
    templates: Sequence[Template],
    n_rounds: int,
    seed: int,
    n_jobs: int | None,
    progress: bool | None,
) -> list[BiasVariance]:
    tallies = [problem.tally() for _ in templates]
    task = partial(_fit_resampled, problem, templates, seed)
    results = run_tasks(task, n_rounds * len(templates), templates, n_jobs, progress)
    for index, predicted in enumerate(results):
        tallies[index % len(templates)].add(predicted)
    return [tally.result() for tally in tallies]


def _fit_resampled(problem: Problem, templates: Sequence[Template], seed: int, index: int) -> Array:
    number, position = divmod(index, len(templates))
    rng = round_generator(seed, number)
    X, y, X_test = problem.resample(rng)
    model = templates[position].new(rng).fit(X, y)
    return problem.encode(model.predict(X_test), problem.test_targets)


def _fit_whole(
    problem: Problem, templates: Sequence[Template], seed: int, position: int
) -> tuple[float, float]:
    model = templates[position].new(round_generator(seed, 0)).fit(problem.X_train, problem.y_train)
    return problem.errors(model.predict(problem.X_train), model.predict(problem.X_test))
