"""How long Ctrl-C could wait: the longest stretch of a job in which Python handles no signal.

python -m benchmarks.interrupts [words that a job's name must have]
"""

import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import nearplane

WATCH_SECONDS = 1.5

# An estimator, its parameters, and the rows and columns to fit. Negative columns mean sparse.
JOBS: list[tuple[str, dict[str, Any], int, int]] = [
    ("KNeighborsClassifier", {}, 5_000_000, 3),
    ("KNeighborsRegressor", {}, 300_000, 200),
    ("KNeighborsClassifier", {"metric": "cosine"}, 200_000, -50_000),
    ("KNeighborsClassifier", {"algorithm": "prototypes"}, 300_000, 100),
    ("KNeighborsClassifier", {"algorithm": "lsh"}, 300_000, 100),
    ("KNeighborsClassifier", {"algorithm": "truncated_tree"}, 300_000, 100),
    ("NearestPrototypeClassifier", {}, 300_000, 100),
    ("KNeighborsClassifierCV", {}, 300_000, 5),
    ("SVC", {}, 200_000, 50),
    ("SVC", {"probability": True}, 10_000, 50),
    ("SVC", {"kernel": "linear"}, 200_000, 100),
    ("SVC", {}, 50_000, -50_000),
    ("SVR", {"kernel": "poly"}, 50_000, 8),
    ("SVCCV", {}, 10_000, 50),
    ("LinearSVC", {}, 1_000_000, 50),
    ("LinearSVC", {"loss": "hinge"}, 1_000_000, 50),
    ("LogisticRegression", {}, 50_000, 1_000),
    ("LogisticRegression", {"l1_ratio": 1}, 200_000, -50_000),
    ("Perceptron", {}, 1_000_000, 50),
    ("LinearRegression", {}, 50_000, 1_000),
    ("Ridge", {}, 200_000, -50_000),
]


class EnoughError(Exception):
    pass


def longest_deaf_stretch(call: Callable[[], object]) -> tuple[float, str]:
    """Watch the start of `call`. Return the seconds, and the line at which the stretch ended."""
    start = last = time.perf_counter()
    worst = 0.0, ""

    def notice(_: int, frame: Any) -> None:
        nonlocal last, worst
        now = time.perf_counter()
        worst = max(worst, (now - last, f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"))
        last = now
        if now - start > WATCH_SECONDS:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise EnoughError

    signal.signal(signal.SIGALRM, notice)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    with suppress(EnoughError):
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    return max(worst, (time.perf_counter() - last, "unwinding"))


def data(n_rows: int, n_cols: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    if n_cols > 0:
        X = rng.standard_normal((n_rows, n_cols), np.float32)
    else:
        places = np.repeat(np.arange(n_rows), 30), rng.integers(-n_cols, size=30 * n_rows)
        X = sparse.csr_array((rng.normal(size=30 * n_rows), places))
    signal_part = X @ rng.standard_normal(X.shape[1], np.float32)
    return X, (signal_part > rng.normal(size=n_rows) * signal_part.std()) * 1


def calls(model: Any, X: Any, y: Any) -> Iterator[tuple[str, Callable[[], object]]]:
    model.fit(X[:400], y[:400]).predict(X[:400])  # Imports and compiles.
    yield "fit", partial(model.fit, X, y)
    yield "predict", partial(model.predict, X)


def main() -> None:
    warnings.simplefilter("ignore")
    for name, parameters, n_rows, n_cols in JOBS:
        model = getattr(nearplane, name)(**parameters)
        title = f"{model}, {n_rows} x {abs(n_cols)}{' sparse' * (n_cols < 0)}"
        if all(word in title for word in sys.argv[1:]):
            for method, call in calls(model, *data(n_rows, n_cols)):
                seconds, place = longest_deaf_stretch(call)
                print(f"{seconds * 1e3:5.0f} ms  {method:<8}{title:<72}{place}", flush=True)


if __name__ == "__main__":
    main()
