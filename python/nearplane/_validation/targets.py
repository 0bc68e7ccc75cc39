"""Validation of y, and the coding of class labels."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import column_or_1d

from nearplane._types import Array, Codes, DataLike, Doubles
from nearplane._validation.features import require_finite, require_unmasked

_SEARCH_BLOCK = 1 << 17


def target_array(y: DataLike, n_samples: int) -> Array:
    """Return `y` as an array of one or two dimensions, with a row for each sample."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if issparse(y):
        raise ValueError("Sparse data was passed for y, but dense data is required.")
    require_unmasked(y, "y")
    y = _from_list(y) if isinstance(y, list | tuple) else np.asarray(y)
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"y should be a 1d array or a matrix, got an array of shape {y.shape}.")
    if len(y) != n_samples:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_samples}, {len(y)}]"
        )
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if y.dtype.kind in "mM" and np.isnat(y).any():
        raise ValueError("Input y contains NaT. Drop or impute such values first.")
    return y


def _from_list(values: DataLike) -> Array:
    array = np.asarray(values)
    # Among strings, NumPy turns a missing value into the label "nan".
    if array.dtype.kind == "U" and (suspects := array == "nan").any():
        objects = np.array(values, dtype=object)
        if not all(isinstance(value, str) for value in objects[suspects]):
            return objects
    return array


def flat_targets(y: DataLike, n_samples: int) -> Array:
    """Return `y` with one dimension. A single column is accepted with scikit-learn's warning."""
    y = target_array(y, n_samples)
    return y if y.ndim == 1 else column_or_1d(y, warn=True)


def check_targets(y: DataLike, n_samples: int, *, multi_output: bool = False) -> Doubles:
    """Return regression targets as finite, C-contiguous float64."""
    y = target_array(y, n_samples) if multi_output else flat_targets(y, n_samples)
    try:
        y = np.require(y, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"y must hold numbers for regression: {error}") from None
    require_finite(y, "y")
    return y


def encode_labels(y: DataLike, n_samples: int) -> tuple[Array, Codes]:
    """Return the sorted distinct labels of `y` and each sample's position among them.

    Sorting a million labels takes longer than fitting a linear model to them, so no path here
    sorts more than the distinct ones, unless they are very many.
    """
    y = flat_targets(y, n_samples)
    if y.dtype.kind in "OT":
        return _encode_objects(y.tolist())
    if y.dtype.kind not in "fiub":
        return _encode_by_search(y)
    low, high = y.min(), y.max()
    if y.dtype.kind == "f":
        if not (np.isfinite(low) and np.isfinite(high)):
            require_finite(y.astype(np.float64), "y")
        if (y != np.rint(y)).any():
            raise ValueError(
                "Unknown label type: continuous. A classifier needs discrete classes, but y has "
                "fractional values; use a regressor for those."
            )
    if -(2**30) < int(low) <= int(high) < min(2**30, int(low) + 2**16):
        return _encode_by_counting(y, int(low), int(high))
    return _encode_by_search(y)


def _encode_by_counting(y: Array, low: int, high: int) -> tuple[Array, Codes]:
    codes = y.astype(np.int32)
    if low:
        codes -= low
    present = np.ones(high - low + 1, bool) if high - low < 2 else np.bincount(codes) > 0
    if not present.all():
        codes = (np.cumsum(present, dtype=np.int32) - 1).take(codes)
    return (np.flatnonzero(present) + low).astype(y.dtype), codes


def _encode_by_search(y: Array) -> tuple[Array, Codes]:
    classes = np.unique(y[:: len(y) // 1024 + 1])
    codes, missed = _search(classes, y)
    if len(missed):
        classes = np.union1d(classes, missed)
        codes, _ = _search(classes, y)
    return classes, codes


def _search(classes: Array, y: Array) -> tuple[Codes, Array]:
    """Each label's position, and the labels not found. Ctrl-C is seen between blocks."""
    codes, missed = np.empty(len(y), np.int32), [y[:0]]
    for begin in range(0, len(y), _SEARCH_BLOCK):
        labels = y[begin : begin + _SEARCH_BLOCK]
        codes[begin : begin + _SEARCH_BLOCK] = found = np.searchsorted(classes, labels)
        missed.append(labels[classes.take(found, mode="clip") != labels])
    return codes, np.concatenate(missed)


def _encode_objects(labels: list[Any]) -> tuple[Array, Codes]:
    try:
        distinct = set(labels)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y needs one label for each row ({error}).") from None
    if all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
        if (numbers := np.array(labels)).dtype.kind == "O":
            raise ValueError("Unknown label type: y has integers beyond 64 bits. Use strings.")
        return encode_labels(numbers, len(labels))
    for label in distinct:
        if label is None or (str(label) in ("nan", "<NA>") and not isinstance(label, str)):
            raise ValueError("Input y contains NaN or None. Drop the rows that have no label.")
    if not all(isinstance(label, str) for label in distinct):
        kinds = sorted({type(label).__name__ for label in distinct})
        raise ValueError(
            f"Unknown label type: y holds {' and '.join(kinds)}. Use only strings or only numbers."
        )
    code_of = {label: code for code, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int32, len(labels))
    return np.array(list(code_of), dtype=object), codes
