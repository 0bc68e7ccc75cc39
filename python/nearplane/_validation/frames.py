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


def describe_name_mismatch(names: list[str], fitted: list[str]) -> str:
    """In scikit-learn's words, which its estimator checks require."""
    lines = []
    for heading, odd in (
        ("unseen at fit time", sorted(set(names) - set(fitted))),
        ("seen at fit time, yet now missing", sorted(set(fitted) - set(names))),
    ):
        if odd:
            shown = odd if len(odd) <= 5 else [*odd[:5], "..."]
            lines += [f"Feature names {heading}:", *(f"- {name}" for name in shown)]
    details = "\n".join(lines) or "Feature names must be in the same order as they were in fit."
    return f"The feature names should match those that were passed during fit.\n{details}\n"


def _is_frame_of(library: str, X: Any) -> bool:
    return type(X) is getattr(sys.modules.get(library), "DataFrame", None)
