"""Exact neighbour search over a training set that is spread across workers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier

from nearplane._backend import get_backend
from nearplane._backend.contract.tree import Ballots
from nearplane._threads import thread_count
from nearplane._types import Array, DataLike, Doubles, Indices
from nearplane.batch.cluster._blocks import blocks_of, is_frame, merge_all, whole_rows
from nearplane.batch.cluster._training import Part, TrainingSet
from nearplane.neighbors import NearestNeighbors

_EXACT_ALGORITHMS = ("auto", "ball_tree", "brute", "kd_tree")


class _Shard(NamedTuple):
    search: NearestNeighbors
    first_row: int
    targets: Array | None


class _Found(NamedTuple):
    """Neighbours in (distance, index) order, and their labels or targets."""

    distances: Doubles
    indices: Indices
    targets: Array


class ShardedNeighbors:
    """A neighbours model with one index for each block of its training set, kept on the workers.

    `nearplane.batch.cluster.fit` makes one. Each block of queries visits every shard, and the
    results are merged by (distance, index), so they are those of one machine. Queries in a Dask
    collection give lazy Dask arrays; any others give NumPy arrays.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        For a classifier.
    n_features_in_, n_samples_fit_ : int
    """

    def __init__(self, estimator: Any, X: DataLike, y: DataLike, sample_weight: DataLike) -> None:
        _refuse_unsupported(estimator, y, sample_weight)
        self._estimator, self._votes = estimator, hasattr(estimator, "predict")
        data = TrainingSet.of(X, y if self._votes else None, None, is_classifier(estimator))
        self.n_features_in_, self.n_samples_fit_ = data.n_features, sum(data.sizes)
        self._names, self._target_shape = data.feature_names, np.shape(y)[1:] if self._votes else ()
        if data.classes is not None:
            self.classes_ = data.classes
        settings = NearestNeighbors().get_params().keys() & estimator.get_params().keys()
        search = NearestNeighbors(**{name: getattr(estimator, name) for name in settings})
        first_rows = np.cumsum([0, *data.sizes[:-1]]).tolist()
        build = dask.delayed(partial(_build_shard, search))
        self._shards = dask.persist(*map(build, data.parts, first_rows, strict=True))
        # Waits, so that a bad row fails the fit and not the first query.
        dask.compute(*map(dask.delayed(len), self._shards))

    def kneighbors(
        self, X: DataLike, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and the indices of each query's nearest training rows."""
        k = self._estimator._check_k(n_neighbors)
        found = self._search(X, k)
        indices = _stacked(found, partial(_field, "indices"), np.empty((0, k), np.int64))
        distances = _stacked(found, partial(_field, "distances"), np.empty((0, k)))
        return _delivered(X, (distances, indices) if return_distance else indices)

    def predict(self, X: DataLike) -> Any:
        """Return the class with the most votes, or the mean target, for each query."""
        if hasattr(self, "classes_"):
            return self._vote(X, partial(_winners, self.classes_), self.classes_[:0])
        return self._vote(X, _means, np.empty((0, *self._target_shape)))

    def predict_proba(self, X: DataLike) -> Any:
        """Return each class's share of the vote."""
        n_classes = len(self.classes_)
        return self._vote(X, partial(_shares, n_classes), np.empty((0, n_classes)))

    def _vote(self, X: DataLike, count: Callable[..., Array], no_rows: Array) -> Any:
        if not self._votes:
            raise AttributeError("NearestNeighbors has no targets to predict.")
        found = self._search(X, self._estimator._check_k())
        tally = partial(_tally, count, self._estimator.weights == "distance", no_rows)
        return _delivered(X, _stacked(found, tally, no_rows))

    def _search(self, X: DataLike, k: int) -> list[tuple[Any, float]]:
        """For each block of queries, its delayed neighbours and its number of rows."""
        if k > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors <= n_samples_fit, but n_neighbors = {k}, n_samples_fit = "
                f"{self.n_samples_fit_}."
            )
        names = getattr(X, "columns", None)
        if names is not None and self._names is not None and list(names) != list(self._names):
            raise ValueError("The feature names should match those that were passed during fit.")
        if not dask.is_dask_collection(X):
            X = da.from_array(
                X if issparse(X) else np.asarray(X), {0: "auto", 1: -1}, asarray=False
            )
        X = whole_rows(X)
        sizes = [math.nan] * X.npartitions if is_frame(X) else X.chunks[0]
        query, merge = dask.delayed(_query), partial(_nearest_of, k)
        return [
            (merge_all(merge, [query(shard, block, k) for shard in self._shards]), size)
            for block, size in zip(blocks_of(X), sizes, strict=True)
        ]


