"""Regression by the mean of the nearest neighbours."""

from typing import Any, Self

from nearplane._backend import get_backend
from nearplane._base import Regressor, fit_method
from nearplane._types import Array, DataLike, Doubles
from nearplane._validation import check_sample_weight, check_targets
from nearplane.neighbors._voting import Neighborhood, VotingNeighbors, own_weights


class KNeighborsRegressor(Regressor, VotingNeighbors):
    """Predicts the mean target of the k nearest training rows.

    Of rows at the same distance the earlier comes first, so the result never depends on the
    algorithm or the number of threads.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of rows to average.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        "distance" weighs a row by the inverse of its distance; rows at distance zero then decide
        alone. A callable maps a block of distances to weights of the same shape.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    target_recall, algorithm_params, random_state
        As for `NearestNeighbors`.

    Attributes
    ----------
    algorithm_, recall_, effective_metric_, effective_metric_params_
        As for `NearestNeighbors`.
    n_features_in_, feature_names_in_, n_samples_fit_
        As for `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.5]])
    array([0.5])
    """

    def __init__(
        self,
        n_neighbors: int | None = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        target_recall: float = 0.9,
        algorithm_params: dict[str, int] | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.target_recall = target_recall
        self.algorithm_params = algorithm_params
        self.random_state = random_state

    @fit_method
    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Index a copy of `X` and keep the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's weight in the mean, and does not change which rows are
            neighbours. If all k weigh zero, the nearest row that does not decides.
        """
        X = self._check_training_rows(X)
        self._targets = check_targets(y, X.shape[0], multi_output=True).copy()
        self._row_weights = own_weights(check_sample_weight(sample_weight, X.shape[0]))
        self._fit_searcher(X)
        return self

    def predict(self, X: DataLike) -> Doubles:
        """Return a target for each query, or a row of them if `y` had two dimensions.

        With `X=None`, predict each training row from the others.
        """
        self._check_fitted()
        return self._tally(X, self._means, self._targets[:1].nbytes)[0]

    def _means(self, near: Neighborhood) -> list[Array]:
        targets = self._targets.reshape(len(self._targets), -1)
        ballots = self._ballots(near, self._row_weights)
        means = get_backend().tree.mean_targets(ballots, targets, near.threads)
        return [means.reshape(-1, *self._targets.shape[1:])]
