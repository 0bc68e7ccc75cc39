"""Validation of sample and class weights."""

from typing import Any

import numpy as np

from nearplane._types import Array, Codes, DataLike, Doubles
from nearplane._validation.features import require_finite, require_unmasked


def check_sample_weight(sample_weight: DataLike, n_samples: int) -> Doubles | None:
    """Return None, or finite, non-negative float64 weights. They may be the caller's own array."""
    if sample_weight is None:
        return None
    require_unmasked(sample_weight, "sample_weight")
    weights = _real_numbers(sample_weight, "sample_weight")
    weights = (
        np.full(n_samples, weights) if weights.ndim == 0 else np.require(weights, None, ["C", "A"])
    )
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, got shape {weights.shape}.")
    if len(weights) != n_samples:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_samples,)}!")
    require_finite(weights, "sample_weight")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in data passed to `sample_weight`: {weights.min()} at row "
            f"{weights.argmin()}. Use zero to leave a row out."
        )
    if weights.max() == 0:
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def class_weights(
    class_weight: Any, classes: Array, codes: Codes, sample_weight: Doubles | None = None
) -> Doubles:
    """Return one weight for each class, from None, "balanced" or a dictionary.

    "balanced" counts a row `sample_weight` times, so that weights equal repeated rows. A class
    with no weight at all takes no part in the balance and gets zero.
    """
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = np.bincount(codes, sample_weight, minlength=len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0)

    labels = classes.tolist()
    unweighted = [label for label in labels if label not in class_weight]
    # Keys beyond the classes are normal in a fold that lacks one, but with a class left
    # unweighted too they are more likely a misspelling.
    if unweighted and len(labels) - len(unweighted) != len(class_weight):
        raise ValueError(
            f"The classes, {unweighted}, are not in class_weight, and some of its keys "
            f"{list(class_weight)} are not classes."
        )
    weights = _real_numbers([class_weight.get(label, 1.0) for label in labels], "class_weight")
    if weights.ndim != 1:
        raise ValueError(f"class_weight must give one number for each class; got {class_weight}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError(
            f"class_weight must be finite, non-negative and not all zero; got {class_weight}."
        )
    return weights


def _real_numbers(values: DataLike, name: str) -> Doubles:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("Complex data not supported.")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None
