"""A training set that stays on the workers."""

from dataclasses import dataclass
from typing import Any

import dask
import numpy as np

from nearplane._state import aligned
from nearplane._types import Array, DataLike, Doubles, Features
from nearplane._validation import check_matrix, check_targets, encode_labels
from nearplane.batch.cluster._blocks import blocks_beside, blocks_of, is_frame, whole_rows


@dataclass(frozen=True)
class Part:
    """One validated block. For a classifier, `y` holds positions among all blocks' classes."""

    X: Features
    y: Any
    weights: Doubles | None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: aligned(value) for name, value in state.items()})


@dataclass(frozen=True)
class TrainingSet:
    # Delayed, and not empty.
    parts: list[Any]
    sizes: list[int]
    classes: Array | None
    n_features: int
    feature_names: Array | None

    @classmethod
    def of(
        cls, X: DataLike, y: DataLike, sample_weight: DataLike, has_classes: bool
    ) -> TrainingSet:
        X = whole_rows(X)
        columns = blocks_of(X), blocks_beside(X, y, "y"), blocks_beside(X, sample_weight, "weights")
        blocks = list(zip(*columns, strict=True))
        # Only y is computed here, unless there is none.
        surveys = dask.compute(
            *(dask.delayed(_survey)(X if y is None else y, has_classes) for X, y, _ in blocks)
        )
        sizes = [size for size, _ in surveys if size]
        if not sizes:
            raise ValueError("X has no rows.")
        classes = None
        if has_classes:
            found = np.concatenate([labels for size, labels in surveys if size])
            classes, _ = encode_labels(found, len(found))
        parts = [
            dask.delayed(_validate)(*block, classes)
            for block, (size, _) in zip(blocks, surveys, strict=True)
            if size
        ]
        named = is_frame(X) and all(isinstance(name, str) for name in X.columns)
        names = np.array(X.columns, dtype=object) if named else None
        return cls(parts, sizes, classes, len(X.columns) if is_frame(X) else X.shape[1], names)


def _survey(values: DataLike, has_classes: bool) -> tuple[int, Any]:
    size = values.shape[0]
    return size, encode_labels(values, size)[0] if size and has_classes else None


def _validate(X: DataLike, y: DataLike, weights: DataLike, classes: Array | None) -> Part:
    X = check_matrix(X)
    n_rows = X.shape[0]
    if classes is not None:
        own_classes, codes = encode_labels(y, n_rows)
        y = np.searchsorted(classes, own_classes).astype(np.int32)[codes]
    elif y is not None:
        y = check_targets(y, n_rows, multi_output=True)
    if weights is not None:
        # One block may well weigh nothing, which check_sample_weight would refuse.
        weights = check_targets(weights, n_rows)
        if (weights < 0).any():
            raise ValueError("sample_weight must not be negative.")
    return Part(X, y, weights)
