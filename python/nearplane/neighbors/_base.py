"""What the estimators that search for neighbours share."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from nearplane._base import Estimator
from nearplane._threads import thread_count
from nearplane._types import Array, DataLike, Features, Indices
from nearplane._validation import check_features
from nearplane._validation.features import check_query_columns
from nearplane._validation.parameters import (
    DICT,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    Rule,
    integer,
    one_of,
    real,
)
from nearplane.neighbors._approximate.index import CellIndex
from nearplane.neighbors._approximate.settings import (
    APPROXIMATE_ALGORITHMS,
    Approximation,
    check_settings,
)
from nearplane.neighbors._choice import ALGORITHMS, IndexOptions, build_searcher
from nearplane.neighbors._metrics import METRIC, POWER, effective_metric
from nearplane.neighbors._pairwise import require_explicit_zeros
from nearplane.neighbors._searcher import Queries, refuse_infinity
from nearplane.neighbors._tree import TreeIndex

# What to expect of the queries when `n_neighbors` is left for each call to give.
_USUAL_K = 5


class NeighborsBase(MultiOutputMixin, Estimator):
    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_neighbors": integer(1) | NONE,
        "algorithm": one_of(*ALGORITHMS, *APPROXIMATE_ALGORITHMS),
        "leaf_size": integer(1),
        "p": POWER | NONE,
        "metric": METRIC,
        "metric_params": DICT | NONE,
        "n_jobs": N_JOBS,
        "target_recall": real(0, 1, "(]"),
        "algorithm_params": DICT | NONE,
        "random_state": RANDOM_STATE,
    }

    n_neighbors: int | None
    algorithm: str
    leaf_size: int
    p: float | None
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    target_recall: float
    algorithm_params: dict[str, int] | None
    random_state: Any

    def kneighbors(
        self, X: DataLike = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows to each query, in (distance, index) order.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None means the training rows, each without itself as a neighbour.
        n_neighbors : int, default=None
            How many to find, if not the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors), dtype=float64
            Only if `return_distance` is true.
        indices : ndarray of shape (n_queries, n_neighbors), dtype=int64
        """
        queries, k = self._check_queries(X), self._check_k(n_neighbors)
        found = self._searcher.nearest(queries, k, return_distance, thread_count(self.n_jobs))
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: DataLike = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the result of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the matrix holds ones or distances.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit_)
        """
        queries, k = self._check_queries(X), self._check_k(n_neighbors)
        threads = thread_count(self.n_jobs)
        distances, indices = self._searcher.nearest(queries, k, wants_distances(mode), threads)
        return self._graph(np.arange(0, indices.size + 1, k), indices, distances)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # This also makes cross-validation take the same rows and columns of X.
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        tags.input_tags.sparse = True
        return tags

    def _check_training_rows(self, X: DataLike) -> Features:
        if isinstance(X, NeighborsBase):
            X._check_fitted()
            X = X._searcher.original_rows()
        elif hasattr(X, "query_radius"):  # A KDTree or a BallTree, ours or scikit-learn's.
            X = np.asarray(X.data)
        if self.metric == "precomputed":
            require_explicit_zeros(X)
        X = check_features(self, X, reset=True, finite=self.metric != "nan_euclidean")
        if self.metric == "nan_euclidean" and not issparse(X):
            refuse_infinity(X)
        return X

    def _fit_searcher(self, X: Features) -> None:
        metric = effective_metric(self.metric, self.p, self.metric_params)
        k, threads = int(self.n_neighbors or _USUAL_K), thread_count(self.n_jobs)
        options = IndexOptions(self.algorithm, self.leaf_size, k, threads)
        settings = check_settings(self.algorithm, self.algorithm_params)
        if self.algorithm in APPROXIMATE_ALGORITHMS:
            wanted = Approximation(self.algorithm, self.target_recall, settings, self.random_state)
            options = options._replace(algorithm="auto", approximation=wanted)
        self._searcher = build_searcher(X, metric, options)
        if isinstance(index := self._searcher.index, CellIndex):
            self.algorithm_, self.recall_ = self.algorithm, index.recall
        else:
            self.algorithm_ = "kd_tree" if isinstance(index, TreeIndex) else "brute"
            self.recall_ = 1.0
        self.effective_metric_, self.effective_metric_params_ = metric
        self.n_samples_fit_ = X.shape[0]

    def _check_queries(self, X: DataLike) -> Queries:
        self._check_fitted()
        if X is None:
            return self._searcher.training_queries()
        if self.effective_metric_ == "precomputed":
            require_explicit_zeros(X)
        return Queries(check_query_columns(self, X))

    def _check_k(self, k: int | None = None) -> int:
        k = self.n_neighbors if k is None else k
        if not isinstance(k, int | np.integer):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        return int(k)

    def _graph(self, offsets: Indices, indices: Indices, distances: Array | None) -> Any:
        values = np.ones(indices.size) if distances is None else distances.ravel()
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        shape = (len(offsets) - 1, self.n_samples_fit_)
        return kind((values, indices.ravel(), offsets), shape=shape)


def wants_distances(mode: str) -> bool:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )
    return mode == "distance"
