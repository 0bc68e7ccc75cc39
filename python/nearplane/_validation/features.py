"""Validation of X. Clean arrays take a short path around scikit-learn's checks (120 us a call)."""

from collections.abc import Callable
from typing import Any, Literal, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, validate_data

from nearplane._backend import get_backend
from nearplane._threads import thread_count
from nearplane._types import Array, DataLike, Features
from nearplane._validation.frames import describe_name_mismatch, plain_column_names, plain_values
from nearplane._validation.sparse import canonical_csr

# Scratch memory for one block of queries: enough rows to keep many threads busy.
BLOCK_BYTES = 32 << 20

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def check_features(
    estimator: Any,
    X: DataLike,
    *,
    reset: bool,
    finite: bool = True,
    dtype: Any = None,
    any_layout: bool = False,
) -> Features:
    """Return all of `X` as C-contiguous floats or canonical CSR, copying only if it must.

    `reset` records the number and names of the columns on the estimator; otherwise they are
    compared with the record. float32 stays float32 and all else becomes float64, unless `dtype`
    says which. With `finite=False` the caller must call `require_finite` if its own pass over
    `X` meets a NaN or an infinity. With `any_layout=True` a dense `X` keeps its strides.
    """
    X = check_columns(estimator, X, reset)
    return as_floats(X, finite, dtype, any_layout, _threads_of(estimator))


def check_matrix(
    X: DataLike, *, finite: bool = True, dtype: Any = None, any_layout: bool = False
) -> Features:
    """`check_features` for a matrix that belongs to no estimator."""
    return as_floats(as_numeric(X, None), finite, dtype, any_layout, thread_count())


def map_blocks[Result: Array | tuple[Array, ...]](
    estimator: Any,
    X: DataLike,
    compute: Callable[[Features], Result],
    *,
    row_bytes: int = 0,
    finite: bool = True,
    dtype: Any = None,
    any_layout: bool = False,
) -> Result:
    """Check that `estimator` is fitted, and apply `compute` to `X` in validated blocks of rows.

    `compute` returns an array, or a tuple of arrays, with one entry for each row, and uses about
    `row_bytes` of memory for each. Memory beyond the result is then bounded, whatever the size,
    dtype and layout of `X`. The other options are those of `check_features`.
    """
    estimator._check_fitted()
    X = check_query_columns(estimator, X)
    threads = _threads_of(estimator)
    n_rows = X.shape[0]
    step = rows_per_block(X, row_bytes)
    if n_rows <= step:
        return compute(as_floats(X, finite, dtype, any_layout, threads))

    outputs: list[Array] = []
    for begin in range(0, n_rows, step):
        result = compute(as_floats(X[begin : begin + step], finite, dtype, any_layout, threads))
        parts = result if isinstance(result, tuple) else (result,)
        outputs = outputs or [np.empty((n_rows, *part.shape[1:]), part.dtype) for part in parts]
        for output, part in zip(outputs, parts, strict=True):
            output[begin : begin + step] = part
    return cast(Result, tuple(outputs) if isinstance(result, tuple) else outputs[0])


