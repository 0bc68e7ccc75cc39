"""A short path for ordinary data frames, on which scikit-learn's checks take 0.5 ms a call."""

import sys
from typing import Any

import numpy as np

from nearplane._types import Array

_POLARS_NUMBERS = {"Float32", "Float64"} | {
    f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)
}


def plain_column_names(X: Any) -> list[str] | None:
    """The names of a pandas or Polars frame that has rows, and distinct strings for names."""
    if not (_is_frame_of("pandas", X) or _is_frame_of("polars", X)) or len(X) == 0:
        return None
    names = X.columns if isinstance(X.columns, list) else X.columns.tolist()
    return names if set(map(type, names)) == {str} and len(set(names)) == len(names) else None


def plain_values(frame: Any) -> Array | None:
    """The values of such a frame, if every column has one of NumPy's numeric types."""
    if _is_frame_of("polars", frame):
        return frame.to_numpy() if set(map(str, frame.dtypes)) <= _POLARS_NUMBERS else None
    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    return None


def _is_frame_of(library: str, X: Any) -> bool:
    return type(X) is getattr(sys.modules.get(library), "DataFrame", None)
