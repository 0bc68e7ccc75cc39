"""Approximate search for 10 neighbours, against faiss's inverted file and hnswlib.

Each peer is given, free of charge, the least effort that reaches the recall on the very queries
that are timed. Ours must find its effort itself, inside `fit`.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import datasets
from benchmarks.harness import Case, Contestant, suite
from nearplane import NearestNeighbors
from nearplane._backend import cpp_is_built, use_backend
from nearplane._threads import thread_count

K = 10
# Recall is judged on this many of the queries.
JUDGED = 2000
# Probes, or the length of a graph search, up to about 600.
EFFORTS = [step + int(1.2**step) - 1 for step in range(1, 36)]


class Problem(NamedTuple):
    X: Any
    queries: Any
    # The distance from each judged query to its k-th neighbour.
    reach: Any
    # Indexes that several cases search.
    built: dict[str, Any]


def problem(X: Any, queries: Any) -> Problem:
    with use_backend("cpp" if cpp_is_built() else "numba"):
        exact = NearestNeighbors(algorithm="brute").fit(X)
        return Problem(X, queries, exact.kneighbors(queries[:JUDGED], K)[0][:, -1:], {})


@cache
def fashion() -> Problem:
    split = datasets.fashion_mnist()
    return problem(split.X_train, split.X_test)


@cache
def million() -> Problem:
    """A million rows of 64 columns, near a curved sheet of 12 dimensions."""
    rng = np.random.default_rng(0)
    bend = rng.normal(0, 0.3, (12, 64)).astype(np.float32)
    points = np.sin(rng.standard_normal((1_010_000, 12), np.float32) @ bend)
    points += 0.02 * rng.standard_normal(points.shape, np.float32)
    return problem(points[:1_000_000], points[1_000_000:])


@cache
def clusters() -> Problem:
    """150,000 rows of 128 columns, in 300 overlapping clusters of unequal size and shape."""
    rng = np.random.default_rng(1)
    sizes = rng.multinomial(160_000, rng.dirichlet(np.ones(300)))
    parts = [
        rng.normal(0, 0.5, 128) + rng.normal(size=(size, 16)) @ rng.normal(0, 0.25, (16, 128))
        for size in sizes
    ]
    points = rng.permutation(np.vstack(parts).astype(np.float32))
    return problem(points[:150_000], points[150_000:])


def recall(data: Problem, indices: Any) -> float:
    found = np.asarray(indices[:JUDGED], np.int64)
    distances = np.linalg.norm(data.X[found] - data.queries[:JUDGED, None].astype(float), axis=2)
    return float(np.mean((distances <= data.reach * (1 + 1e-12)) & (found >= 0)))


def check(target: float, data: Problem, indices: Any) -> None:
    assert recall(data, indices) >= target


# Builds an index, and returns the function that searches it for some queries with some effort.
Builder = partial[Callable[[Any, int], Any]]


def faiss_ivf(kind: str, steps: int, rows_per_cell: int, X: Any) -> Callable[[Any, int], Any]:
    import faiss

    index = faiss.index_factory(X.shape[1], kind)
    index.cp.niter, index.cp.min_points_per_centroid = steps, 1
    index.cp.max_points_per_centroid = rows_per_cell
    index.train(X)
    index.add(X)

    def search(queries: Any, effort: int) -> Any:
        index.nprobe = effort
        return index.search(queries, K)[1]

    return search


def hnsw(links: int, building_effort: int, X: Any) -> Callable[[Any, int], Any]:
    import hnswlib

    index = hnswlib.Index("l2", X.shape[1])
    index.init_index(len(X), M=links, ef_construction=building_effort)
    index.add_items(X, num_threads=thread_count())

    def search(queries: Any, effort: int) -> Any:
        index.set_ef(K - 1 + effort)
        return index.knn_query(queries, K, num_threads=thread_count())[0]

    return search


def peer(name: str, build: Builder, target: float, with_build: bool) -> Contestant:
    def prepare(data: Problem) -> Callable[[], Any]:
        if name not in data.built:
            data.built[name] = build(data.X)
        search, judged = data.built[name], data.queries[:JUDGED]
        # hnswlib builds a slightly different graph each time.
        needed = target + 0.005 * (with_build and build.func is hnsw)
        adequate = (each for each in EFFORTS if recall(data, search(judged, each)) >= needed)
        effort = next(adequate, 1)
        return lambda: (build(data.X) if with_build else search)(data.queries, effort)

    return prepare


def ours(algorithm: str, target: float, with_build: bool) -> Contestant:
    def prepare(data: Problem) -> Callable[[], Any]:
        model = NearestNeighbors(
            n_neighbors=K, algorithm=algorithm, target_recall=target, random_state=0
        )
        if not with_build:
            model.fit(data.X)
        return lambda: (model.fit(data.X) if with_build else model).kneighbors(data.queries)[1]

    return prepare


def numpy_cells(data: Problem) -> Callable[[], Any]:
    """k-means cells and float32 matrix products. Like the peers, it is given its effort."""
    X, queries = data.X, data.queries
    n_cells, n_probes = 256, 4

    def scores(points: Any, rows: Any) -> Any:
        return np.vecdot(rows, rows) / 2 - points @ rows.T

    def run() -> Any:
        sample = X[np.random.default_rng(0).choice(len(X), 24 * n_cells, replace=False)]
        means = sample[:n_cells]
        for _ in range(3):
            members = np.eye(n_cells, dtype=X.dtype)[scores(sample, means).argmin(axis=1)].T
            means = members @ sample / members.sum(axis=1, keepdims=True).clip(1)
        labels = scores(X, means).argmin(axis=1)
        probes = scores(queries, means).argpartition(n_probes, axis=1)[:, :n_probes]
        best = np.full((len(queries), n_probes, K), np.inf, X.dtype)
        found = np.full(best.shape, -1)
        for cell in range(n_cells):
            rows, (asking, place) = np.flatnonzero(labels == cell), np.nonzero(probes == cell)
            if k := min(K, len(rows)):
                tile = scores(queries[asking], X[rows])
                chosen = tile.argpartition(k - 1, axis=1)[:, :k]
                best[asking, place, :k] = np.take_along_axis(tile, chosen, axis=1)
                found[asking, place, :k] = rows[chosen]
        order = best.reshape(len(queries), -1).argsort(axis=1)[:, :K]
        return np.take_along_axis(found.reshape(len(queries), -1), order, axis=1)

    return run


def case(
    family: str, load: Callable[[], Problem], target: float, builders: dict[str, Builder]
) -> Case:
    with_build = family == "build and query"
    peers = {
        name: peer(f"{family} {name}", build, target, with_build)
        for name, build in builders.items()
    }
    name, contestant = f"{load.__name__}, recall {target}", ours("prototypes", target, with_build)
    baseline = numpy_cells if with_build and load is fashion else None
    verify = partial(check, target)
    return Case(family, name, load, verify, contestant, peers, baseline, numba=bool(baseline))


# The cheapest settings found that reach a recall of 0.9.
CHEAP = {
    fashion: {"faiss": partial(faiss_ivf, "IVF768,Flat", 3, 8), "hnswlib": partial(hnsw, 8, 24)},
    # Here hnswlib's build alone takes longer than faiss's whole job.
    clusters: {"faiss": partial(faiss_ivf, "IVF768,Flat", 4, 24)},
}
THOROUGH = {
    fashion: {
        "faiss": partial(faiss_ivf, "IVF1024,Flat", 4, 24),
        "faiss-sq8": partial(faiss_ivf, "IVF1024,SQ8", 4, 24),
        "hnswlib": partial(hnsw, 16, 100),
    },
    million: {
        "faiss": partial(faiss_ivf, "IVF4096,Flat", 4, 24),
        "hnswlib": partial(hnsw, 12, 40),
    },
}

test_speed = suite(
    [
        *(case("build and query", load, 0.9, builders) for load, builders in CHEAP.items()),
        *(
            case("query only", load, target, builders)
            for load, builders in THOROUGH.items()
            for target in (0.9, 0.99)
        ),
    ]
)
