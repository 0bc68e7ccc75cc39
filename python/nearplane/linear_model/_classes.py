"""Class labels for classifiers that can learn in several calls."""

from typing import Any

import numpy as np

from nearplane._types import Array, Codes, DataLike
from nearplane._validation import encode_labels


def require_two_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got {len(classes)} class."
        )


def distinct_classes(classes: DataLike) -> Array:
    distinct, _ = encode_labels(classes, len(classes)) if len(classes) else (np.empty(0), None)
    require_two_classes(distinct)
    return distinct


def encode_known_labels(
    estimator: Any, y: DataLike, n_samples: int, classes: DataLike
) -> tuple[Array, Codes]:
    """Return the classes of a `partial_fit`, and the position of each label among them."""
    known = getattr(estimator, "classes_", None)
    if classes is not None:
        classes = distinct_classes(classes)
        if known is not None and classes.tolist() != known.tolist():
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, was: "
                f"{known!r}"
            )
        known = classes
    if known is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    present, codes = encode_labels(y, n_samples)
    position = {label: i for i, label in enumerate(known.tolist())}
    if unknown := [label for label in present.tolist() if label not in position]:
        raise ValueError(f"y has the labels {unknown}, which are not in classes {known.tolist()}.")
    return known, np.array([position[label] for label in present.tolist()], np.int32).take(codes)
