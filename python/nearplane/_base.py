"""What all estimators share."""

import functools
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.metrics import accuracy_score, r2_score

from nearplane._metrics import r_squared
from nearplane._state import Persistent
from nearplane._types import DataLike
from nearplane._validation.parameters import Rule
from nearplane._validation.sparse import require_well_formed


class Estimator(Persistent, BaseEstimator):
    """Base class. List any mixins before it, and mark `fit` with `@fit_method`."""

    # The values allowed for each constructor parameter.
    _rules: ClassVar[Mapping[str, Rule]] = {}

    def _check_parameters(self) -> None:
        for name, rule in self._rules.items():
            rule.check(getattr(self, name), name, type(self).__name__)

    def _check_fitted(self) -> None:
        # The first test spares a one-row prediction the cost of the second.
        if "n_features_in_" not in vars(self):
            check_is_fitted(self)


class Classifier(ClassifierMixin):
    """scikit-learn's checks take many times as long as a prediction, so plain cases skip them."""

    def score(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> float:
        """Return the share of the rows whose class is predicted correctly."""
        predicted, truth = self.predict(X), np.asarray(y)
        if sample_weight is None and predicted.ndim == 1 and truth.shape == predicted.shape:
            with suppress(TypeError):  # A missing label may refuse to be compared.
                missed = truth[predicted != truth].tolist()
                if set(missed) <= set(self.classes_.tolist()):
                    return (len(truth) - len(missed)) / len(truth)
        require_well_formed(y, "y")
        return accuracy_score(y, predicted, sample_weight=sample_weight)


class Regressor(RegressorMixin):
    """As for `Classifier`."""

    def score(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> float:
        """Return R^2: one minus the squared error over the variance, averaged over outputs."""
        predicted, truth = self.predict(X), np.asarray(y)
        is_plain = truth.shape == predicted.shape and truth.dtype.kind in "fiu" and len(truth) > 1
        if sample_weight is None and is_plain:
            truth = truth.astype(np.float64, copy=False).reshape(1, len(truth), -1)
            with np.errstate(all="ignore"):
                score = r_squared(truth[0], truth, predicted.reshape(truth.shape), None).item()
            if math.isfinite(score):
                return score
        require_well_formed(y, "y")
        return r2_score(y, predicted, sample_weight=sample_weight)


def fit_method[Method: Callable[..., Any]](method: Method) -> Method:
    """Check the parameters first, and undo the call if it fails or is interrupted.

    The method must therefore replace fitted arrays, not write into them. It adds one frame, so
    a warning raised in the method needs `stacklevel=3`.
    """

    @functools.wraps(method)
    def wrapper(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        self._check_parameters()
        before = dict(vars(self))
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, wrapper)
