"""How many threads a call may use, ours and BLAS's."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import threadpoolctl

from nearplane._version import __version__

_limit: int | None = None


@cache
def _default_limit() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    import joblib  # Slow to import, but it knows affinity masks and container quotas.

    return joblib.cpu_count()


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


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 - SciPy's BLAS must be loaded before it can be found.

    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


_blas_lock = threading.Lock()
_blas_users: list[int] = []
_blas_threads_before: list[int] = []


def _leave_blas_limit(thread: int) -> None:
    _blas_users.remove(thread)
    if not _blas_users:
        for library, threads in zip(_blas_libraries(), _blas_threads_before, strict=True):
            library.set_num_threads(threads)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS and LAPACK to one thread; may be nested and used from several threads.

    Their results change with the thread count, and their threads spin for 100 ms afterwards, on
    the cores that ours need. The setting is process-wide, so the last user to leave restores it.
    """
    libraries = _blas_libraries()
    with _blas_lock:
        if not _blas_users:
            _blas_threads_before[:] = [library.get_num_threads() for library in libraries]
            for library in libraries:
                library.set_num_threads(1)
        _blas_users.append(threading.get_ident())
    try:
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
