"""From any SciPy sparse matrix to canonical CSR or an array."""

from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearplane._types import Array

MAX_SPARSE_COLUMNS = 2**31 - 1


def canonical_csr(X: Any) -> Any:
    """Return `X` as CSR with sorted, distinct columns in each row. `X` itself is not changed."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected 2D input, got a sparse array of shape {X.shape}. Reshape your data to one "
            "row for each sample."
        )
    if X.shape[1] > MAX_SPARSE_COLUMNS:
        raise ValueError(
            f"X has {X.shape[1]} columns; sparse input may have at most {MAX_SPARSE_COLUMNS}."
        )
    require_well_formed(X, "X")
    X = X.tocsr()
    if not _columns_increase(X):
        X = X.copy()
        X.sum_duplicates()
    return X


def as_dense(values: Any, name: str = "X") -> Any:
    """Return a sparse matrix as an array, and anything else as it is."""
    if not issparse(values):
        return values
    require_well_formed(values, name)
    return values.toarray()


def require_well_formed(values: Any, name: str) -> None:
    """SciPy's conversions trust the indices, and write out of bounds if they are wrong."""
    if issparse(values) and not is_well_formed(values):
        raise ValueError(
            f"{name} is a malformed {values.format.upper()} matrix: its index arrays do not fit "
            f"its shape {values.shape} and its stored values."
        )


def is_well_formed(X: Any) -> bool:
    """Whether the index arrays of a sparse matrix agree with its shape."""
    check = _CHECKS.get(X.format)
    return check is None or bool(check(X))


def _compressed_fits(X: Any) -> Any:
    block = X.data.shape[1:] if X.format == "bsr" else (1, 1)
    if X.data.ndim != (3 if X.format == "bsr" else 1) or 0 in block:
        return False
    n_major, n_minor = X.shape[::-1] if X.format == "csc" else (1, *X.shape)[-2:]
    offsets = X.indptr
    return (
        n_major % block[0] == n_minor % block[1] == 0
        and offsets.dtype.kind == "i"
        and offsets.shape == (n_major // block[0] + 1,)
        and offsets[0] == 0
        and offsets[-1] <= min(len(X.indices), len(X.data))
        and (offsets[1:] >= offsets[:-1]).all()
        and _all_below(X.indices[: offsets[-1]], n_minor // block[1])
    )


def _coordinates_fit(X: Any) -> bool:
    return all(
        indices.shape == X.data.shape and _all_below(indices, size)
        for indices, size in zip(X.coords, X.shape, strict=True)
    )


def _diagonals_fit(X: Any) -> bool:
    # A diagonal may lie outside the matrix, but not so far that SciPy's sums of indices wrap.
    limit = np.iinfo(np.int32 if max(X.shape) < 2**30 else np.int64).max - max(X.shape)
    return (
        X.data.ndim == 2
        and X.offsets.dtype.kind == "i"
        and X.offsets.shape == X.data.shape[:1]
        and all(abs(offset) <= limit for offset in X.offsets.tolist())
    )


def _lists_fit(X: Any) -> bool:
    return (
        X.rows.shape == X.data.shape == X.shape[:1]
        and list(map(len, X.rows)) == list(map(len, X.data))
        and _all_below(np.fromiter(chain.from_iterable(X.rows), np.int64), X.shape[1])
    )


# SciPy itself checks the keys of the one other format, DOK.
_CHECKS = {
    **dict.fromkeys(("csr", "csc", "bsr"), _compressed_fits),
    "coo": _coordinates_fit,
    "dia": _diagonals_fit,
    "lil": _lists_fit,
}


def _all_below(indices: Array, limit: int) -> bool:
    if indices.ndim != 1 or indices.dtype.kind != "i" or not indices.dtype.isnative:
        return False
    # Read as unsigned, a negative index is huge, so one pass checks both ends.
    return indices.size == 0 or int(indices.view(f"u{indices.itemsize}").max()) < limit


def _columns_increase(X: Any) -> bool:
    """SciPy caches `has_canonical_format`, which is then stale if the indices are edited."""
    columns = X.indices[: X.indptr[-1]]
    # Entry i is true if column i may follow the one before it, as the first of a row always may.
    in_order = np.empty(len(columns) + 1, bool)
    np.greater(columns[1:], columns[:-1], out=in_order[1:-1])
    in_order[X.indptr] = True
    return bool(in_order.all())
