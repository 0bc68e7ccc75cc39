"""Everything in a cross-validated search but the predictions themselves."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from nearplane._base import Estimator, fit_method
from nearplane._progress import PROGRESS, progress_bar
from nearplane._tuning.results import best_index, tabulate
from nearplane._tuning.scoring import SINGLE_SCORE, ScoreTable, named_scorings
from nearplane._tuning.search import Predictions, Search, make_folds
from nearplane._types import Array, DataLike
from nearplane._validation import (
    check_features,
    check_sample_weight,
    check_targets,
    encode_labels,
    flat_targets,
    target_array,
)
from nearplane._validation.parameters import BOOLEAN, CALLABLE, NONE, Rule, instance_of, integer
from nearplane._validation.sparse import require_well_formed

_STRING = instance_of(str, "a str")
_SPLITS = Rule(
    lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or hasattr(cv, "__iter__")),
    "a splitter or an iterable of (train, test) rows",
)
_SEVERAL_SCORES = Rule(
    lambda scoring: (
        isinstance(scoring, list | tuple | dict)
        and len(scoring) > 0
        and all(isinstance(name, str) for name in scoring)
    ),
    "a list of scorers' names or a dict from names to scorers",
)
_CHOICE = ("best_index_", "best_score_", "best_params_", "best_estimator_")


def grid_of(rule: Rule) -> Rule:
    """The rule for a list of values to try, each of which obeys `rule`."""

    def accepts(values: Any) -> bool:
        flat = isinstance(values, list | tuple | range) or (
            isinstance(values, np.ndarray) and values.ndim == 1
        )
        return flat and len(values) > 0 and all(map(rule.accepts, values))

    return Rule(accepts, f"a non-empty sequence, each item {rule.description}")


def _refitted_has(method: str) -> Callable[[SearchEstimator], bool]:
    def check(search: SearchEstimator) -> bool:
        if not search.refit:
            raise AttributeError(f"{method} needs refit=True; or fit a model with best_params_.")
        return hasattr(search._delegate(), method)

    return check


class SearchEstimator(Estimator):
    """Base class. A subclass has the parameters in `_rules` and fills in three methods."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        "cv": integer(2) | _SPLITS | NONE,
        "scoring": _STRING | CALLABLE | _SEVERAL_SCORES | NONE,
        "refit": BOOLEAN | _STRING | CALLABLE,
        "progress": PROGRESS,
    }
    cv: Any
    scoring: Any
    refit: Any
    progress: bool | None

    def _plain_estimator(self) -> Any:
        """A new, unfitted estimator with the parameters that all candidates have in common."""
        raise NotImplementedError

    def _grid(self, X: Any) -> Mapping[str, Sequence[Any]]:
        """The values to try for each parameter of the plain estimator, given the validated X."""
        raise NotImplementedError

    def _cross_predict(self, search: Search) -> Iterator[Predictions]:
        """Yield each pair of a fold and a candidate once, in any order and grouping.

        A pair that is left out, because it cannot be fitted, scores NaN.
        """
        raise NotImplementedError

    @fit_method
    def fit(
        self, X: DataLike, y: DataLike, sample_weight: DataLike = None, *, groups: DataLike = None
    ) -> Self:
        """Score every candidate by cross-validation, then fit the best one to all rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Labels or target values.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for both fitting and scoring.
        groups : array-like of shape (n_samples,), default=None
            Group labels, for a splitter such as `GroupKFold`.
        """
        plain = self._plain_estimator()
        plain._check_parameters()
        if _SEVERAL_SCORES.accepts(self.scoring):  # A callable's names are known only later.
            self._deciding_score(list(self.scoring))
        search = self._prepare(plain, X, y, sample_weight, groups)
        table = ScoreTable(plain, self.scoring, X, search)
        # Predictions are shared for one column of labels, not for several.
        shared = search.classes is not None or not is_classifier(plain)
        total = len(search.folds) * len(search.candidates)
        with progress_bar(self.progress, total, type(self).__name__, "fit") as advance:
            for batch in self._cross_predict(search) if shared else search.unshared():
                advance(table.add(batch))
        self._choose(search, table)
        if self.refit:
            weights = {} if sample_weight is None else {"sample_weight": search.sample_weight}
            self.best_estimator_ = plain.set_params(**self.best_params_).fit(X, search.y, **weights)
        return self

    @available_if(_refitted_has("predict"))
    def predict(self, X: DataLike) -> Array:
        """Predict with `best_estimator_`."""
        return self._best().predict(X)

    def score(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> float:
        """Score `best_estimator_` by the measure that `refit` names, or else by the first."""
        require_well_formed(y, "y")
        chosen = self._named_by_refit(named_scorings(self.scoring))
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        score = check_scoring(self._best(), chosen)(self._best(), X, y, **weights)
        return float(self._named_by_refit(score) if isinstance(score, dict) else score)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._plain_estimator())

    def _named_by_refit(self, named: Mapping[str, Any]) -> Any:
        return named[self.refit] if self.refit in list(named) else next(iter(named.values()))

    def _best(self) -> Any:
        self._check_fitted()
        if "best_estimator_" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} was fitted with refit=False.")
        return self.best_estimator_

    def _delegate(self) -> Any:
        return self.best_estimator_ if "best_estimator_" in vars(self) else self._plain_estimator()

    def _prepare(
        self, plain: Any, X: DataLike, y: DataLike, sample_weight: DataLike, groups: DataLike
    ) -> Search:
        tags = get_tags(plain)
        features = check_features(self, X, reset=True, finite=not tags.input_tags.allow_nan)
        n_rows = features.shape[0]
        if tags.input_tags.pairwise and features.shape[1] != n_rows:
            raise ValueError(f"A precomputed X must be a square matrix, got {features.shape}.")
        labels = target_array(y, n_rows)
        if not tags.target_tags.multi_output or (is_classifier(plain) and labels.size == n_rows):
            labels = flat_targets(labels, n_rows)
        classes, targets = None, labels
        if not is_classifier(plain):
            labels = targets = check_targets(labels, n_rows, multi_output=True)
        elif labels.ndim == 1:
            classes, targets = encode_labels(labels, n_rows)
            labels = classes[targets]
        weights = check_sample_weight(sample_weight, n_rows)
        splittable = X if hasattr(X, "columns") else features
        folds = make_folds(self.cv, splittable, labels, groups, classifier=is_classifier(plain))
        grid = {
            name: [value.item() if isinstance(value, np.generic) else value for value in values]
            for name, values in self._grid(features).items()
        }
        return Search(features, labels, targets, classes, weights, folds, list(ParameterGrid(grid)))

    def _choose(self, search: Search, table: ScoreTable) -> None:
        for name in _CHOICE:
            self.__dict__.pop(name, None)
        _report_gaps(search, table)
        self.n_splits_ = len(search.folds)
        self.cv_results_ = tabulate(search.candidates, table.scores)
        if not (name := self._deciding_score(list(table.scores))):
            return
        self.best_index_ = best_index(self.cv_results_, self.refit, name)
        self.best_params_ = search.candidates[self.best_index_]
        if not callable(self.refit):
            self.best_score_ = float(self.cv_results_[f"mean_test_{name}"][self.best_index_])

    def _deciding_score(self, names: list[str]) -> Any:
        """The name of the score that picks the best candidate; among several, `refit` itself."""
        if names == [SINGLE_SCORE]:
            return SINGLE_SCORE
        if self.refit and not callable(self.refit) and self.refit not in names:
            raise ValueError(
                f"With several scores, refit must be one of {names}, a callable or False. "
                f"Got {self.refit!r}."
            )
        return self.refit


