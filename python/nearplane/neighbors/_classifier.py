"""Classification by the vote of the nearest neighbours."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from nearplane._backend import get_backend
from nearplane._base import Classifier, fit_method
from nearplane._types import Array, Codes, DataLike, Doubles
from nearplane._validation import check_sample_weight, class_weights, encode_labels, target_array
from nearplane._validation.parameters import CLASS_WEIGHT, Rule
from nearplane.neighbors._voting import Neighborhood, VotingNeighbors, own_weights


class KNeighborsClassifier(Classifier, VotingNeighbors):
    """Predicts the class with the most votes among the k nearest training rows.

    Of rows at the same distance the earlier comes first, and a tied vote goes to the first of
    `classes_`, so the result never depends on the algorithm or the number of threads.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of rows that vote.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        "distance" weighs a vote by the inverse of its distance; rows at distance zero then decide
        alone. A callable maps a block of distances to weights of the same shape.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.
    target_recall, algorithm_params, random_state
        As for `NearestNeighbors`.
    class_weight : dict or "balanced", default=None
        Multiplies the votes of each class. "balanced" gives all classes the same total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        With several outputs, a list of such arrays.
    outputs_2d_ : bool
        Whether `y` had several columns.
    algorithm_, recall_, effective_metric_, effective_metric_params_
        As for `NearestNeighbors`.
    n_features_in_, feature_names_in_, n_samples_fit_
        As for `NearestNeighbors`.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[1.1]]).tolist()
    ['a']
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**VotingNeighbors._rules, "class_weight": CLASS_WEIGHT}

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
        class_weight: Any = None,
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
        self.class_weight = class_weight
        self.target_recall = target_recall
        self.algorithm_params = algorithm_params
        self.random_state = random_state

    @fit_method
    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Index a copy of `X` and keep the labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote, and does not change which rows are neighbours. If all k
            weigh zero, the nearest row that does not decides.
        """
        X = self._check_training_rows(X)
        n_rows = X.shape[0]
        y = target_array(y, n_rows)
        sample_weight = check_sample_weight(sample_weight, n_rows)
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        coded = [encode_labels(column, n_rows) for column in (y.T if self.outputs_2d_ else [y])]
        self.classes_: Any = [classes for classes, _ in coded] if self.outputs_2d_ else coded[0][0]
        self._labels = [codes for _, codes in coded]
        self._row_weights = [self._weigh_rows(*output, sample_weight) for output in coded]
        self._fit_searcher(X)
        return self

    def predict(self, X: DataLike) -> Array:
        """Return a class for each query, or a row of classes if there are several outputs.

        With `X=None`, predict each training row from the others.
        """
        self._check_fitted()
        return self._tally(X, self._winners, 16 * len(self._labels))[0]

    def predict_proba(self, X: DataLike) -> Any:
        """Return each class's share of the vote; a list of such arrays for several outputs."""
        self._check_fitted()
        shares = self._tally(X, self._shares, 8 * sum(map(len, self._classes_by_output())))
        return shares if self.outputs_2d_ else shares[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _weigh_rows(
        self, classes: Array, codes: Codes, sample_weight: Doubles | None
    ) -> Doubles | None:
        sample_weight = own_weights(sample_weight)
        if self.class_weight is None:
            return sample_weight
        weights = class_weights(self.class_weight, classes, codes, sample_weight)[codes]
        return own_weights(weights if sample_weight is None else weights * sample_weight)

    def _classes_by_output(self) -> list[Array]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _count(self, near: Neighborhood, count: Any) -> list[Array]:
        outputs = zip(self._row_weights, self._labels, self._classes_by_output(), strict=True)
        return [
            count(self._ballots(near, weights), labels, len(classes), near.threads)
            for weights, labels, classes in outputs
        ]

    def _winning_codes(self, near: Neighborhood) -> list[Array]:
        return self._count(near, get_backend().tree.winning_classes)

    def _winners(self, near: Neighborhood) -> list[Array]:
        codes = self._winning_codes(near)
        if not self.outputs_2d_:
            return [self.classes_.take(codes[0])]
        return [np.stack(list(map(np.take, self.classes_, codes, strict=True)), axis=1)]

    def _shares(self, near: Neighborhood) -> list[Array]:
        return self._count(near, get_backend().tree.class_shares)
