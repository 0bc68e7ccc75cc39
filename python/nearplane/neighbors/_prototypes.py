"""Small models that keep one mean for each neighbourhood, and drop the training rows."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from nearplane._base import Classifier, Estimator, Regressor, fit_method
from nearplane._threads import thread_count
from nearplane._types import Array, DataLike, Doubles, Floats, Indices
from nearplane._validation import (
    check_features,
    check_sample_weight,
    check_targets,
    encode_labels,
    map_blocks,
)
from nearplane._validation.parameters import N_JOBS, RANDOM_STATE, Rule, integer, one_of
from nearplane.neighbors._approximate import class_odds
from nearplane.neighbors._approximate.cells import Cells, Points, nearest_in
from nearplane.neighbors._approximate.partitioners import PARTITIONERS, new_generator
from nearplane.neighbors._choice import IndexOptions, build_index
from nearplane.neighbors._index import Metric
from nearplane.neighbors._voting import own_weights

# Rows on which the one parameter of the probabilities is fitted, at most.
CALIBRATION_ROWS = 1000
# One mean of a few scattered rows may lie where none of them does. So a rare class has smaller
# groups, down to pairs, until it has this share of the average class's prototypes.
RARE_SHARE = 0.2
LEAF_SIZE = 30


class NearestPrototype(Estimator):
    _rules: ClassVar[Mapping[str, Rule]] = {
        "group_size": integer(1),
        "partitioner": one_of(*PARTITIONERS),
        "metric": one_of("euclidean", "cosine"),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        group_size: int = 10,
        *,
        partitioner: str = "kmeans",
        metric: str = "euclidean",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.group_size = group_size
        self.partitioner = partitioner
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def prototypes_(self) -> Floats:
        self._check_fitted()
        return self._index.training_rows()

    def _check_points(self, X: DataLike) -> Points:
        X = _dense(check_features(self, X, reset=True))
        return Points.of(X, Metric(self.metric), thread_count(self.n_jobs))

    def _group_count(self, n_rows: int) -> int:
        return math.ceil(n_rows / self.group_size)

    def _group(
        self, points: Points, n_groups: int, rng: np.random.Generator, is_late: Array | None = None
    ) -> Cells:
        """Late rows take no part in forming the groups, and then join the nearest."""
        n_rows, partition = len(points.rows), PARTITIONERS[self.partitioner]
        if n_groups == n_rows:
            return Cells.from_labels(np.arange(n_rows))
        if is_late is None or not 0 < is_late.sum() <= n_rows - n_groups:
            return Cells.from_labels(partition(points, n_groups, rng))
        early = points.take(np.flatnonzero(~is_late))
        groups = Cells.from_labels(partition(early, n_groups, rng))
        labels = np.empty(n_rows, np.int64)
        labels[~is_late] = groups.labels()
        labels[is_late] = points.take(np.flatnonzero(is_late)).assign(early.means(groups))
        return Cells.from_labels(labels)

    def _keep_means(self, points: Points, cells: Cells, weights: Doubles | None) -> None:
        options = IndexOptions("auto", LEAF_SIZE, 1, points.threads)
        self._index = build_index(points.means(cells, weights), points.metric, options)

    def _look_up(self, X: DataLike, answers: Array) -> Array:
        """The answer of each query's nearest prototype."""

        def compute(block: Floats) -> Array:
            _, nearest = nearest_in(self._index, _dense(block), 1, thread_count(self.n_jobs))
            return answers.take(nearest.ravel(), axis=0)

        return map_blocks(self, X, compute, row_bytes=16)


