"""A training set, a test set and a loss, checked against one another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import _safe_indexing, get_tags

from nearplane._types import Array, DataLike, Doubles, Indices
from nearplane._validation import check_targets, encode_labels, target_array
from nearplane._validation.sparse import canonical_csr
from nearplane.diagnostics._terms import Spread, Votes


def as_rows(X: DataLike, name: str) -> DataLike:
    """Make `X` indexable by row. Its values are for the estimator to judge: they may be text."""
    X = canonical_csr(X) if issparse(X) else X
    shape = X.shape if hasattr(X, "shape") else (len(X),) if hasattr(X, "__len__") else ()
    if not shape or shape[0] == 0:
        raise ValueError(f"{name} must have at least one row.")
    return X


def count_rows(X: DataLike) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def as_values(values: DataLike, shape: tuple[int, ...], source: str) -> Doubles:
    """Return finite floats of this shape. A column is flattened, lest it broadcast to n x n."""
    array = np.asarray(values, dtype=np.float64)
    if array.shape not in (shape, (*shape, 1)):
        raise ValueError(f"{source} has the shape {array.shape}, but {shape} is needed.")
    if not np.isfinite(array).all():
        raise ValueError(f"{source} contains NaN or infinity.")
    return array.reshape(shape)


@dataclass(frozen=True)
class Problem:
    X_train: DataLike
    y_train: Array
    X_test: DataLike
    # The targets as losses are computed from them: values, or positions in `classes`.
    train_targets: Array
    test_targets: Array
    # The training labels under the 0-1 loss; None under the squared loss.
    classes: Array | None
    classifier: bool
    # Whether the columns of X are kernel values or distances to the training rows.
    pairwise: bool

    @property
    def loss(self) -> str:
        return "squared" if self.classes is None else "zero_one"

    def encode(self, predicted: DataLike, like: Array) -> Array:
        """Put a model's predictions into the form of the targets `like`."""
        if self.classes is None:
            return as_values(predicted, like.shape, "The prediction")
        labels = np.asarray(predicted).reshape(like.shape)
        codes = np.searchsorted(self.classes, labels)
        if (self.classes.take(codes, mode="clip") != labels).any():
            raise ValueError("The estimator predicts values that are not labels in y_train.")
        return codes

    def errors(self, on_train: DataLike, on_test: DataLike) -> tuple[float, float]:
        """The mean losses of predictions for the training rows and for the test rows."""
        return self._error(on_train, self.train_targets), self._error(on_test, self.test_targets)

    def tally(self) -> Spread | Votes:
        if self.classes is None:
            return Spread(self.test_targets)
        return Votes(self.test_targets, self.classes)

    def resample(self, rng: np.random.Generator) -> tuple[DataLike, Array, DataLike]:
        """Draw the training rows with replacement; return them, their targets and `X_test`."""
        size = len(self.y_train)
        rows = rng.integers(size, size=size)
        # Most classifiers refuse a single class. At least half of all draws have two.
        while self.classifier and _constant(self.train_targets[rows]):
            if _constant(self.train_targets):
                break
            rows = rng.integers(size, size=size)
        X_train, X_test = _take(self.X_train, rows), self.X_test
        if self.pairwise:
            X_train, X_test = (_safe_indexing(X, rows, axis=1) for X in (X_train, X_test))
        return X_train, self.y_train[rows], X_test

    def _error(self, predicted: DataLike, targets: Array) -> float:
        encoded = self.encode(predicted, targets)
        return float(
            np.mean((encoded - targets) ** 2 if self.classes is None else encoded != targets)
        )


def check_problem(
    estimator: Any,
    train: tuple[DataLike, DataLike],
    test: tuple[DataLike, DataLike],
    loss: str | None,
) -> Problem:
    X_train, X_test = as_rows(train[0], "X_train"), as_rows(test[0], "X_test")
    y_train, y_test = _targets(train[1], X_train), _targets(test[1], X_test)
    if y_train.shape[1:] != y_test.shape[1:]:
        raise ValueError(f"y_train {y_train.shape} and y_test {y_test.shape} differ in columns.")
    classifier = is_classifier(estimator)
    classes = None
    targets: list[Array]
    if loss == "squared" or (loss is None and not classifier):
        targets = [check_targets(y, len(y), multi_output=True) for y in (y_train, y_test)]
    elif is_regressor(estimator) or y_train.ndim > 1:
        raise ValueError(
            "loss='zero_one' needs a classifier and one column of labels; use loss='squared'."
        )
    else:
        classes, codes = encode_labels(y_train, len(y_train))
        targets = [codes, _test_codes(y_test, classes)]
    pairwise = get_tags(estimator).input_tags.pairwise
    return Problem(X_train, y_train, X_test, targets[0], targets[1], classes, classifier, pairwise)


def _targets(y: DataLike, X: DataLike) -> Array:
    targets = target_array(y, count_rows(X))
    return targets.ravel() if targets.size == len(targets) else targets


def _test_codes(y_test: Array, classes: Array) -> Indices:
    labels, codes = encode_labels(y_test, len(y_test))
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    recoded = np.array([code_of.get(label, -1) for label in labels.tolist()])
    if recoded.max() < 0:
        raise ValueError(f"No label of y_test, {labels[:5]}, occurs in y_train, {classes[:5]}.")
    return recoded[codes]


def _take(X: DataLike, rows: Indices) -> DataLike:
    # On narrow arrays `take` is several times as fast as indexing.
    return X.take(rows, axis=0) if type(X) is np.ndarray else _safe_indexing(X, rows)


def _constant(targets: Array) -> bool:
    return bool((targets == targets[0]).all())
