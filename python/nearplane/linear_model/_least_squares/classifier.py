"""Classification by regression on class codes."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from nearplane._base import fit_method
from nearplane._types import Codes, DataLike, Doubles
from nearplane._validation import encode_labels
from nearplane._validation import parameters as rules
from nearplane.linear_model._base import LinearClassifier
from nearplane.linear_model._classes import (
    distinct_classes,
    encode_known_labels,
    require_two_classes,
)
from nearplane.linear_model._least_squares.base import UnpenalisedModel
from nearplane.linear_model._least_squares.problem import Solution
from nearplane.linear_model._least_squares.solve import Options
from nearplane.linear_model._least_squares.state import LeastSquaresState

# Errors of this size move no decision that the data do not leave to chance.
_ACCURACY = 1e-7


class LeastSquaresClassifier(LinearClassifier, UnpenalisedModel):
    """Regress class codes on the features, and predict the class with the highest fitted value.

    Two classes are coded 0 and 1, and the threshold is 0.5. More get a 0/1 column each. Rows far
    from the boundary move it even when they are classified correctly.

    Parameters
    ----------
    fit_intercept : bool, default=True
    tol : float, default=1e-6
        The backward error to stop at, for sparse input with too many features to factorise.
    n_jobs : int or None, default=None
        Threads; None means all. The model does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
        With two classes the threshold is taken off it, so that the boundary is at a score of zero
        and `decision_function(X) + 0.5` is the fitted value.
    rank_, singular_, state_
        As for `LinearRegression`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.
    """

    _rules: ClassVar = {
        "fit_intercept": rules.BOOLEAN,
        "tol": rules.real(0, ends="[)"),
        "n_jobs": rules.N_JOBS,
    }

    def __init__(
        self, *, fit_intercept: bool = True, tol: float = 1e-6, n_jobs: int | None = None
    ) -> None:
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Fit a new model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,) or None, default=None
        """
        X = self._check_rows(X, reset=True)
        self.classes_, labels = encode_labels(y, X.shape[0])
        require_two_classes(self.classes_)
        self._fit_rows(X, self._codes(labels), sample_weight)
        return self

    @fit_method
    def partial_fit(
        self, X: DataLike, y: DataLike, classes: DataLike = None, sample_weight: DataLike = None
    ) -> Self:
        """Fit these rows together with all that came before.

        The first call needs `classes`, every label that may ever appear. The other parameters are
        as for `fit`.
        """
        X = self._check_rows(X, reset=not hasattr(self, "state_"))
        self.classes_, labels = encode_known_labels(self, y, X.shape[0], classes)
        self._add_rows(X, self._codes(labels), sample_weight)
        return self

    @fit_method
    def fit_state(self, state: LeastSquaresState, classes: DataLike) -> Self:
        """Fit a new model to the rows that `state` summarises.

        Parameters
        ----------
        state : LeastSquaresState
            Its targets are a 0/1 column for each class. Two classes need only the second.
        classes : array-like of shape (n_classes,)
            The labels, in the order of those columns.
        """
        self._adopt(state)
        self.classes_, n_targets = distinct_classes(classes), len(state.residual_norms)
        order = np.argsort(encode_labels(classes, len(classes))[1])
        binary = len(self.classes_) == 2
        if n_targets == len(order) == len(self.classes_):
            chosen = np.eye(n_targets)[:, order[1:] if binary else order]
            state = state.mapped(np.eye(state.n_features), chosen)
        elif not (binary and n_targets == 1 and order.tolist() == [0, 1]):
            raise ValueError(
                f"The state has {n_targets} targets. It needs one for each of {len(order)} "
                "distinct classes, or one for the second of two sorted classes."
            )
        self._fit_state(replace(state, flat_target=False))
        return self

    def _codes(self, labels: Codes) -> Doubles:
        if len(self.classes_) == 2:
            return labels.astype(np.float64)[:, None]
        return np.eye(len(self.classes_)).take(labels, axis=0)

    def _options(self) -> Options:
        return Options(tol=self.tol, accuracy=_ACCURACY)

    def _keep(self, solution: Solution, flat: bool, dtype: Any) -> None:
        super()._keep(solution, flat, dtype)
        threshold = 0.5 if len(self.classes_) == 2 else 0
        self.intercept_ = (solution.intercept - threshold).astype(self.coef_.dtype)
