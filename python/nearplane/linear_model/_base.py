"""Prediction from `coef_` and `intercept_`, for every linear model."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Rows, as_rows
from nearplane._base import Classifier, Estimator, Regressor
from nearplane._threads import thread_count
from nearplane._types import Array, DataLike, Doubles, Features, Floats, Indices
from nearplane._validation import as_dense, map_blocks, require_finite
from nearplane._validation.sparse import is_well_formed

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_MOST_SCIPY_PRODUCTS = 1 << 24

_Pass = Callable[[Rows, Doubles, Doubles, int], tuple[Array, bool]]


def linear_scores(estimator: Estimator, X: DataLike, coef: Any, intercept: Any) -> Doubles:
    """Validate `X` for `estimator` and return `X @ coef.T + intercept`, always as a matrix."""
    return _apply(get_backend().linear.scores, np.asarray, estimator, X, coef, intercept)


def best_classes(estimator: Estimator, X: DataLike, coef: Any, intercept: Any) -> Indices:
    """The first highest of each row of `linear_scores`, or whether its only score is positive."""
    return _apply(get_backend().linear.best_classes, _best_columns, estimator, X, coef, intercept)


def _best_columns(scores: Doubles) -> Indices:
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.int64)


def _apply(
    run: _Pass,
    from_scores: Callable[[Doubles], Array],
    estimator: Estimator,
    X: DataLike,
    coef: Any,
    intercept: Any,
) -> Array:
    if type(coef) is not np.ndarray:
        coef = as_dense(coef, "coef_")
    coef = np.array(coef, _FLOAT64, copy=None, order="C", ndmin=2)
    intercept = np.array(intercept, _FLOAT64, copy=None, order="C", ndmin=1)
    if len(intercept) != len(coef):
        intercept = np.full(len(coef), intercept)
    state = estimator.__dict__
    threads = thread_count(state.get("n_jobs"))
    if _has_plain_columns(X, state):
        if (rows := _as_they_are(X)) is not None:
            result, finite = run(rows, coef, intercept, threads)
            if finite:
                return result
        # Converting other sparse matrices takes several times as long as SciPy's product.
        elif _suits_scipy(X, coef) and np.isfinite(scores := X @ coef.T + intercept).all():
            return from_scores(scores)

    def compute(block: Features) -> Array:
        result, finite = run(as_rows(block), coef, intercept, threads)
        if not finite:
            require_finite(block)
        return result

    return map_blocks(estimator, X, compute, row_bytes=8 * len(coef), finite=False, any_layout=True)


def _has_plain_columns(X: Any, state: dict[str, Any]) -> bool:
    return (
        (type(X) is np.ndarray or sparse.issparse(X))
        and X.shape[1:] == (state.get("n_features_in_"),)
        and X.shape[0] > 0
        and "feature_names_in_" not in state
    )


def _as_they_are(X: Any) -> Rows | None:
    """Return rows that need no conversion, and so no blocks. Sparse ones need not be sorted."""
    if not (X.dtype is _FLOAT64 or X.dtype is _FLOAT32):
        return None
    if type(X) is np.ndarray:
        return X if X.flags.aligned else None
    usable = X.format == "csr" and X.indices.dtype == np.int32 and X.data.flags.aligned
    return as_rows(X) if usable and is_well_formed(X) else None


def _suits_scipy(X: Any, coef: Doubles) -> bool:
    """Its product does not see Ctrl-C, so it must be short, or shorter than a conversion."""
    if not sparse.issparse(X) or X.format not in ("csr", "csc", "coo"):
        return False
    is_short = (len(X.data) + X.shape[0]) * len(coef) <= _MOST_SCIPY_PRODUCTS
    return (
        (is_short or (X.format != "csr" and len(coef) <= 8))
        and X.dtype.kind in "fiu"
        and X.dtype.itemsize <= 8
        and coef.shape[1] == X.shape[1]
        and is_well_formed(X)
    )


def _scores_like_input(model: Any, X: DataLike) -> Floats:
    """Scores are summed in float64, and rounded if both the model and `X` are float32."""
    model._check_fitted()
    coef = model.coef_
    scores = linear_scores(model, X, coef, model.intercept_)
    if getattr(coef, "dtype", None) is _FLOAT64 or not _holds_float32(coef, X):
        return scores
    return scores.astype(_FLOAT32)


def _holds_float32(*inputs: DataLike) -> bool:
    return all(
        (value if sparse.issparse(value) else np.asarray(value)).dtype == _FLOAT32
        for value in inputs
    )


class LinearModel(Estimator):
    """An estimator that takes dense or sparse input, and whose `fit` sets these attributes."""

    coef_: Any
    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(Regressor, LinearModel):
    """`coef_` has the shape (n_features,) or (n_targets, n_features)."""

    def predict(self, X: DataLike) -> Floats:
        """Return `X @ coef_.T + intercept_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        scores = _scores_like_input(self, X)
        return scores.ravel() if self.coef_.ndim == 1 else scores


class LinearClassifier(Classifier, LinearModel):
    """`coef_` has one row for two classes, and otherwise a row for each class."""

    classes_: Array

    def decision_function(self, X: DataLike) -> Floats:
        """Return the scores `X @ coef_.T + intercept_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes there is one score, which is positive for `classes_[1]`.
        """
        scores = _scores_like_input(self, X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: DataLike) -> Array:
        """Return the class with the highest score; a tie goes to the first of `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._check_fitted()
        return self.classes_.take(best_classes(self, X, self.coef_, self.intercept_))

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which makes a model that is mostly zeros smaller."""
        self._check_fitted()
        self.coef_ = sparse.csr_matrix(as_dense(self.coef_, "coef_"))
        return self

    def densify(self) -> Self:
        """Store `coef_` as a dense array again, which predicts faster."""
        self._check_fitted()
        self.coef_ = as_dense(self.coef_, "coef_")
        return self
