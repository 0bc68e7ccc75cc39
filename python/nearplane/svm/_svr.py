"""The kernel support vector regressor."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from nearplane._base import Regressor, fit_method
from nearplane._types import DataLike, Doubles
from nearplane._validation import check_sample_weight, check_targets
from nearplane._validation.parameters import Rule, real
from nearplane.svm._base import KernelMachine
from nearplane.svm._problems import regression_task
from nearplane.svm._solver import solve


class SVR(Regressor, KernelMachine):
    """Support vector regressor.

    It minimises ``|w|^2 / 2 + C * sum(max(0, |y - f(x)| - epsilon))`` in the kernel's feature
    space.

    Parameters
    ----------
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    C : float, default=1.0
        The price of slack. ``np.inf`` allows none, and `fit` raises a ValueError if no function
        comes within `epsilon` of every target.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, warm_start, n_jobs
        As in `SVC`.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The training rows that are support vectors.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those rows; empty for a precomputed or callable kernel.
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
    coef_ : ndarray or sparse matrix of shape (1, n_features)
        The slope; for the linear kernel only.
    intercept_, n_support_, margin_, dual_objective_, optimality_gap_ : ndarray of shape (1,)
        As in `SVC`.
    n_iter_, fit_status_, n_features_in_ : int
    shape_fit_ : tuple of int
    feature_names_in_ : ndarray of shape (n_features_in_,)
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**KernelMachine._rules, "epsilon": real(0, ends="[)")}

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Find the support vectors. A row's weight multiplies `C`, and acts like repeating it."""
        X = self._read_training_input(X)
        y = check_targets(y, X.shape[0])
        weights = check_sample_weight(sample_weight, len(y))
        costs = np.ones(len(y)) if weights is None else weights
        # Only the intercept depends on the targets' offset, which would cost the scores digits.
        offset = np.partition(y, len(y) // 2)[len(y) // 2]
        task = regression_task(y - offset, float(self.epsilon), costs)
        data, start = self._training_rows(X, weights), self._start(task, 1)
        with self._progress(1) as report:
            (solution,) = solve(
                data, task.problems, [self.C], self._settings(), start, partial(report, 0)
            )
        self._store(X, data, task, solution, 1)
        self.intercept_ += offset
        self.n_iter_ = int(solution.n_iter[0])
        return self

    def predict(self, X: DataLike) -> Doubles:
        """Return the fitted function at each row, computed in float64."""
        return self._map_decisions(X, np.ravel)

    def slack(self, X: DataLike, y: DataLike) -> Doubles:
        """Return ``max(0, |y - f(x)| - epsilon)``: how far each row is outside the tube."""
        predicted = self.predict(X)
        errors = np.abs(check_targets(y, len(predicted)) - predicted)
        slack: Doubles = np.maximum(errors - self.epsilon, 0)
        return slack
