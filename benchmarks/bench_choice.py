"""Query times under algorithm="auto", with the two exact methods as its rivals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.bench_scan import Search, check, gaussian, real
from benchmarks.harness import Case, suite
from nearplane import NearestNeighbors

N_QUERIES = 1000


def on_a_surface(n_rows: int, n_features: int, n_dimensions: int) -> Search:
    """Rows that depend smoothly on a few hidden coordinates."""
    rng = np.random.default_rng(0)
    hidden = rng.random((n_rows + N_QUERIES, n_dimensions))
    points = np.sin(hidden @ rng.normal(size=(n_dimensions, n_features))).astype(np.float32)
    return Search(points[:n_rows], points[n_rows:])


def standardised(name: str) -> Search:
    X, queries, _, _ = real(name, "float64")
    deviations = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    return Search(X / deviations, queries / deviations)


def query(algorithm: str, search: Search) -> Callable[[], Any]:
    model = NearestNeighbors(n_neighbors=search.k, algorithm=algorithm, metric=search.metric)
    return partial(model.fit(search.X).kneighbors, search.queries, return_distance=False)


def case(name: str, load: Callable[[], Search], k: int, metric: str = "euclidean") -> Case:
    def searched() -> Search:
        X, queries, _, _ = load()
        return Search(X, queries[:N_QUERIES], k, metric)

    rivals = {algorithm: partial(query, algorithm) for algorithm in ("kd_tree", "brute")}
    name = f"{name}, {metric}, k {k}"
    return Case("auto", name, searched, check, partial(query, "auto"), rivals, numba=False)


GAUSSIAN = [
    (30_000, 2, 5, "euclidean"),
    (800, 6, 20, "euclidean"),
    (30_000, 5, 1, "euclidean"),
    (30_000, 7, 10, "euclidean"),
    (200_000, 8, 5, "cosine"),
    (8000, 8, 5, "manhattan"),
    (8000, 12, 5, "euclidean"),
    (3000, 100, 5, "euclidean"),
    (1000, 1000, 5, "euclidean"),
]
SURFACES = [(20_000, 40, 3), (20_000, 40, 7), (8000, 1000, 2)]
TABLES = [("htru2", 15), ("protein", 5), ("pendigits", 3), ("covertype", 5), ("spam", 5)]

test_speed = suite(
    [
        *(
            case(f"gaussian {n} x {d}", partial(gaussian, n, d, N_QUERIES), k, metric)
            for n, d, k, metric in GAUSSIAN
        ),
        *(
            case(f"{n} x {d} on a surface of {hidden}", partial(on_a_surface, n, d, hidden), 5)
            for n, d, hidden in SURFACES
        ),
        *(case(name, partial(real, name, "float64"), k) for name, k in TABLES),
        *(case(f"{name} standardised", partial(standardised, name), k) for name, k in TABLES),
    ]
)
