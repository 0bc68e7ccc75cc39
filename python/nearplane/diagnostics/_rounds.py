"""Running many independent fits, with results that do not depend on where they run."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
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

    def __init__(self, estimator: Any, /, **parameters: Any) -> None:
        self.estimator = clone(estimator).set_params(**clone(parameters, safe=False))
        # The parts are nested estimators and splitters.
        parts = self.estimator, *self.estimator.get_params().values()
        self._unseeded = [
            part for part in parts if getattr(part, "__dict__", {}).get("random_state", 0) is None
        ]

    def new(self, rng: np.random.Generator) -> Any:
        # Copied together, the parts in the list are those of the new model.
        model, unseeded = copy.deepcopy((self.estimator, self._unseeded))
        for part in unseeded:
            part.random_state = int(rng.integers(2**31))
        return model


def run_tasks[Result](
    task: Callable[[int], Result],
    count: int,
    templates: Sequence[Template],
    n_jobs: int | None,
    progress: bool | None,
) -> Iterator[Result]:
    """Yield `task(i)`, which fits a copy of a template, for each i below `count`, in order."""
    thread_safe = all(_suits_threads(template.estimator) for template in templates)
    with progress_bar(progress, count, type(templates[0].estimator).__name__, "fit") as advance:
        for result in _schedule(task, count, thread_count(n_jobs), thread_safe):
            advance(1)
            yield result


def _suits_threads(estimator: Any) -> bool:
    """Whether its fits are known to release the GIL and to share no state.

    scikit-learn's LinearSVC, and its SVC with probabilities, draw from one generator for the
    whole process, so threads would change their results.
    """
    if type(estimator) is Pipeline:
        *transformers, last = (step for _, step in estimator.steps)
        packages = [type(step).__module__ for step in transformers]
        return all(p.startswith("sklearn.preprocessing") for p in packages) and _suits_threads(last)
    if type(estimator) in (SVC, SVR, DecisionTreeClassifier, DecisionTreeRegressor):
        return getattr(estimator, "probability", None) != True  # noqa: E712 - it may be a string.
    return isinstance(estimator, Estimator)


def _schedule[Result](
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


def _run_batch[Result](task: Callable[[int], Result], batch: range) -> list[Result]:
    with single_threaded_blas():  # Its results change with its thread count.
        return [task(index) for index in batch]
