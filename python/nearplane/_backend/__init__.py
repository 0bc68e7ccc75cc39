"""The choice between the C++ extension and the Numba fallback."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import cast

from nearplane._backend.contract import Backend

BACKEND_NAMES = ("cpp", "numba")

_active: Backend | None = None


def cpp_is_built() -> bool:
    return find_spec("nearplane._backend._core") is not None


def get_backend() -> Backend:
    """Return the back end in use, choosing it on the first call."""
    global _active
    if _active is None:
        _active = _load(os.environ.get("NEARPLANE_BACKEND", "").strip().lower() or _default_name())
    return _active


@contextmanager
def use_backend(name: str) -> Iterator[Backend]:
    """Switch the whole process to one back end for a while; for tests and benchmarks."""
    global _active
    previous, _active = _active, _load(name)
    try:
        yield _active
    finally:
        _active = previous


def _default_name() -> str:
    if cpp_is_built():
        return "cpp"
    warnings.warn(
        "nearplane was installed without its C++ extension and runs on the slower Numba back "
        "end. Reinstall it with a C++20 compiler, or set NEARPLANE_BACKEND=numba to choose this.",
        RuntimeWarning,
        stacklevel=2,
    )
    return "numba"


@cache
def _load(name: str) -> Backend:
    if name not in BACKEND_NAMES:
        raise ValueError(f"NEARPLANE_BACKEND must be 'cpp' or 'numba', not {name!r}.")
    if name == "numba":
        from nearplane._backend import fallback

        return fallback
    if not cpp_is_built():
        raise ImportError(
            "NEARPLANE_BACKEND=cpp, but nearplane was installed without its C++ extension. "
            "Reinstall it with a C++20 compiler, or use NEARPLANE_BACKEND=numba."
        )
    core = import_module("nearplane._backend._core")
    if isa := os.environ.get("NEARPLANE_ISA", "").strip().lower():
        if isa not in core.supported_isas():
            raise ValueError(
                f"NEARPLANE_ISA={isa!r} is not available here; choose from {core.supported_isas()}."
            )
        core.set_isa(isa)
    return cast(Backend, core)