def rows_per_block(X: Any, row_bytes: int) -> int:
    """How many rows fit the scratch memory, as floats and with `row_bytes` more for each."""
    dense = isinstance(X, (np.ndarray, _UnconvertedRows))
    input_bytes = 8 * X.shape[1] if dense else 12 * X.nnz // X.shape[0] + 8
    return max(BLOCK_BYTES // (input_bytes + row_bytes), 1)


def require_finite(X: Features, name: str = "X", threads: int = 1) -> None:
    """Raise a ValueError that names the first NaN or infinity in an array of floats, if any."""
    dense = isinstance(X, np.ndarray)
    values = (X if dense else X.data[: X.nnz]).ravel()
    if get_backend().arrays.all_finite(values, threads):
        return
    first = 0
    while (finite := np.isfinite(values[first : first + BLOCK_BYTES])).all():
        first += BLOCK_BYTES
    first += int(finite.argmin())
    problem = "NaN" if np.isnan(values[first]) else f"infinity or a value too large for {X.dtype!r}"
    # No row is named, because X may be one block of what the user passed.
    place = (
        f", in column {first % X.shape[1] if dense else X.indices[first]}" if X.ndim == 2 else ""
    )
    raise ValueError(f"Input {name} contains {problem}{place}. Drop or impute such values first.")


def require_unmasked(values: DataLike, name: str) -> None:
    """Converting a masked array would uncover whatever lies under its mask."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"Input {name} has masked values. Drop or impute such values first.")


def _threads_of(estimator: Any) -> int:
    return thread_count(getattr(estimator, "n_jobs", None))


class _UnconvertedRows:
    """More than one block of rows that become numbers only by a copy, made as they are sliced."""

    def __init__(self, estimator: Any, X: Any) -> None:
        self.shape, self._estimator, self._rows = X.shape, estimator, getattr(X, "iloc", X)

    def __getitem__(self, rows: slice) -> Any:
        return check_columns(self._estimator, self._rows[rows], reset=False)


def check_query_columns(estimator: Any, X: DataLike) -> Any:
    """`check_columns` for a caller that takes `rows_per_block` rows at a time."""
    copied = X.dtype.kind == "O" if isinstance(X, np.ndarray) else plain_column_names(X)
    if copied and len(X.shape) == 2 and len(X) > max(BLOCK_BYTES // max(8 * X.shape[1], 1), 1):
        return _UnconvertedRows(estimator, X)
    return check_columns(estimator, X, reset=False)


def check_columns(estimator: Any, X: DataLike, reset: bool) -> Any:
    """Check the shape and names of `X`, leaving its values in whatever numeric form they have."""
    numeric = as_numeric(X, estimator) if isinstance(X, np.ndarray) or issparse(X) else None
    if numeric is not None and "feature_names_in_" not in vars(estimator):
        if reset:
            estimator.n_features_in_ = numeric.shape[1]
        if numeric.shape[1] == getattr(estimator, "n_features_in_", None):
            return numeric
    if numeric is None and (names := plain_column_names(X)):
        _check_names(estimator, X, names, reset)
        return as_numeric(X, estimator) if (values := plain_values(X)) is None else values
    if numeric is None and not hasattr(X, "columns"):
        X = numeric = as_numeric(X, estimator)
    # A frame's names come first: a missing column explains more than the NaN it leaves behind.
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return as_numeric(X, estimator) if numeric is None else numeric


def _check_names(estimator: Any, frame: Any, names: list[str], reset: bool) -> None:
    if reset:
        estimator.n_features_in_ = len(names)
        estimator.feature_names_in_ = np.array(names, dtype=object)
    elif not hasattr(estimator, "feature_names_in_"):
        validate_data(estimator, frame, reset=False, skip_check_array=True)
    elif names != (fitted := list(estimator.feature_names_in_)):
        # Not left to scikit-learn, whose older versions see no names in a Polars frame.
        raise ValueError(describe_name_mismatch(names, fitted))


def as_numeric(X: DataLike, estimator: Any) -> Any:
    if type(X) is np.memmap:
        X = np.asarray(X)
    elif type(X) is not np.ndarray:
        require_unmasked(X, "X")
        X = canonical_csr(X) if issparse(X) else X
    plain = type(X) is np.ndarray or issparse(X)
    if plain and X.ndim == 2 and X.dtype.kind in "fiub" and 0 not in X.shape:
        return X
    X = check_array(
        X, accept_sparse="csr", ensure_all_finite=False, estimator=estimator, input_name="X"
    )
    if X.dtype.kind == "O":  # A list that holds None.
        X = X.astype(np.float64)
    if X.dtype.kind not in "fiub":
        raise ValueError(f"X has dtype {X.dtype}; convert it to real numbers first.")
    return canonical_csr(X) if issparse(X) else X


def as_floats(X: Any, finite: bool, dtype: Any, any_layout: bool, threads: int) -> Features:
    if dtype is None:
        dtype = _FLOAT32 if X.dtype.char == "f" else _FLOAT64
    if X.dtype != dtype:
        with np.errstate(over="ignore"):  # Reported as an infinity, by the check that follows.
            X = X.astype(dtype) if issparse(X) else _converted(X, dtype, "K" if any_layout else "C")
    elif isinstance(X, np.ndarray) and not (
        (any_layout or X.flags.c_contiguous) and X.flags.aligned
    ):
        X = get_backend().arrays.copy_to_rows(X, threads)
    if finite:
        require_finite(X, "X", threads)
    return X


def _converted(X: Array, dtype: Any, order: Literal["C", "K"]) -> Array:
    """`astype` in blocks of rows, between which Ctrl-C is seen."""
    result = np.empty_like(X, dtype, order)
    step = rows_per_block(X, 0)
    for begin in range(0, len(X), step):
        result[begin : begin + step] = X[begin : begin + step]
    return result
