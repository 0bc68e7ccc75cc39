"""Ordinary least squares."""

from typing import ClassVar, Self

from sklearn.base import MultiOutputMixin

from nearplane._base import fit_method
from nearplane._threads import single_threaded_blas
from nearplane._types import DataLike
from nearplane._validation import check_targets
from nearplane._validation import parameters as rules
from nearplane.linear_model._base import LinearRegressor
from nearplane.linear_model._least_squares.base import UnpenalisedModel
from nearplane.linear_model._least_squares.inference import summarize_fit
from nearplane.linear_model._least_squares.solve import Options
from nearplane.linear_model._least_squares.state import LeastSquaresState
from nearplane.linear_model._summary import Summary

DEFAULT_TOL = 1e-6


class LinearRegression(MultiOutputMixin, LinearRegressor, UnpenalisedModel):
    """Minimise the weighted sum of squared residuals.

    Columns may have any units and offsets. If they are collinear, or outnumber the rows, the
    coefficients are the solution of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Has no effect: `X` is never changed.
    tol : float, default=1e-6
        The backward error to stop at, for sparse input with too many features to factorise.
        Otherwise the default, or less, solves to full precision, and a larger value discards
        singular values below `tol` times the largest.
    n_jobs : int or None, default=None
        Threads; None means all. The model does not depend on it.
    positive : bool, default=False
        Whether to keep every coefficient at or above zero.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int or None
        The rank of the centred `X`; None with `positive` and after an iterative fit.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        Its singular values.
    state_ : LeastSquaresState or None
        The rows seen so far, for `partial_fit` and `summary`; None after an iterative fit.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.
    """

    _rules: ClassVar = {
        "fit_intercept": rules.BOOLEAN,
        "copy_X": rules.BOOLEAN,
        "tol": rules.real(0, ends="[)"),
        "n_jobs": rules.N_JOBS,
        "positive": rules.BOOLEAN,
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = DEFAULT_TOL,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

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
        self._fit_rows(X, check_targets(y, X.shape[0], multi_output=True), sample_weight)
        return self

    @fit_method
    def partial_fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Fit these rows together with all that came before. Parameters are as for `fit`."""
        X = self._check_rows(X, reset=not hasattr(self, "state_"))
        self._add_rows(X, check_targets(y, X.shape[0], multi_output=True), sample_weight)
        return self

    @fit_method
    def fit_state(self, state: LeastSquaresState) -> Self:
        """Fit a new model to the rows that `state` summarises."""
        self._adopt(state)
        self._fit_state(state)
        return self

    def summary(self, *, confidence: float = 0.95) -> Summary:
        """Return standard errors, t scores, p-values and confidence intervals.

        They assume independent errors, with variances inversely proportional to the weights.

        Parameters
        ----------
        confidence : float, default=0.95
            The coverage of the intervals.
        """
        self._check_fitted()
        if self.positive:
            raise ValueError("There are no standard errors for a fit with positive=True.")
        with single_threaded_blas():
            return summarize_fit(self, self._fitted_state(), confidence)

    def _options(self) -> Options:
        cutoff = self.tol if self.tol > DEFAULT_TOL else 0.0
        return Options(positive=bool(self.positive), cutoff=cutoff, tol=self.tol)
