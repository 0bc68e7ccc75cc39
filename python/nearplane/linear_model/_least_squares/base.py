"""What the least-squares estimators share."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning

from nearplane._threads import single_threaded_blas, thread_count
from nearplane._types import Array, DataLike, Doubles, Features
from nearplane._validation import check_features, check_sample_weight, require_finite
from nearplane.linear_model._base import LinearModel
from nearplane.linear_model._least_squares.problem import Problem, Solution
from nearplane.linear_model._least_squares.solve import Options, solve, solve_state
from nearplane.linear_model._least_squares.state import LeastSquaresState, about_origin, summarise


class LeastSquaresModel(LinearModel):
    fit_intercept: bool

    def _check_rows(self, X: DataLike, reset: bool) -> Features:
        """The solvers' own passes find any NaN or infinity, and read any layout."""
        return check_features(self, X, reset=reset, finite=False, any_layout=True)

    def _threads(self) -> int:
        return thread_count(getattr(self, "n_jobs", None))

    def _problem(self, X: Features, y: Doubles, sample_weight: DataLike) -> Problem:
        weights = check_sample_weight(sample_weight, len(y))
        return Problem(X, y.reshape(len(y), -1), weights, bool(self.fit_intercept), self._threads())

    def _adopt(self, state: LeastSquaresState) -> None:
        """Take the number of features from a state, which has no names for them."""
        if not isinstance(state, LeastSquaresState):
            raise TypeError(f"state must be a LeastSquaresState, not {type(state).__name__}.")
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = state.n_features

    def _as_fitted(self, state: LeastSquaresState) -> LeastSquaresState:
        """The state about the point that the model passes through."""
        if self.fit_intercept and not state.centred:
            raise ValueError(
                "These rows were fitted with fit_intercept=False, which kept no means. Fit them "
                "again to add an intercept."
            )
        return state if self.fit_intercept else about_origin(state)

    def _keep(self, solution: Solution, flat: bool, dtype: Any) -> None:
        if not solution.converged:
            message = (
                f"{type(self).__name__} did not reach tol in {np.asarray(solution.n_iter).max()} "
                "iterations. Raise tol, or use Ridge with a larger alpha or max_iter."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        coef, intercept = solution.coef, solution.intercept
        if dtype == np.float32 and _fits_float32(coef) and _fits_float32(intercept):
            coef, intercept = coef.astype(dtype), intercept.astype(dtype)
        self.coef_ = np.ascontiguousarray(coef[0] if flat else coef)
        self.intercept_ = (intercept[0] if flat else intercept) if self.fit_intercept else 0.0


class UnpenalisedModel(LeastSquaresModel):
    """Keeps the state of its rows, so that it can take more."""

    state_: LeastSquaresState | None
    rank_: int | None

    @property
    def singular_(self) -> Doubles:
        """Computed when asked for, because it can take longer than the fit."""
        if getattr(self, "state_", None) is None:
            raise AttributeError("singular_ needs a fit to dense or narrow data.")
        with single_threaded_blas():
            state = self._fitted_state()
            values = (
                linalg.svdvals(state.factor[:, : state.n_features]) if len(state.factor) else []
            )
        return np.pad(values, (0, min(state.n_rows, state.n_features) - len(values)))

    def _options(self) -> Options:
        raise NotImplementedError

    def _fitted_state(self) -> LeastSquaresState:
        return self._as_fitted(self._kept_state())

    def _kept_state(self) -> LeastSquaresState:
        if self.state_ is None:
            raise ValueError(
                "This model has no record of its rows in state_, as happens when sparse features "
                "are too many to factorise."
            )
        return self.state_

    def _fit_rows(self, X: Features, y: Doubles, sample_weight: DataLike) -> None:
        with single_threaded_blas():
            solution, state = solve(self._problem(X, y, sample_weight), self._options())
        self.state_, self.rank_ = state and replace(state, flat_target=y.ndim == 1), solution.rank
        self._keep(solution, y.ndim == 1, X.dtype)

    def _add_rows(self, X: Features, y: Doubles, sample_weight: DataLike) -> None:
        earlier = self._kept_state() if hasattr(self, "state_") else None
        if earlier and np.shape(sample_weight) == (len(y),) and not np.any(sample_weight):
            require_finite(X)
            return
        problem = replace(self._problem(X, y, sample_weight), centred=True)
        with single_threaded_blas():
            state = replace(summarise(problem), flat_target=y.ndim == 1)
            self._fit_state(state if earlier is None else earlier.merge(state), X.dtype)

    def _fit_state(self, state: LeastSquaresState, dtype: Any = np.float64) -> None:
        with single_threaded_blas():
            solution = solve_state(self._as_fitted(state), self._options(), self._threads())
        self.state_, self.rank_ = state, solution.rank
        self._keep(solution, state.flat_target, dtype)


def _fits_float32(values: Array) -> bool:
    return bool(np.abs(values).max() < np.finfo(np.float32).max)
