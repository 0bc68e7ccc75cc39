"""The k-d tree as a class of its own, with scikit-learn's interface."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearplane._state import Persistent
from nearplane._threads import thread_count
from nearplane._types import DataLike, Floats, Indices
from nearplane._validation import check_matrix
from nearplane._validation.features import as_numeric
from nearplane._validation.parameters import integer, one_of
from nearplane.neighbors._embedding import Embedding, embed
from nearplane.neighbors._metrics import ALIASES, TREE_METRICS, effective_metric
from nearplane.neighbors._searcher import (
    Queries,
    Searcher,
    check_radii,
    check_sort_results,
    split_by_query,
)
from nearplane.neighbors._tree import TreeIndex


class KDTree(Persistent):
    """A k-d tree over a copy of `X`, for exact search on all cores.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        float32 is stored as float32. Distances are always computed and returned in float64.
    leaf_size : int, default=40
        A leaf holds up to about twice this many points. Results do not depend on it.
    metric : str, default="minkowski"
        One of `KDTree.valid_metrics`.
    sample_weight : None
        scikit-learn uses it only for kernel densities, which this class does not estimate.
    **kwargs
        `p`, the power of the Minkowski metric, which is 2 by default.

    Attributes
    ----------
    data : ndarray of shape (n_samples, n_features)
        The rows of `X`, read back from the tree on each use.

    Examples
    --------
    >>> KDTree([[0, 0], [3, 4], [0, 1]]).query([[0, 0]], k=2)
    (array([[0., 1.]]), array([[0, 2]]))
    """

    valid_metrics = (*TREE_METRICS, *(name for name, to in ALIASES.items() if to in TREE_METRICS))

    def __init__(
        self,
        X: DataLike,
        leaf_size: int = 40,
        metric: str = "minkowski",
        sample_weight: None = None,
        **kwargs: Any,
    ) -> None:
        integer(1).check(leaf_size, "leaf_size", "KDTree")
        one_of(*self.valid_metrics).check(metric, "metric", "KDTree")
        if sample_weight is not None:
            raise ValueError("KDTree takes no sample_weight: it has no kernel_density to use it.")
        if issparse(X):
            raise TypeError("Sparse data was passed for X, but KDTree needs dense data.")
        X = check_matrix(X)
        is_minkowski = ALIASES.get(metric, metric) == "minkowski"
        power = kwargs.pop("p", 2) if is_minkowski else None
        _, fast_metric = embed(effective_metric(metric, power, None), X)
        if kwargs or fast_metric is None or fast_metric.p < 1:
            raise ValueError(
                "KDTree takes only one setting of its metric, a p of 1 or more for 'minkowski'; "
                f"got {kwargs or {'p': power}}. NearestNeighbors takes the others."
            )
        self._index = TreeIndex.build(X, fast_metric, leaf_size, thread_count())

    @property
    def data(self) -> Floats:
        return self._index.training_rows()

    def query(
        self,
        X: DataLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Find the `k` nearest rows to each query, in (distance, index) order.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
        k : int, default=1
        return_distance : bool, default=True
        dualtree, breadth_first, sort_results : bool
            Accepted for scikit-learn's sake; they would not change the neighbours.

        Returns
        -------
        distances : ndarray of shape (n_queries, k), dtype=float64
            Only if `return_distance` is true.
        indices : ndarray of shape (n_queries, k), dtype=int64
        """
        integer(1).check(k, "k", "KDTree.query")
        if k > self._index.n_rows:
            raise ValueError(
                "k must be less than or equal to the number of training points, "
                f"{self._index.n_rows}; got {k}."
            )
        found = self._searcher.nearest(self._check(X), int(k), return_distance, thread_count())
        return found if return_distance else found[1]

    def query_radius(
        self,
        X: DataLike,
        r: DataLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find the rows no further from each query than `r`.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
        r : float or array-like of shape (n_queries,)
        return_distance : bool, default=False
        count_only : bool, default=False
            Whether to return only how many neighbours each query has.
        sort_results : bool, default=False
            Whether to order the neighbours by (distance, index) and not by index alone.

        Returns
        -------
        indices : ndarray of shape (n_queries,), dtype=object
            An array for each query; with `count_only`, its length.
        distances : ndarray of shape (n_queries,), dtype=object
            Only if `return_distance` is true. Note the order, which is the reverse of `query`'s.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        check_sort_results(sort_results, return_distance)
        queries = self._check(X)
        radii, threads = check_radii(r, "r", queries.size), thread_count()
        if count_only:
            counts: Indices = np.empty(queries.size, np.int64)
            for rows, block, _ in self._searcher.blocks(queries, 0, threads):
                counts[rows] = self._index.count_within(block, radii[rows], threads)
            return counts
        offsets, indices, distances = self._searcher.within(queries, radii, sort_results, threads)
        found = split_by_query(indices, offsets)
        return (found, split_by_query(distances, offsets)) if return_distance else found

    @property
    def _searcher(self) -> Searcher:
        return Searcher(self._index, Embedding(), "dense")

    def _check(self, X: DataLike) -> Queries:
        X = as_numeric(X, None)
        if X.shape[1] != len(self._index.columns):
            raise ValueError(
                "query data dimension must match training data dimension, "
                f"{len(self._index.columns)}; X has {X.shape[1]} columns."
            )
        return Queries(X)
