"""The model that a scorer is handed in place of one fitted to the fold."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils import Tags, _safe_indexing, get_tags

from nearplane._tuning.search import Search
from nearplane._types import Array, DataLike, Indices


class FoldData:
    """One fold of the data, in the form that the user gave it."""

    def __init__(self, estimator: Any, X: DataLike, search: Search, fold: int) -> None:
        self.estimator = estimator
        self.tags = get_tags(estimator)
        self._X = X
        self._search = search
        self._train, test = search.folds[fold]
        self.X_test = self._features(test)
        self.y_test = search.y[test]
        self.test_weights = self._weights(test)

    @cached_property
    def class_codes(self) -> Indices:
        """The classes that occur in the training rows."""
        return np.flatnonzero(np.bincount(self._search.targets[self._train]))

    @cached_property
    def classes(self) -> Array | None:
        return None if self._search.classes is None else self._search.classes[self.class_codes]

    def fit(self, parameters: dict[str, Any]) -> Any:
        model = clone(self.estimator).set_params(**parameters)
        train = self._train
        return model.fit(self._features(train), self._search.y[train], **self._weights(train))

    def _features(self, rows: Indices) -> DataLike:
        if self.tags.input_tags.pairwise:
            return self._search.X[rows][:, self._train]
        return (
            _safe_indexing(self._X, rows) if hasattr(self._X, "columns") else self._search.X[rows]
        )

    def _weights(self, rows: Indices) -> dict[str, Array]:
        weights = self._search.sample_weight
        return {} if weights is None else {"sample_weight": weights[rows]}


class StandIn:
    """Answers for the fold's test rows from shared work, and for all else from a real fit."""

    def __init__(
        self,
        fold: FoldData,
        parameters: dict[str, Any],
        responses: Mapping[str, Callable[[], Array]],
    ) -> None:
        self._fold = fold
        self._parameters = parameters
        self._responses = responses

    def __sklearn_tags__(self) -> Tags:
        return self._fold.tags

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        estimator = self._fold.estimator
        if name == "classes_" and self._fold.classes is not None:
            return self._fold.classes
        if name == "score":
            mixin = ClassifierMixin if is_classifier(estimator) else RegressorMixin
            return partial(mixin.score, self)
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self._model, name)
        # Scorers probe for methods, which must not cost a fit.
        if not callable(getattr(estimator, name)):
            return self._parameters.get(name, getattr(estimator, name))

        def method(*args: Any, **kwargs: Any) -> Any:
            if name in self._responses and len(args) == 1 and args[0] is self._fold.X_test:
                return self._responses[name]()
            return getattr(self._model, name)(*args, **kwargs)

        method.__name__ = name  # Scorers tell the kinds of response apart by this.
        return method

    @cached_property
    def _model(self) -> Any:
        return self._fold.fit(self._parameters)
