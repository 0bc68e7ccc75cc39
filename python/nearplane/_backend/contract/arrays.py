"""Passes over input arrays, and the form in which back ends take sparse ones."""

from typing import NamedTuple, Protocol

import numpy as np

from nearplane._types import Codes, Features, Floats, Indices


class Csr(NamedTuple):
    """Compressed sparse rows, with each row's columns increasing."""

    values: Floats
    columns: Codes
    offsets: Indices
    n_cols: int


type Rows = Floats | Csr


def as_rows(X: Features) -> Rows:
    """Return validated features in the form that back ends take, sharing what memory it can."""
    if isinstance(X, np.ndarray):
        return X
    stored = slice(X.indptr[-1])
    return Csr(
        np.ascontiguousarray(X.data[stored]),
        np.ascontiguousarray(X.indices[stored], dtype=np.int32),
        np.ascontiguousarray(X.indptr, dtype=np.int64),
        X.shape[1],
    )


class ArraysBackend(Protocol):
    def all_finite(self, values: Floats, threads: int) -> bool:
        """Whether a flat array is free of NaN and infinity."""

    def copy_to_rows(self, X: Floats, threads: int) -> Floats:
        """A C-contiguous copy of a matrix that may have any strides."""
