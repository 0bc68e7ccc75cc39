"""Neighbour search with no targets."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from nearplane._base import fit_method
from nearplane._threads import thread_count
from nearplane._types import DataLike
from nearplane._validation.parameters import NONE, Rule, real
from nearplane.neighbors._base import NeighborsBase, wants_distances
from nearplane.neighbors._index import Matches
from nearplane.neighbors._searcher import check_radii, check_sort_results, split_by_query


class NearestNeighbors(NeighborsBase):
    """Exact search for the k nearest rows, or for all rows within a radius.

    Every exact algorithm, back end and thread count gives the same neighbours, ordered by distance
    and then by index.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours `kneighbors` finds unless told otherwise.
    radius : float, default=1.0
        How far `radius_neighbors` looks unless told otherwise.
    algorithm : str, default="auto"
        "auto" chooses between the k-d tree and a scan of all rows, from the data given to `fit`;
        "kd_tree" and "brute" force one, and "ball_tree" means "auto". "prototypes",
        "truncated_tree" and "lsh" are approximate: they cut the rows into cells and search only
        the cells near the query.
    leaf_size : int, default=30
        A leaf of the tree holds up to about twice this many points. Results do not depend on it.
    metric : str, callable or DistanceMetric, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev", "cosine", "hamming", "haversine",
        "nan_euclidean", another of SciPy's names, or a function of two rows. With "precomputed",
        `X` holds the distances to the training rows.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, default=None
        Keyword arguments of the metric, such as `w`, `V` or `VI`.
    n_jobs : int, default=None
        The number of threads. None means all cores.
    target_recall : float, default=0.9
        The share of the true neighbours that an approximate algorithm must find, on average.
    algorithm_params : dict, default=None
        Settings of an approximate algorithm: `n_cells` for "prototypes", `depth` for
        "truncated_tree", `n_bits` and `n_tables` for "lsh". For any of them, `n_probes` fixes the
        number of cells to search and overrides `target_recall`.
    random_state : int, RandomState or None, default=None
        Seeds an approximate algorithm. An int gives the same result on any number of threads.

    Attributes
    ----------
    algorithm_ : str
        The algorithm in use. It is an exact one wherever that is faster than `target_recall` allows
        an approximate one to be.
    recall_ : float
        The recall of `n_neighbors` neighbours, measured on held-out rows; 1 for an exact search.
    effective_metric_ : str or callable
        The metric in use: "euclidean" for "minkowski" with `p=2`, for instance.
    effective_metric_params_ : dict
        Its keyword arguments.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has string column names.
    n_samples_fit_ : int

    Examples
    --------
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [0, 1]])
    >>> search.kneighbors([[0, 0]])
    (array([[0., 1.]]), array([[0, 2]]))
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **NeighborsBase._rules,
        "radius": real(0, ends="[]") | NONE,
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        target_recall: float = 0.9,
        algorithm_params: dict[str, int] | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.target_recall = target_recall
        self.algorithm_params = algorithm_params
        self.random_state = random_state

    @fit_method
    def fit(self, X: DataLike, y: DataLike = None) -> Self:
        """Index a copy of `X`, of shape (n_samples, n_features). `y` is ignored."""
        self._fit_searcher(self._check_training_rows(X))
        return self

    def radius_neighbors(
        self,
        X: DataLike = None,
        radius: DataLike = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows no further from each query than `radius`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None means the training rows, each without itself as a neighbour.
        radius : float or array-like of shape (n_queries,), default=None
            How far to look, if not the estimator's `radius`.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Whether to order the neighbours by (distance, index) and not by index alone.

        Returns
        -------
        distances : ndarray of shape (n_queries,), dtype=object
            An array for each query. Only if `return_distance` is true.
        indices : ndarray of shape (n_queries,), dtype=object
        """
        check_sort_results(sort_results, return_distance)
        matches = self._within(X, radius, sort_results)
        indices = split_by_query(matches.indices, matches.offsets)
        if not return_distance:
            return indices
        return split_by_query(matches.distances, matches.offsets), indices

    def radius_neighbors_graph(
        self,
        X: DataLike = None,
        radius: DataLike = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the result of `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X, radius, sort_results
            As for `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the matrix holds ones or distances.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit_)
        """
        with_distances = wants_distances(mode)
        offsets, indices, distances = self._within(X, radius, sort_results and with_distances)
        return self._graph(offsets, indices, distances if with_distances else None)

    def _within(self, X: DataLike, radius: DataLike, sort_results: bool) -> Matches:
        queries = self._check_queries(X)
        radii = check_radii(self.radius if radius is None else radius, "radius", queries.size)
        return self._searcher.within(queries, radii, sort_results, thread_count(self.n_jobs))
