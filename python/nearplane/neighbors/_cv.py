"""Choosing k by cross-validation. One search for the largest k serves all the smaller ones."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from nearplane._tuning import (
    Predictions,
    Search,
    SearchClassifier,
    SearchEstimator,
    SearchRegressor,
    grid_of,
)
from nearplane._types import Indices
from nearplane._validation.parameters import NONE, Rule, integer, one_of
from nearplane.neighbors._choice import ALGORITHMS
from nearplane.neighbors._classifier import KNeighborsClassifier
from nearplane.neighbors._regressor import KNeighborsRegressor
from nearplane.neighbors._voting import Neighborhood

_DEFAULT_GRID = (1, 2, 3, 5, 7, 9, 11, 15, 21, 31, 45, 63)


class NeighborsSearch(SearchEstimator):
    _rules: ClassVar[Mapping[str, Rule]] = {
        **SearchEstimator._rules,
        "n_neighbors": grid_of(integer(1)) | NONE,
        # One search serves every k only if it is exact.
        "algorithm": one_of(*ALGORITHMS),
    }
    _plain_class: ClassVar[Any]

    def __init__(
        self,
        n_neighbors: Sequence[int] | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        progress: bool | None = None,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.progress = progress
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _plain_estimator(self) -> Any:
        shared = set(self.get_params(deep=False)) - {"n_neighbors", *SearchEstimator._rules}
        return self._plain_class(**{name: getattr(self, name) for name in shared})

    def _grid(self, X: Any) -> Mapping[str, Sequence[Any]]:
        if self.n_neighbors is not None:
            return {"n_neighbors": self.n_neighbors}
        return {"n_neighbors": [k for k in _DEFAULT_GRID if k == 1 or k < X.shape[0] // 2]}

    def _cross_predict(self, search: Search) -> Iterator[Predictions]:
        ks = np.array([candidate["n_neighbors"] for candidate in search.candidates])
        # A fold without any weight must be skipped, which one search for all folds cannot do.
        has_voters = search.sample_weight is None or np.count_nonzero(search.sample_weight) > 1
        if search.leave_one_out and has_voters:
            yield from self._leave_one_out(search, ks)
            return
        for fold, (train, test) in enumerate(search.folds):
            candidates = np.flatnonzero(ks <= len(train))
            weights = None if search.sample_weight is None else search.sample_weight[train]
            if not len(candidates) or (weights is not None and not weights.any()):
                continue
            X_train, X_test = search.X[train], search.X[test]
            if self.metric == "precomputed":
                X_train, X_test = X_train[:, train], X_test[:, train]
            model = self._plain_estimator().set_params(n_neighbors=ks[candidates].max())
            model.fit(X_train, search.y[train], weights)
            blocks = list(model._neighborhoods(model._check_queries(X_test), 0))
            yield self._predictions(search, model, blocks, fold, candidates, ks[candidates])

    def _leave_one_out(self, search: Search, ks: Indices) -> Iterator[Predictions]:
        candidates = np.flatnonzero(ks < len(search.y))
        if not len(candidates):
            return
        model = self._plain_estimator().set_params(n_neighbors=ks[candidates].max())
        model.fit(search.X, search.y, search.sample_weight)
        row_bytes = len(candidates) * max(search.targets[:1].nbytes, 8)
        for near in model._neighborhoods(model._check_queries(None), row_bytes):
            rows = near.block.rows
            yield self._predictions(search, model, [near], rows, candidates, ks[candidates])

    def _predictions(
        self,
        search: Search,
        model: Any,
        blocks: list[Neighborhood],
        fold: int | slice,
        candidates: Indices,
        ks: Indices,
    ) -> Predictions:
        def tally(count: Any, k: int) -> Any:
            return np.concatenate([count(near._replace(k=int(k)))[0] for near in blocks])

        if search.classes is None:
            return Predictions(fold, candidates, np.stack([tally(model._means, k) for k in ks]))
        codes = search.classes.searchsorted(model.classes_)
        predicted = np.stack([codes[tally(model._winning_codes, k)] for k in ks])
        return Predictions(fold, candidates, predicted, lambda i: tally(model._shares, ks[i]))


class KNeighborsClassifierCV(NeighborsSearch, SearchClassifier):
    """A `KNeighborsClassifier` whose `n_neighbors` is chosen by cross-validation.

    The scores are those of `GridSearchCV`, but each fold is searched only once. With
    `cv=LeaveOneOut()`, one search serves all the folds too.

    Parameters
    ----------
    n_neighbors : sequence of int, default=None
        The values to try. None means a dozen from 1 to 63, below half the number of rows.
    cv : int, splitter or iterable of splits, default=5
        A number means that many stratified folds.
    scoring : str, callable, list or dict, default=None
        As for `GridSearchCV`. None means accuracy.
    refit : bool, str or callable, default=True
        As for `GridSearchCV`.
    progress : bool, default=None
        Whether to show a progress bar. None means only on a terminal.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `KNeighborsClassifier`.

    Attributes
    ----------
    best_estimator_ : KNeighborsClassifier
        Fitted to all rows. `predict` and `predict_proba` use it.
    best_params_, best_score_, best_index_, cv_results_, n_splits_, classes_
        As for `GridSearchCV`.
    """

    _plain_class = KNeighborsClassifier


class KNeighborsRegressorCV(NeighborsSearch, SearchRegressor):
    """A `KNeighborsRegressor` whose `n_neighbors` is chosen by cross-validation.

    The scores are those of `GridSearchCV`, but each fold is searched only once. With
    `cv=LeaveOneOut()`, one search serves all the folds too.

    Parameters
    ----------
    n_neighbors, cv, scoring, refit, progress
        As for `KNeighborsClassifierCV`, but folds are not stratified and the default score is R^2.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `KNeighborsRegressor`.

    Attributes
    ----------
    best_estimator_ : KNeighborsRegressor
        Fitted to all rows. `predict` uses it.
    best_params_, best_score_, best_index_, cv_results_, n_splits_
        As for `GridSearchCV`.
    """

    _plain_class = KNeighborsRegressor
