"""The versioned state that pickle and model files share.

A state is a dictionary of plain values: arrays, numbers, strings, None, lists, tuples,
dictionaries, SciPy CSR matrices and other `Persistent` objects. The names of our classes and of
their attributes are part of the format. To change one, raise FORMAT_VERSION and convert the
older state in `__setstate__`.
"""

import dataclasses
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearplane._version import __version__

FORMAT_VERSION = 1
FORMAT_KEY = "_nearplane_format"

persistent_classes: dict[str, type[Persistent]] = {}


def check_format_version(found: object) -> None:
    if found != FORMAT_VERSION:
        raise ValueError(
            f"This model is stored in format version {found!r}, but nearplane {__version__} "
            f"reads version {FORMAT_VERSION}. Open it with the release that wrote it, or a later "
            "one."
        )


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("nearplane.")


class Persistent:
    """Base of the estimators, and of the dataclasses that they keep as fitted state.

    Such a dataclass stores only its fields, so it can derive others with `cached_property`.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if _is_ours(cls):
            known = persistent_classes.setdefault(cls.__name__, cls)
            if known.__module__ != cls.__module__:
                raise TypeError(f"{cls.__name__} already names a class in {known.__module__}.")

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self)
        if dataclasses.is_dataclass(self) and _is_ours(type(self)):
            state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {**state, FORMAT_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        # A user's subclass may write a state of its own, with no version.
        if FORMAT_KEY in state or _is_ours(type(self)):
            check_format_version(state.pop(FORMAT_KEY, None))
        vars(self).update({name: aligned(value) for name, value in state.items()})


def aligned(value: Any) -> Any:
    """Dask unpickles arrays where they lie in a network buffer, which may be at any address."""
    if type(value) in (list, tuple):
        return type(value)(map(aligned, value))
    if isinstance(value, np.ndarray) and not value.flags.aligned:
        return value.copy(order="K")
    if issparse(value) and value.format == "csr":
        parts = value.data, value.indices, value.indptr
        value.data, value.indices, value.indptr = map(aligned, parts)
    return value