def _refuse_unsupported(estimator: Any, y: DataLike, sample_weight: DataLike) -> None:
    estimator._check_parameters()
    unsupported = {
        "sample_weight": sample_weight is not None,
        "class_weight": getattr(estimator, "class_weight", None) is not None,
        "a function as weights": callable(getattr(estimator, "weights", None)),
        "metric='precomputed'": estimator.metric == "precomputed",
        f"algorithm={estimator.algorithm!r}": estimator.algorithm not in _EXACT_ALGORITHMS,
        "y=None": y is None and hasattr(estimator, "predict"),
    }
    for name, is_used in unsupported.items():
        if is_used:
            raise ValueError(f"Sharded neighbours do not support {name}.")


def _build_shard(search: NearestNeighbors, part: Part, first_row: int) -> _Shard:
    return _Shard(clone(search).fit(part.X), first_row, part.y)


def _query(shard: _Shard, X: DataLike, k: int) -> _Found:
    k = min(k, shard.search.n_samples_fit_)
    distances, indices = np.empty((0, k)), np.empty((0, k), np.int64)
    if X.shape[0]:
        distances, indices = shard.search.kneighbors(X if issparse(X) else np.asarray(X), k)
    targets = np.empty((*indices.shape, 0)) if shard.targets is None else shard.targets[indices]
    return _Found(distances, indices + shard.first_row, targets)


def _nearest_of(k: int, *parts: _Found) -> _Found:
    """The parts come in the order of their rows, so a stable sort breaks ties by index."""
    columns = [np.concatenate(column, axis=1) for column in zip(*parts, strict=True)]
    best = np.argsort(columns[0], axis=1, kind="stable")[:, :k]
    return _Found(*(column[np.arange(len(best))[:, None], best] for column in columns))


def _field(name: str, found: _Found) -> Array:
    return getattr(found, name)


def _tally(count: Callable[..., Array], by_distance: bool, no_rows: Array, found: _Found) -> Array:
    """Count the votes as one machine does, with the neighbours found for a training set."""
    n_queries, k = found.indices.shape
    if not n_queries:
        return no_rows
    voters = np.arange(n_queries * k).reshape(n_queries, k)
    distances = np.ascontiguousarray(found.distances) if by_distance else None
    targets = np.ascontiguousarray(found.targets).reshape(n_queries * k, -1)
    result = count(Ballots(voters, k, distances, None, None), targets)
    return result.reshape(n_queries, *no_rows.shape[1:])


def _winners(classes: Array, ballots: Ballots, labels: Array) -> Array:
    tree = get_backend().tree
    return classes[tree.winning_classes(ballots, labels.ravel(), len(classes), thread_count())]


def _shares(n_classes: int, ballots: Ballots, labels: Array) -> Array:
    return get_backend().tree.class_shares(ballots, labels.ravel(), n_classes, thread_count())


def _means(ballots: Ballots, targets: Array) -> Array:
    return get_backend().tree.mean_targets(ballots, targets, thread_count())


def _stacked(
    found: list[tuple[Any, float]], take: Callable[[_Found], Array], no_rows: Array
) -> Any:
    blocks = [
        da.from_delayed(dask.delayed(take)(block), (size, *no_rows.shape[1:]), meta=no_rows)
        for block, size in found
    ]
    return da.concatenate(blocks)


def _delivered(X: DataLike, result: Any) -> Any:
    return result if dask.is_dask_collection(X) else dask.compute(result)[0]
