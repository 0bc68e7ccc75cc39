"""Exact neighbours in 2 to 10 dimensions: building the index and querying it, timed together."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import baselines, datasets
from benchmarks.harness import Case, Contestant, suite
from nearplane import NearestNeighbors
from nearplane._threads import thread_count

# The NumPy baseline measures every pair, which takes minutes beyond this many.
MOST_BASELINE_PAIRS = 2e9


class Search(NamedTuple):
    X: Any
    queries: Any
    k: int


def generated(law: str, n_rows: int, n_features: int, n_queries: int, k: int, dtype: str) -> Search:
    rng = np.random.default_rng(0)
    draw = rng.random if law == "uniform" else rng.standard_normal
    points = draw((n_rows + n_queries, n_features), dtype=dtype)
    return Search(points[:n_rows], points[n_rows:], k)


def cloud(name: str, k: int) -> Search:
    X = datasets.points(name)
    return Search(X, X, k)


def table(name: str, k: int) -> Search:
    split = datasets.split(name).standardised()
    return Search(split.X_train, split.X_test, k)


def mostly_copies(n_rows: int, k: int) -> Search:
    rng = np.random.default_rng(0)
    X = rng.random((n_rows // 100, 3))[rng.integers(0, n_rows // 100, n_rows)]
    return Search(X, X, k)


def check(search: Search, indices: Any) -> None:
    """A sample of the queries must get rows at the true smallest distances."""
    X, queries, k = search
    sample = np.linspace(0, len(queries) - 1, 60).astype(int)
    found = np.reshape(indices, (len(queries), k))[sample]
    for query, rows in zip(queries[sample], found, strict=True):
        distances = cdist([query], X)[0]
        assert len(set(rows)) == k
        # Peers that sum in float32 may swap rows that its rounding cannot tell apart.
        expected = np.sort(np.partition(distances, k - 1)[:k])
        np.testing.assert_allclose(distances[rows], expected, rtol=1e-6)


def ours(search: Search) -> Callable[[], Any]:
    return lambda: NearestNeighbors().fit(search.X).kneighbors(search.queries, search.k)[1]


def pykdtree(search: Search) -> Callable[[], Any]:
    from pykdtree.kdtree import KDTree

    return lambda: KDTree(search.X).query(search.queries, search.k)[1]


def napf(search: Search) -> Callable[[], Any]:
    from napf import KDT

    X, queries, k = search
    return lambda: KDT(X, leaf_size=20, nthread=thread_count()).knn_search(queries, k)[1]


def scipy(search: Search) -> Callable[[], Any]:
    from scipy.spatial import KDTree

    X, queries, k = search
    build = partial(KDTree, leafsize=16, balanced_tree=False, compact_nodes=False)
    return lambda: build(X).query(queries, k, workers=thread_count())[1]


def intelex(algorithm: str) -> Contestant:
    def prepare(search: Search) -> Callable[[], Any]:
        from sklearnex.neighbors import NearestNeighbors

        model = NearestNeighbors(n_neighbors=search.k, algorithm=algorithm)
        return lambda: model.fit(search.X).kneighbors(search.queries)[1]

    return prepare


def numpy_baseline(search: Search) -> Callable[[], Any]:
    def call() -> Any:
        centre = search.X.mean(axis=0, dtype=np.float64)
        X, queries = search.X - centre, search.queries - centre
        return baselines.nearest(X, queries, search.k)[1]

    return call


def case(family: str, name: str, load: Callable[[], Search], pairs: float = np.inf) -> Case:
    peers = {"pykdtree": pykdtree, "napf": napf, "scipy": scipy, "intelex": intelex("kd_tree")}
    if is_small := pairs <= MOST_BASELINE_PAIRS:
        peers["intelex brute"] = intelex("brute")
    return Case(family, name, load, check, ours, peers, numpy_baseline if is_small else None)


FAMILY = "2 to 10 dimensions"
GENERATED = [
    ("uniform", 10_000, 2, 10_000, 1, "float64"),
    ("gaussian", 10_000, 5, 10_000, 30, "float32"),
    ("gaussian", 20_000, 10, 5_000, 5, "float32"),
    ("uniform", 100_000, 3, 100_000, 1, "float32"),
    ("gaussian", 100_000, 2, 100_000, 30, "float64"),
    ("uniform", 100_000, 8, 10_000, 10, "float64"),
    ("gaussian", 1_000_000, 3, 10_000, 5, "float64"),
    ("uniform", 1_000_000, 3, 250_000, 10, "float32"),
]
CLOUDS = [("lidar", 10), ("cities", 5), ("stereo_table", 1), ("room_scan", 20)]
TABLES = [
    ("california", 5, 8e7),
    ("shuttle", 1, 6e8),
    ("diamonds", 10, 5e8),
    ("htru2", 15, 6e7),
    ("protein", 5, 4e8),
    ("skin", 5, np.inf),
]

test_speed = suite(
    [
        *(
            case(
                FAMILY,
                f"{law} {n_rows} x {n_features} {dtype}, {n_queries} queries, k {k}",
                partial(generated, law, n_rows, n_features, n_queries, k, dtype),
                n_rows * n_queries,
            )
            for law, n_rows, n_features, n_queries, k, dtype in GENERATED
        ),
        *(case(FAMILY, f"{name}, k {k}", partial(cloud, name, k)) for name, k in CLOUDS),
        *(case(FAMILY, f"{name}, k {k}", partial(table, name, k), n) for name, k, n in TABLES),
        case(
            "copies",
            "distinct 200000 x 3, k 10",
            partial(generated, "uniform", 200_000, 3, 200_000, 10, "float64"),
        ),
        case("copies", "99% copies 200000 x 3, k 10", partial(mostly_copies, 200_000, 10)),
    ]
)
