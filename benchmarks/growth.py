"""Time and peak memory at a usual size and at ten times the rows: `python -m benchmarks.growth`."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import nearplane

N_QUERIES = 2000
# An estimator, its parameters, the usual rows, the columns, and how its time should grow.
JOBS: list[tuple[str, dict[str, Any], int, int, str]] = [
    ("KNeighborsClassifier", {}, 500_000, 3, "n log n"),
    ("KNeighborsRegressor", {}, 50_000, 64, "n"),
    ("NearestPrototypeClassifier", {}, 20_000, 32, "n to n^2"),
    ("SVC", {}, 5_000, 20, "n^2"),
    ("SVR", {}, 4_000, 20, "n^2"),
    ("LinearSVC", {}, 500_000, 24, "n"),
    ("LogisticRegression", {}, 500_000, 24, "n"),
    ("Perceptron", {"max_iter": 10, "tol": None}, 300_000, 24, "n"),
    ("LinearRegression", {}, 500_000, 24, "n"),
]


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def measure(job: int, factor: int) -> None:
    """Print the seconds of a fit and a prediction, and the megabytes that they add at the peak."""
    name, parameters, n_rows, n_cols, _ = JOBS[job]
    rng = np.random.default_rng(0)
    X = rng.standard_normal((factor * n_rows, n_cols))
    y = (X[:, 0] + X[:, 1] + rng.standard_normal(len(X)) > 0) * 1
    model = getattr(nearplane, name)(**parameters)
    model.fit(X[:500], y[:500]).predict(X[:500])
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = megabytes("VmRSS"), time.perf_counter()
    model.fit(X, y).predict(X[:N_QUERIES])
    print(time.perf_counter() - start, megabytes("VmHWM") - before)


def main() -> None:
    print("| estimator | usual size | expected | time | at 10x | memory | at 10x | X at 10x |")
    print("| --- " * 8 + "|")
    for job, (name, _, n_rows, n_cols, expected) in enumerate(JOBS):
        command = [sys.executable, "-m", "benchmarks.growth", str(job)]
        outputs = (subprocess.check_output([*command, factor]) for factor in ("1", "10"))
        times, sizes = zip(*(map(float, output.split()) for output in outputs), strict=True)
        cells = [f"{t:.3f} s" for t in times] + [
            f"{size:.0f} MB" for size in (*sizes, 80e-6 * n_rows * n_cols)
        ]
        print(f"| {name} | {n_rows} x {n_cols} | {expected} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    measure(*map(int, sys.argv[1:])) if sys.argv[1:] else main()
