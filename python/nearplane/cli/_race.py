"""Timing our estimators beside scikit-learn's, for `demo` and `bench`."""

import time
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

# Lets the previous contestant's OpenMP and BLAS threads stop spinning.
_PAUSE_SECONDS = 0.15
_REPEAT_SECONDS = 0.2


class Entry(NamedTuple):
    """A class that both libraries have, with its parameters."""

    module: str
    name: str
    parameters: dict[str, Any]


class _Result(NamedTuple):
    score: float
    seconds: float


def print_header(score_name: str) -> None:
    libraries = f"{'nearplane':>12}{'scikit-learn':>14}"
    print(f"{'':<22}{score_name:>26}{'time to fit and predict':>26}")
    print(f"{'':<22}{libraries}{libraries}  speed-up")


def print_race(entry: Entry, X_train: Any, X_test: Any, y_train: Any, y_test: Any) -> None:
    """Print one row: the test score and the best time of each library's class."""

    def measure(library: str) -> _Result:
        kind = getattr(import_module(f"{library}.{entry.module}"), entry.name)
        model = kind(**entry.parameters)
        if library == "sklearn" and entry.module == "neighbors":
            model.set_params(n_jobs=-1)
        seconds = _best_time(lambda: model.fit(X_train, y_train).predict(X_test))
        return _Result(model.score(X_test, y_test), seconds)

    ours = measure("nearplane")
    with warnings.catch_warnings(action="ignore"):
        theirs = measure("sklearn")
    print(
        f"{entry.name:<22}{ours.score:>12.4f}{theirs.score:>14.4f}{ours.seconds * 1e3:>9.1f} ms"
        f"{theirs.seconds * 1e3:>11.1f} ms{theirs.seconds / ours.seconds:>9.1f}x",
        flush=True,
    )


def _best_time(call: Callable[[], object]) -> float:
    """At least two rounds, as the first may import or compile."""
    time.sleep(_PAUSE_SECONDS)
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < _REPEAT_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
