"""What all estimators share."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, cast

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearplane._state import Persistent
from nearplane._validation.parameters import Rule


class Estimator(Persistent, BaseEstimator):
    """Base class. List scikit-learn's mixins before it, and mark `fit` with `@fit_method`."""

    # The values allowed for each constructor parameter.
    _rules: ClassVar[Mapping[str, Rule]] = {}

    def _check_parameters(self) -> None:
        for name, rule in self._rules.items():
            rule.check(getattr(self, name), name, type(self).__name__)

    def _check_fitted(self) -> None:
        # The first test spares a one-row prediction the cost of the second.
        if "n_features_in_" not in vars(self):
            check_is_fitted(self)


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
