"""Least squares with an L2 penalty."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from nearplane._base import fit_method
from nearplane._threads import single_threaded_blas
from nearplane._types import DataLike, Doubles, Indices
from nearplane._validation import check_targets
from nearplane._validation import parameters as rules
from nearplane.linear_model._base import LinearRegressor
from nearplane.linear_model._least_squares.base import LeastSquaresModel
from nearplane.linear_model._least_squares.problem import Solution
from nearplane.linear_model._least_squares.solve import (
    Options,
    by_alpha,
    solve,
    solve_each_alpha,
    solve_state,
)
from nearplane.linear_model._least_squares.state import LeastSquaresState

_PENALTY = rules.real(0, ends="[)")
_PENALTIES = rules.Rule(
    lambda value: np.ndim(value) > 0 and all(map(_PENALTY.accepts, np.ravel(value))),
    "an array of those",
)
_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


class Ridge(MultiOutputMixin, LinearRegressor, LeastSquaresModel):
    """Minimise the weighted sum of squared residuals plus `alpha * |coef|^2`.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
        The intercept is not penalised.
    copy_X : bool, default=True
        Has no effect: `X` is never changed.
    max_iter : int or None, default=None
        For the iterative solvers, which run only if there are too many features to factorise.
    tol : float, default=1e-4
        The backward error at which they stop.
    solver : str, default="auto"
        Any of scikit-learn's names. It has no effect, as the data decide the method.
    positive : bool, default=False
        Whether to keep every coefficient at or above zero.
    random_state : int, RandomState or None, default=None
        Has no effect: no method here is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
        One for a factorisation.
    solver_ : {"cholesky", "qr", "nnls", "sparse_cg", "lbfgs"}
        The method that was used.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.
    """

    _rules: ClassVar = {
        "alpha": _PENALTY | _PENALTIES,
        "fit_intercept": rules.BOOLEAN,
        "copy_X": rules.BOOLEAN,
        "max_iter": rules.integer(1) | rules.NONE,
        "tol": rules.real(0, ends="[)"),
        "solver": rules.one_of(*_SOLVERS),
        "positive": rules.BOOLEAN,
        "random_state": rules.RANDOM_STATE,
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @fit_method
    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Fit a new model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,) or None, default=None
        """
        X = self._check_rows(X, reset=True)
        y = check_targets(y, X.shape[0], multi_output=True)
        problem = self._problem(X, y, sample_weight)
        alphas = self._alphas(problem.Y.shape[1])
        options = self._options(float(alphas[0]))
        with single_threaded_blas():
            if len(alphas) == 1:
                solution, _ = solve(problem, options)
            else:
                solution = solve_each_alpha(problem, options, alphas)
        self._keep_solution(solution, y.ndim == 1, X.dtype)
        return self

    @fit_method
    def fit_state(self, state: LeastSquaresState) -> Self:
        """Fit a new model to the rows that `state` summarises."""
        self._adopt(state)
        n_targets = len(state.residual_norms)

        def solve_some(targets: Indices, alpha: float) -> Solution:
            every = solve_state(self._as_fitted(state), self._options(alpha), self._threads())
            return replace(every, coef=every.coef[targets], intercept=every.intercept[targets])

        with single_threaded_blas():
            solution = by_alpha(np.broadcast_to(self._alphas(n_targets), n_targets), solve_some)
        self._keep_solution(solution, state.flat_target, np.float64)
        return self

    def _alphas(self, n_targets: int) -> Doubles:
        alphas = np.asarray(self.alpha, np.float64).ravel()
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{n_targets} != {len(alphas)}"
            )
        return alphas

    def _options(self, alpha: float) -> Options:
        return Options(alpha, bool(self.positive), tol=self.tol, max_iter=self.max_iter)

    def _keep_solution(self, solution: Solution, flat: bool, dtype: Any) -> None:
        self._keep(solution, flat, dtype)
        n_targets = len(solution.coef)
        if n_targets == 1:  # As in scikit-learn, even if y was a column.
            self.coef_ = self.coef_.ravel()
        self.n_iter_ = np.ones(n_targets, np.int64) if solution.n_iter is None else solution.n_iter
        self.solver_ = solution.method