class SearchRegressor(RegressorMixin, SearchEstimator):
    """A search over a regressor."""

    # scikit-learn wants its mixin first, where it would hide these two.
    score = SearchEstimator.score
    __sklearn_tags__ = SearchEstimator.__sklearn_tags__


class SearchClassifier(ClassifierMixin, SearchEstimator):
    """A search over a classifier."""

    score = SearchEstimator.score
    __sklearn_tags__ = SearchEstimator.__sklearn_tags__

    @property
    def classes_(self) -> Array:
        return self._best().classes_

    @available_if(_refitted_has("predict_proba"))
    def predict_proba(self, X: DataLike) -> Array:
        """Class probabilities from `best_estimator_`."""
        return self._best().predict_proba(X)

    @available_if(_refitted_has("predict_log_proba"))
    def predict_log_proba(self, X: DataLike) -> Array:
        """Logarithms of the class probabilities from `best_estimator_`."""
        return self._best().predict_log_proba(X)

    @available_if(_refitted_has("decision_function"))
    def decision_function(self, X: DataLike) -> Array:
        """Decision values from `best_estimator_`."""
        return self._best().decision_function(X)


def _report_gaps(search: Search, table: ScoreTable) -> None:
    """Warn of candidates without a score, and refuse to choose if none has one."""
    cause = table.errors[0] if table.errors else None
    reason = cause or (
        f"with n_samples={len(search.y)}, a fold is too small for the candidate, lacks a class or "
        "has no weight. Use other folds or other candidates."
    )
    gaps = {name: np.isnan(scores).any(axis=1) for name, scores in table.scores.items()}
    if not gaps or any(missing.all() for missing in gaps.values()):
        raise ValueError(f"No candidate has a score on every fold: {reason}") from cause
    if len(failed := np.flatnonzero(np.any(list(gaps.values()), axis=0))):
        message = (
            f"{len(failed)} of {len(search.candidates)} candidates, such as "
            f"{search.candidates[failed[0]]}, score NaN and rank last: {reason}"
        )
        warnings.warn(message, FitFailedWarning, stacklevel=5)
    for name in sorted(table.unweighted):
        message = f"The scorer {name!r} does not support sample_weight, so its rows count equally."
        warnings.warn(message, UserWarning, stacklevel=5)
