"""Dask arrays and data frames as lists of delayed blocks of rows.

Whatever the workers hold is the result of a task, never scattered data, so the scheduler can make
it again when a worker dies.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da

from nearplane._types import DataLike

# How many results one task merges.
_FAN_IN = 8


def is_frame(X: DataLike) -> bool:
    return hasattr(X, "map_partitions")


def whole_rows(X: DataLike) -> Any:
    """`X` as a Dask collection in which each block has all columns."""
    if not dask.is_dask_collection(X):
        raise ValueError(f"X must be a Dask array or data frame, not {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}.")
    return X if is_frame(X) or X.numblocks[1] == 1 else X.rechunk({1: -1})


def blocks_of(collection: Any) -> list[Any]:
    blocks = collection.to_delayed()
    return blocks if is_frame(collection) else list(blocks.ravel())


def blocks_beside(X: Any, values: DataLike, name: str) -> list[Any]:
    """`values`, with one entry for each row of `X`, cut where `X` is cut."""
    if values is None:
        return [None] * X.npartitions
    sizes_known = not is_frame(X) and not math.isnan(X.shape[0])
    if sizes_known and is_frame(values):
        values = values.to_dask_array(lengths=True)
    if not is_frame(values):
        values = da.asarray(values)
        if sizes_known and values.shape[0] == X.shape[0]:
            values = values.rechunk({0: X.chunks[0]})
        if values.ndim == 2 and values.numblocks[1] > 1:
            values = values.rechunk({1: -1})
    if values.npartitions != X.npartitions:
        raise ValueError(f"{name} must have the same rows as X, in the same partitions.")
    return blocks_of(values)


def merge_all(merge: Callable[..., Any], parts: Sequence[Any]) -> Any:
    """Delay `merge(*parts)` as a tree of tasks that keeps the parts' order."""
    while True:
        groups = [parts[begin : begin + _FAN_IN] for begin in range(0, len(parts), _FAN_IN)]
        parts = [dask.delayed(merge)(*group) for group in groups]
        if len(parts) == 1:
            return parts[0]


def shared(value: Any) -> Any:
    """A task of its own for `value`, so that each worker fetches it once."""
    return dask.delayed(value, traverse=False, pure=False)
