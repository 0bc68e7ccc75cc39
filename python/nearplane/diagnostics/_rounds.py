"""Running many independent fits, with results that do not depend on where they run."""

import copy
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from nearplane._base import Estimator
from nearplane._progress import PROGRESS, progress_bar
from nearplane._threads import single_threaded_blas, thread_count
from nearplane._validation.parameters import (
    N_JOBS,
    NONE,
    RANDOM_STATE,
    Rule,
    instance_of,
    integer,
    one_of,
)

Result = TypeVar("Result")

# Starting worker processes and importing scikit-learn in them takes about this long.
_COLD_START_SECONDS = 1.5
_WARM_START_SECONDS = 0.05
# joblib keeps idle workers for five minutes.
_WORKER_LIFETIME_SECONDS = 280
# Threads gained nothing on shorter fits, which are mostly Python. A longer one would go on
# too long after Ctrl-C, which only the main thread sees.
_THREADED_TASK_SECONDS = (0.0015, 0.2)
# Tasks go to workers in batches of this length, which makes the hand-over negligible.
_BATCH_SECONDS = 0.02

_workers_alive_until = -np.inf

_RULES = {
    "estimator": Rule(
        lambda value: hasattr(value, "get_params") and hasattr(value, "predict"),
        "a scikit-learn estimator with a predict method",
    ),
    "loss": one_of("squared", "zero_one") | NONE,
    "n_rounds": integer(2, 2**31 - 1),
    "random_state": instance_of(np.random.Generator, "a Generator") | RANDOM_STATE,
    "n_jobs": N_JOBS,
    "progress": PROGRESS,
}


def check_options(function: str, **options: Any) -> None:
    for name, value in options.items():
        _RULES[name].check(value, name, function)


def root_seed(random_state: Any) -> int:
    """One number from which every round derives a generator of its own."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def round_generator(seed: int, number: int) -> np.random.Generator:
    return np.random.default_rng([seed, number])


class Template:
    """Makes unfitted copies of an estimator, seeding each `random_state` that was left as None."""

    def __init__(self, estimator: Any, **parameters: Any) -> None:
        self.estimator = clone(estimator).set_params(**clone(parameters, safe=False))
        settings = self.estimator.get_params().items()
        self._unseeded = [
            name
            for name, value in settings
            if value is None and name.rpartition("__")[2] == "random_state"
        ]
        # A splitter is no estimator, so its seed is not among the parameters.
        self._unseeded_splitters = [
            name
            for name, value in settings
            if hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None
        ]

    def new(self, rng: np.random.Generator) -> Any:
        model = copy.deepcopy(self.estimator)  # A fifth of the time of `clone`.
        if self._unseeded:
            model.set_params(**{name: int(rng.integers(2**31)) for name in self._unseeded})
        for name in self._unseeded_splitters:
            model.get_params()[name].random_state = int(rng.integers(2**31))
        return model


def run_tasks(
    task: Callable[[int], Result],
    count: int,
    estimator: Any,
    n_jobs: int | None,
    progress: bool | None,
) -> Iterator[Result]:
    """Yield `task(i)`, which fits a copy of `estimator`, for each i below `count`, in order."""
    with progress_bar(progress, count, type(estimator).__name__, "fit") as advance:
        # Only our estimators are known to be safe in threads: some of scikit-learn's share one
        # random generator across the process.
        for result in _schedule(
            task, count, thread_count(n_jobs), isinstance(estimator, Estimator)
        ):
            advance(1)
            yield result


def _schedule(
    task: Callable[[int], Result], count: int, workers: int, thread_safe: bool
) -> Iterator[Result]:
    """Start in this thread, and spread the rest out once that is seen to pay."""
    global _workers_alive_until
    spent, where = 0.0, None
    for done in range(1, count + 1):
        start = time.perf_counter()
        results = _run_batch(task, range(done - 1, done))
        # The first call also imports and compiles, so its time predicts nothing.
        spent += time.perf_counter() - start if done > 1 else 0
        yield from results
        seconds, remaining = spent / max(done - 1, 1), count - done
        if where := _better_place(seconds, remaining, min(workers, remaining), thread_safe):
            break
    if not where:
        return
    size = max(min(round(_BATCH_SECONDS / seconds), remaining // (2 * workers)), 1)
    batches = (range(begin, min(begin + size, count)) for begin in range(done, count, size))
    parallel = Parallel(min(workers, remaining), prefer=where, return_as="generator")
    for results in parallel(delayed(_run_batch)(task, batch) for batch in batches):
        yield from results
    if where == "processes":
        _workers_alive_until = time.monotonic() + _WORKER_LIFETIME_SECONDS


def _better_place(seconds: float, remaining: int, workers: int, thread_safe: bool) -> str | None:
    saving = seconds * remaining * (1 - 1 / max(workers, 1))
    shortest, longest = _THREADED_TASK_SECONDS
    if thread_safe and shortest < seconds < longest:
        return "threads" if saving > _BATCH_SECONDS else None
    warm = time.monotonic() < _workers_alive_until
    return "processes" if saving > (_WARM_START_SECONDS if warm else _COLD_START_SECONDS) else None


def _run_batch(task: Callable[[int], Result], batch: range) -> list[Result]:
    with single_threaded_blas():  # Its results change with its thread count.
        return [task(index) for index in batch]
