"""The job that a tuning estimator is given, and the form of its answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import LeaveOneOut, check_cv

from nearplane._types import Array, DataLike, Doubles, Features, Indices


class Fold(NamedTuple):
    """Rows in the splitter's order. They may be unsorted, repeat, overlap or leave rows out."""

    train: Indices
    test: Indices


@dataclass(frozen=True)
class LeaveOneOutFolds:
    """Fold i tests row i. Each is made on demand, because together they hold n^2 indices."""

    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, row: int) -> Fold:
        return Fold(np.delete(np.arange(self.n_rows), row), np.array([row]))

    def __iter__(self) -> Iterator[Fold]:
        return map(self.__getitem__, range(self.n_rows))


def make_folds(
    cv: Any, X: DataLike, y: Array, groups: DataLike, *, classifier: bool
) -> list[Fold] | LeaveOneOutFolds:
    if type(cv) is LeaveOneOut and len(y) > 1:
        return LeaveOneOutFolds(len(y))
    rows = np.arange(len(y))
    splits = check_cv(cv, y, classifier=classifier).split(X, y, groups)
    try:
        # Indexing turns masks and negative indices into row numbers, and checks them.
        folds = [Fold(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in splits]
    except IndexError as error:
        raise ValueError(f"cv gave a split that does not index {len(y)} rows: {error}") from None
    if not folds:
        raise ValueError("cv gave no splits. A generator of splits can be used only once.")
    if not all(rows.ndim == 1 and rows.size for fold in folds for rows in fold):
        raise ValueError("Each split of cv needs a flat, non-empty list of training and test rows.")
    return folds


@dataclass(frozen=True)
class Predictions:
    """What some candidates predict for the test rows of one fold.

    Whatever is left as None is taken, if the scorer wants it, from an ordinary fit to the fold.
    """

    # The fold's number. Under leave-one-out, a slice of rows stands for all of their folds.
    fold: int | slice
    # Positions in `Search.candidates`.
    candidates: Sequence[int] | Indices
    # Class codes or target values, of shape (candidates, test rows) or (..., outputs).
    predicted: Array | None = None
    # These take a position in `candidates` above and return what the plain estimator's method
    # would. `predict_proba` may also have columns for classes that the training rows lack.
    predict_proba: Callable[[int], Array] | None = None
    decision_function: Callable[[int], Array] | None = None


@dataclass(frozen=True)
class Search:
    """Validated data, the folds and the candidates."""

    X: Features
    y: Array
    # `y` as int32 positions in `classes`, or as float64 values.
    targets: Array
    # None for regression, and for a classifier with several outputs.
    classes: Array | None
    sample_weight: Doubles | None
    folds: list[Fold] | LeaveOneOutFolds
    # In GridSearchCV's order: names sorted, and the last name varies fastest.
    candidates: list[dict[str, Any]]

    @property
    def leave_one_out(self) -> bool:
        return isinstance(self.folds, LeaveOneOutFolds)

    def unshared(self) -> Iterator[Predictions]:
        """Ask for an ordinary fit of every candidate to every fold."""
        for fold in range(len(self.folds)):
            for candidate in range(len(self.candidates)):
                yield Predictions(fold, [candidate])
