"""How many threads a call may use, ours and BLAS's."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import threadpoolctl
lazy import joblib
lazy import numpy as np
lazy from scipy.linalg import lapack

from nearplane._version import __version__

# A little more than the OpenBLAS in NumPy's or SciPy's wheel maps for its own use.
_BLAS_SCRATCH_BYTES = 34 << 20

_limit: int | None = None


@cache
def _default_limit() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    return joblib.cpu_count()  # It knows affinity masks and container quotas.


def thread_count(n_jobs: int | None = None) -> int:
    """Return the number of threads for one call.

    None means all that are allowed, -2 all but one, and so on. The limit is the one set through
    threadpoolctl, else OMP_NUM_THREADS, else the cores that this process may use.
    """
    limit = _limit or _default_limit()
    if n_jobs is None:
        return limit
    if n_jobs == 0:
        raise ValueError("n_jobs == 0 has no meaning; use None for all cores or 1 for one.")
    return int(min(n_jobs, limit) if n_jobs > 0 else max(limit + 1 + n_jobs, 1))


class _Controller(threadpoolctl.LibController):
    """Lets `threadpoolctl.threadpool_limits` set our limit."""

    user_api = internal_api = "nearplane"
    # threadpoolctl finds a controller through a loaded library. Our extension loads late, and
    # never on the Numba back end, so this names NumPy's, which is there whenever data is.
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        return thread_count()

    def set_num_threads(self, num_threads: int) -> None:
        global _limit
        _limit = max(int(num_threads), 1)

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_Controller)


class _BlasSetting(NamedTuple):
    """The thread count of one BLAS library, for the calling thread or the whole process."""

    read: Callable[[], int]
    write: Callable[[int], object]
    per_thread: bool


def _blas_setting(library: Any) -> _BlasSetting:
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        # threadpoolctl lets only the first thread that sets this change it again, but here the
        # thread that restores it is whichever finishes last. So this calls OpenBLAS itself.
        getter = next(name for name in library.check_symbols if hasattr(library.dynlib, name))
        setter = getattr(library.dynlib, getter.replace("_get_", "_set_"))
        return _BlasSetting(library.get_num_threads, setter, per_thread=False)
    per_thread = library.internal_api in ("mkl", "openblas")
    return _BlasSetting(library.get_num_threads, library.set_num_threads, per_thread)


@cache
def _start_blas() -> None:
    """Load NumPy's and SciPy's BLAS, and have each take its scratch memory.

    OpenBLAS takes it at first use, and ends the process or hangs if there is none. Trying the
    allocation first makes that a MemoryError.
    """
    for factorise in (np.linalg.cholesky, lapack.dpotrf):
        np.empty(_BLAS_SCRATCH_BYTES, np.uint8)
        factorise(np.eye(2))


@cache
def _blas_settings(per_thread: bool) -> list[_BlasSetting]:
    _start_blas()
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    return [s for s in map(_blas_setting, libraries) if s.per_thread == per_thread]


def _limit_blas(per_thread: bool) -> ExitStack:
    """Set one thread; closing the result restores the earlier counts."""
    undo = ExitStack()
    for setting in _blas_settings(per_thread):
        if (before := setting.read()) != 1:
            undo.callback(setting.write, before)
            setting.write(1)
    return undo


_blas_lock = threading.Lock()
_blas_users: list[int] = []
_blas_undo = ExitStack()


def _leave_blas_limit(thread: int) -> None:
    _blas_users.remove(thread)
    if not _blas_users:
        _blas_undo.close()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS and LAPACK to one thread; may be nested and used from several threads.

    Their results change with the thread count, and their threads spin for 100 ms afterwards, on
    the cores that ours need. Where the setting is process-wide, the last user restores it.
    """
    with _blas_lock:
        if not _blas_users:
            _blas_undo.push(_limit_blas(per_thread=False))
        _blas_users.append(threading.get_ident())
    try:
        with _limit_blas(per_thread=True):
            yield
    finally:
        with _blas_lock:
            _leave_blas_limit(threading.get_ident())


def _forget_other_threads() -> None:
    global _blas_lock
    _blas_lock = threading.Lock()
    for thread in [user for user in _blas_users if user != threading.get_ident()]:
        _leave_blas_limit(thread)
    _default_limit.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