class NearestPrototypeClassifier(Classifier, NearestPrototype):
    """Predicts the class of the nearest mean of a group of training rows.

    Each class is grouped by itself, so every class keeps at least one prototype. Rare classes
    have smaller groups.

    Parameters
    ----------
    group_size : int, default=10
        The average number of rows that one prototype replaces. 1 gives the nearest-neighbour rule.
    partitioner : {"kmeans", "truncated_tree", "lsh"}, default="kmeans"
        What forms the groups: k-means, the leaves of a k-d tree, or random hyperplanes.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Under "cosine" a prototype is the mean of rows scaled to unit length.
    random_state : int, RandomState or None, default=None
        An int gives the same model on any number of threads.
    n_jobs : int, default=None
        The number of threads. None means all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    prototypes_ : ndarray of shape (n_prototypes, n_features_in_)
        The means, class by class.
    prototype_labels_ : ndarray of shape (n_prototypes,)
    sharpness_ : float
        A class's probability is proportional to `distance ** -sharpness_`, where `distance` is
        that to its nearest prototype. It is zero if that is not among the 16 nearest of all.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has string column names.

    Examples
    --------
    >>> model = NearestPrototypeClassifier(2).fit([[0], [1], [4], [5]], ["a", "a", "b", "b"])
    >>> model.prototypes_.tolist(), model.predict([[2]]).tolist()
    ([[0.5], [4.5]], ['a'])
    """

    @fit_method
    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Group the rows of each class and keep the groups' means.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Weighs the rows within a mean. Rows of weight zero are left out.
        """
        points = self._check_points(X)
        self.classes_, codes = encode_labels(y, len(points.rows))
        points, codes, weights = _weighed(points, codes, sample_weight)
        rng = new_generator(self.random_state)
        # A row that shaped its group lies too near the mean to stand for a new one.
        size = min(CALIBRATION_ROWS, len(codes) // 5 + 1)
        chosen = rng.choice(len(codes), size, replace=False)
        cells = self._group_each_class(points, codes, rng, np.isin(np.arange(len(codes)), chosen))
        self._prototype_codes = codes[cells.order[cells.offsets[:-1]]]
        self._keep_means(points, cells, weights)

        distances, found = self._near_prototypes(points.rows[chosen])
        shares = cells.shares(weights)[chosen, None] * (found == cells.labels()[chosen, None])
        distances = class_odds.without_own_share(distances, shares, self.metric)
        near_codes = self._prototype_codes[found]
        self.sharpness_ = class_odds.fit_sharpness(distances, near_codes, codes[chosen])
        return self

    @property
    def prototype_labels_(self) -> Array:
        self._check_fitted()
        return self.classes_.take(self._prototype_codes)

    def predict(self, X: DataLike) -> Array:
        """Return the class of each row's nearest prototype; a tie goes to the first class."""
        self._check_fitted()
        return self.classes_.take(self._look_up(X, self._prototype_codes))

    def predict_proba(self, X: DataLike) -> Doubles:
        """Return each class's probability, which is highest for the class that is predicted."""
        self._check_fitted()

        def compute(block: Floats) -> Doubles:
            distances, found = self._near_prototypes(_dense(block))
            codes = self._prototype_codes[found]
            return class_odds.probabilities(distances, codes, len(self.classes_), self.sharpness_)

        row_bytes = 8 * len(self.classes_) + 96 * class_odds.NEAR_PROTOTYPES
        return map_blocks(self, X, compute, row_bytes=row_bytes)

    def _group_each_class(
        self, points: Points, codes: Array, rng: np.random.Generator, is_late: Array
    ) -> Cells:
        by_class = Cells.from_labels(codes)
        labels, n_groups = np.empty_like(by_class.order), 0
        rare_count = int(RARE_SHARE * self._group_count(len(codes)) / len(by_class.sizes))
        for begin, end in pairwise(by_class.offsets):
            members = by_class.order[begin:end]
            count = max(self._group_count(len(members)), min(rare_count, (len(members) + 1) // 2))
            groups = self._group(points.take(members), count, rng, is_late[members])
            labels[members] = n_groups + groups.labels()
            n_groups += len(groups.sizes)
        return Cells.from_labels(labels)

    def _near_prototypes(self, X: Floats) -> tuple[Doubles, Indices]:
        k = min(class_odds.NEAR_PROTOTYPES, self._index.n_rows)
        return nearest_in(self._index, X, k, thread_count(self.n_jobs))


class NearestPrototypeRegressor(Regressor, MultiOutputMixin, NearestPrototype):
    """Predicts the mean target of the group of training rows whose mean is nearest.

    Parameters
    ----------
    group_size, partitioner, metric, random_state, n_jobs
        As for `NearestPrototypeClassifier`.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features_in_)
    prototype_targets_ : ndarray of shape (n_prototypes,) or (n_prototypes, n_outputs)
    n_features_in_, feature_names_in_
        As for `NearestPrototypeClassifier`.

    Examples
    --------
    >>> model = NearestPrototypeRegressor(2, partitioner="truncated_tree")
    >>> model.fit([[0], [1], [4], [5]], [1, 2, 7, 9]).predict([[2]])
    array([1.5])
    """

    @fit_method
    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Group the rows and keep each group's mean row and mean target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Weighs the rows within a mean. Rows of weight zero are left out.
        """
        points = self._check_points(X)
        targets = check_targets(y, len(points.rows), multi_output=True)
        points, targets, weights = _weighed(points, targets, sample_weight)
        n_groups = self._group_count(len(targets))
        cells = self._group(points, n_groups, new_generator(self.random_state))
        columns = Points(targets.reshape(len(targets), -1), points.metric, None, points.threads)
        self.prototype_targets_ = columns.means(cells, weights).reshape(-1, *targets.shape[1:])
        self._keep_means(points, cells, weights)
        return self

    def predict(self, X: DataLike) -> Doubles:
        """Return the mean target of each row's nearest prototype."""
        self._check_fitted()
        return self._look_up(X, self.prototype_targets_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn's bar is set on 200 rows of 10 features, which leave only 20 means.
        tags.regressor_tags.poor_score = True
        return tags


def _dense(X: Any) -> Floats:
    if not isinstance(X, np.ndarray):
        raise TypeError(
            "Sparse data was passed, but prototypes are dense means. Convert X with X.toarray(), "
            "or use the k-nearest-neighbour estimators, which keep it sparse."
        )
    return X


def _weighed(
    points: Points, targets: Array, sample_weight: DataLike
) -> tuple[Points, Array, Doubles | None]:
    """The rows that have any weight, with their targets and weights."""
    weights = own_weights(check_sample_weight(sample_weight, len(targets)))
    if weights is None or weights.all():
        return points, targets, weights
    kept = np.flatnonzero(weights)
    return points.take(kept), targets[kept], weights[kept]
