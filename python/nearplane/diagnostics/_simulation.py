"""Bias, variance and noise where the true function is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from nearplane._types import DataLike, Doubles
from nearplane._validation.parameters import CALLABLE, integer, real
from nearplane.diagnostics._problem import as_rows, as_values, count_rows
from nearplane.diagnostics._rounds import (
    Template,
    check_options,
    root_seed,
    round_generator,
    run_tasks,
)
from nearplane.diagnostics._terms import BiasVariance, Spread


def simulate_bias_variance(
    estimator: Any,
    *,
    truth: Callable[[DataLike], DataLike],
    sample_inputs: Callable[[np.random.Generator, int], DataLike],
    noise_std: float | Callable[[DataLike], DataLike],
    n_train: int,
    X_test: DataLike,
    n_rounds: int = 200,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> BiasVariance:
    """Split a regressor's expected squared error into squared bias, variance and noise.

    Each round draws a new training set, with targets `truth(X)` plus Gaussian noise. The
    parameters not listed here are those of `bias_variance`.

    Parameters
    ----------
    truth : callable
        `truth(X)` gives the noiseless target of each row.
    sample_inputs : callable
        `sample_inputs(rng, n)` draws n rows with the `numpy.random.Generator` that it is given.
    noise_std : float or callable
        The standard deviation of the noise, or a function of X that gives it for each row.
    n_train : int
        The number of rows in each training set.
    X_test : array-like
        The rows on which the error is measured.

    Returns
    -------
    BiasVariance
        With `error = bias2 + variance + noise`. The noise term is exact, not sampled.
    """
    name = "simulate_bias_variance"
    check_options(
        name,
        estimator=estimator,
        n_rounds=n_rounds,
        random_state=random_state,
        n_jobs=n_jobs,
        progress=progress,
    )
    CALLABLE.check(truth, "truth", name)
    CALLABLE.check(sample_inputs, "sample_inputs", name)
    (real(0, ends="[)") | CALLABLE).check(noise_std, "noise_std", name)
    integer(1).check(n_train, "n_train", name)
    if is_classifier(estimator):
        raise ValueError(f"{name} needs a regressor; use bias_variance for a classifier.")
    X_test = as_rows(X_test, "X_test")
    source = _Source(truth, sample_inputs, noise_std, n_train)
    tally = Spread(source.true_values(X_test), source.deviations(X_test) ** 2)
    template = Template(estimator)
    task = partial(_fit_drawn, source, template, X_test, root_seed(random_state))
    for predicted in run_tasks(task, n_rounds, [template], n_jobs, progress):
        tally.add(predicted)
    return tally.result()


@dataclass(frozen=True)
class _Source:
    truth: Any
    sample_inputs: Any
    noise_std: Any
    n_train: int

    def true_values(self, X: DataLike) -> Doubles:
        return _for_each_row(self.truth(X), X, "The result of truth")

    def deviations(self, X: DataLike) -> Doubles:
        deviations = self.noise_std(X) if callable(self.noise_std) else self.noise_std
        return _for_each_row(deviations, X, "The result of noise_std")

    def draw(self, rng: np.random.Generator) -> tuple[DataLike, Doubles]:
        X = as_rows(self.sample_inputs(rng, self.n_train), "The result of sample_inputs")
        if count_rows(X) != self.n_train:
            raise ValueError(f"sample_inputs gave {count_rows(X)} rows for n={self.n_train}.")
        return X, self.true_values(X) + self.deviations(X) * rng.standard_normal(self.n_train)


def _for_each_row(values: DataLike, X: DataLike, source: str) -> Doubles:
    shape = (count_rows(X),)
    return as_values(np.full(shape, values) if np.ndim(values) == 0 else values, shape, source)


def _fit_drawn(
    source: _Source, template: Template, X_test: DataLike, seed: int, number: int
) -> Doubles:
    rng = round_generator(seed, number)
    X, y = source.draw(rng)
    predicted = template.new(rng).fit(X, y).predict(X_test)
    return as_values(predicted, (count_rows(X_test),), "The prediction")
