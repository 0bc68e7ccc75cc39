"""From predictions to a table of scores."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from nearplane._metrics import Metric, area_under_roc, vectorised_metrics
from nearplane._tuning.search import Predictions, Search
from nearplane._tuning.stand_in import FoldData, StandIn
from nearplane._types import Array, DataLike, Doubles

SINGLE_SCORE = "score"


def named_scorings(scoring: Any) -> Mapping[str, Any]:
    """The `scoring` parameter as names in `cv_results_`, each with None, a string or a callable."""
    if isinstance(scoring, dict):
        return scoring
    if isinstance(scoring, list | tuple):
        return {name: name for name in scoring}
    return {SINGLE_SCORE: scoring}


class ScoreTable:
    """Each score of each candidate on each fold; NaN until its predictions are added."""

    def __init__(self, estimator: Any, scoring: Any, X: DataLike, search: Search) -> None:
        self._estimator = estimator
        self._X = X
        self._search = search
        self._fold_data: dict[int, FoldData] = {}
        shape = (len(search.candidates), len(search.folds))
        self.scores: dict[str, Doubles] = defaultdict(lambda: np.full(shape, np.nan))
        # Why some scores are missing, and which scorers could not take the sample weights.
        self.errors: list[ValueError] = []
        self.unweighted: set[str] = set()

        metrics = vectorised_metrics(search.targets, search.classes)
        default = "accuracy" if is_classifier(estimator) else "r2"
        self._scorers: dict[str, tuple[Callable[..., Any], Metric | None]] = {}
        for name, chosen in named_scorings(scoring).items():
            metric = None if callable(chosen) else metrics.get(chosen or default)
            scorer = check_scoring(estimator, chosen)
            if chosen == "roc_auc" and search.classes is not None and len(search.classes) == 2:
                scorer = partial(_roc_auc, search.classes[1])
            self._scorers[name] = scorer, metric

    def add(self, batch: Predictions) -> int:
        """Score a batch, and return how many pairs of a fold and a candidate it held."""
        span = batch.fold if isinstance(batch.fold, slice) else slice(batch.fold, batch.fold + 1)
        folds = range(len(self._search.folds))[span]
        one_by_one = {}
        for name, (scorer, metric) in self._scorers.items():
            if metric and batch.predicted is not None:
                scores = self._vectorised(metric, batch.fold, batch.predicted)
                self.scores[name][np.asarray(batch.candidates), span] = scores
            else:
                one_by_one[name] = scorer
        if one_by_one:
            self._call_scorers(one_by_one, batch, folds)
        return len(folds) * len(batch.candidates)

    def _vectorised(self, metric: Metric, fold: int | slice, predicted: Array) -> Doubles:
        search = self._search
        rows = np.s_[fold, None] if isinstance(fold, slice) else search.folds[fold].test[None]
        truth = search.targets.reshape(len(search.targets), -1)[rows]
        weights = None if search.sample_weight is None else search.sample_weight[:, None][rows]
        return metric(truth, predicted.reshape(len(predicted), *truth.shape), weights)

    def _call_scorers(self, scorers: dict[str, Any], batch: Predictions, folds: range) -> None:
        for position, candidate in enumerate(batch.candidates):
            responses = _Responses(batch, position, self._search.classes)
            for offset, fold in enumerate(folds):
                data = self._data_of(fold)
                rows = slice(offset, offset + 1) if len(folds) > 1 else slice(None)
                model = StandIn(data, self._search.candidates[candidate], responses.of(rows, data))
                for name, scorer in scorers.items():
                    for key, score in self._call(name, scorer, model, data).items():
                        self.scores[key][candidate, fold] = score
                # Many scores are undefined on one row, which need not be found out for each row.
                if all(np.isnan(table[candidate, fold]) for table in self.scores.values()):
                    break

    def _data_of(self, fold: int) -> FoldData:
        if fold not in self._fold_data:
            self._fold_data = {fold: FoldData(self._estimator, self._X, self._search, fold)}
        return self._fold_data[fold]

    def _call(self, name: str, scorer: Any, model: StandIn, data: FoldData) -> dict[str, float]:
        weights = {} if name in self.unweighted else data.test_weights
        try:
            score = scorer(model, data.X_test, data.y_test, **weights)
        except TypeError as error:
            # A scorer's signature does not tell whether the metric inside it takes weights.
            if not weights or "sample_weight" not in str(error):
                raise
            self.unweighted.add(name)
            return self._call(name, scorer, model, data)
        except ValueError as error:
            self.errors = self.errors or [error]
            return {} if name == SINGLE_SCORE else {name: np.nan}
        return score if isinstance(score, dict) else {name: float(score)}


def _roc_auc(
    positive: Any, model: StandIn, X: DataLike, y: Array, sample_weight: Doubles | None = None
) -> float:
    if len(model.classes_) < 2:
        return np.nan
    margins = hasattr(model, "decision_function")
    scores = model.decision_function(X) if margins else model.predict_proba(X)[:, 1]
    return area_under_roc(y == positive, scores, sample_weight)


class _Responses:
    """One candidate's share of a batch, each part computed at most once."""

    def __init__(self, batch: Predictions, position: int, classes: Array | None) -> None:
        self._batch = batch
        self._position = position
        self._classes = classes
        self._computed: dict[str, Array] = {}

    def of(self, rows: slice, data: FoldData) -> dict[str, Callable[[], Array]]:
        batch = self._batch
        responses: dict[str, Callable[[], Array]] = {}
        if (predicted := batch.predicted) is not None:
            responses["predict"] = lambda: self._labels(predicted[self._position][rows])
        if batch.decision_function:
            responses["decision_function"] = lambda: self._get("decision_function")[rows].copy()
        if batch.predict_proba:
            responses["predict_proba"] = lambda: self._probabilities(rows, data)
        return responses

    def _labels(self, predicted: Array) -> Array:
        return predicted.copy() if self._classes is None else self._classes[predicted]

    def _probabilities(self, rows: slice, data: FoldData) -> Array:
        table = self._get("predict_proba")[rows]
        return (
            table[:, data.class_codes] if table.shape[1] > len(data.class_codes) else table.copy()
        )

    def _get(self, method: str) -> Array:
        if method not in self._computed:
            self._computed[method] = getattr(self._batch, method)(self._position)
        return self._computed[method]
