"""The peak memory of SVC.fit on 200,000 rows. Run with `python -m benchmarks.svm_memory`."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from nearplane import SVC

N_ROWS, N_FEATURES = 200_000, 20


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(cache_size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, N_FEATURES))
    y = X[:, 0] + X[:, 1] * X[:, 2] > 0
    SVC().fit(X[:300], y[:300])
    before, start = megabytes("VmRSS"), time.perf_counter()
    model = SVC(cache_size=cache_size).fit(X, y)
    seconds, growth = time.perf_counter() - start, megabytes("VmHWM") - before
    return f"| {cache_size} MB | {growth:.0f} MB | {seconds:.1f} s | {len(model.support_)} |"


if __name__ == "__main__":
    print(f"X takes {N_ROWS * N_FEATURES * 8 / 2**20:.0f} MB.\n")
    print("| cache_size | peak growth | time | support vectors |\n| --- | --- | --- | --- |")
    # A process each, because a peak cannot be reset.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print(*pool.map(measure, (20, 200)), sep="\n")
