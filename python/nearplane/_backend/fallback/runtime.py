"""Compilation and threads for the Numba back end.

Compiled code cannot see Ctrl-C, so each compiled call must be short (under about 0.1 s) and the
long loops must be in Python. Numba's own `parallel=True` is unsafe after a fork and with
concurrent callers, so threads are Python's, around calls that release the GIL.
"""

import threading
from collections.abc import Callable
from typing import Any, cast

import numba

from nearplane._types import Array


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    options.update(nogil=True, error_model="numpy")
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Numba found no folder where it may write its cache.
        return cast(Function, numba.njit(**options)(function))


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, keeping its floating-point operations exactly as written."""
    return _compile(function)


def jit_inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """`jit` for a step of an inner loop, where a call would count references to its arrays."""
    return _compile(function, forceinline=True)


def jit_reordered[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, letting it reorder sums so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract"})


def read_only(array: Array) -> Array:
    """A read-only view, so that one compiled signature serves writable inputs and mapped ones."""
    view = array.view()
    view.flags.writeable = False
    return view


def parallel_for(count: int, task: Callable[[int], object], threads: int) -> None:
    """Call `task(i)` for each i below `count`. After an error or Ctrl-C no new task starts."""
    indices = iter(range(count))
    errors: list[BaseException] = []

    def work() -> None:
        try:
            for index in indices:
                if errors:
                    return
                task(index)
        except BaseException as error:
            errors.append(error)

    workers = [threading.Thread(target=work) for _ in range(min(count, threads) - 1)]
    try:
        for worker in workers:
            worker.start()
        work()
        for worker in workers:
            worker.join()
    except BaseException as error:
        errors.append(error)
    if errors:
        raise errors[0]


def parallel_blocks(
    size: int, block: int, task: Callable[[int, int], object], threads: int
) -> None:
    """Call `task(begin, end)` on consecutive blocks of `range(size)`."""
    parallel_for(-(-size // block), lambda i: task(i * block, min(size, (i + 1) * block)), threads)
