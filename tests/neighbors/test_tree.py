"""The k-d tree against brute force, on data of awkward shapes."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearplane import KDTree, NearestNeighbors
from nearplane._backend import use_backend
from tests.neighbors.oracle import (
    assert_nearest_but_for_ties,
    assert_within,
    distance_matrix,
    nearest_in,
)
from tests.support import assert_interruptible, assert_same_bits_on_any_threads

SHAPES = {
    "gaussian": lambda rng, size: rng.normal(size=size),
    "grid": lambda rng, size: rng.integers(0, 5, size) / 10,
    "long tails": lambda rng, size: rng.lognormal(sigma=8, size=size),
    "far clusters": lambda rng, size: rng.normal(size=size) + 1e6 * rng.integers(0, 3, size),
    "mostly copies": lambda rng, size: rng.normal(size=size) * (rng.random((size[0], 1)) < 0.1),
    "sorted": lambda rng, size: np.sort(rng.random(size), axis=0),
}


def draw(shape, seed):
    """Training rows, and queries among them, near them and far outside them."""
    rng = np.random.default_rng(seed)
    n_rows, n_features = rng.integers(150, 900), [1, 2, 3, 7][seed % 4]
    X = SHAPES[shape](rng, (n_rows + 15, n_features)).astype(["f4", "f8", "f8"][seed % 3])
    return X[15:], np.vstack([X[:30], 50 * rng.normal(size=(5, n_features))]), rng


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_queries_along_a_track_share_no_step_that_loses_a_neighbour(isa, metric, dtype):
    rng = np.random.default_rng(0)
    track = rng.integers(-2, 3, (2000, 2)).cumsum(axis=0) / 4
    X = track.astype(dtype)
    Q = np.vstack(
        [track[:400], np.linspace(track[0], track[-1] * 3, 400), track[-1:].repeat(70, 0)]
    )
    matrix = distance_matrix(Q, X, metric, dtype=np.float64)
    for leaf_size in (1, 30):
        tree = KDTree(X, leaf_size, metric)
        for k in (1, 9):
            assert_array_equal(tree.query(Q, k), nearest_in(matrix, k))
        assert_array_equal(tree.query_radius(Q, 1, count_only=True), (matrix <= 1).sum(axis=1))


def test_a_query_too_near_a_float32_row_for_squares_is_not_taken_for_a_copy(engine):
    distances, _ = KDTree(np.float32([[0, 0], [1, 1]])).query(
        [[3e-200, 4e-200], [0, 0], [1e200, 0]]
    )
    np.testing.assert_allclose(distances.ravel(), [5e-200, 0, 1e200], rtol=1e-15)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_same_bits_as_brute_force(engine, shape, metric):
    for seed, leaf_size in enumerate([1, 30, 100, 8]):
        X, Q, rng = draw(shape, seed)
        tree, matrix = KDTree(X, leaf_size, metric), distance_matrix(Q, X, metric, dtype=np.float64)
        for k in (1, 4, 6, 13, 16, 30, 65, len(X)):
            assert_array_equal(tree.query(Q, k), nearest_in(matrix, k))
        radii = matrix[np.arange(len(Q)), rng.integers(0, len(X), len(Q))]
        assert_within(tree.query_radius(Q, radii, return_distance=True)[::-1], matrix, radii)
        counts = tree.query_radius(Q, radii, count_only=True)
        assert_array_equal(counts, (matrix <= radii[:, None]).sum(axis=1))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("metric", "p"), [("cosine", 2), ("minkowski", 1.5), ("minkowski", 5)])
def test_other_metrics_agree_with_the_scan_and_with_brute_force(engine, shape, metric, p):
    for seed in (2, 3):
        X, Q, _ = draw(shape, seed)
        tree, scan = (
            NearestNeighbors(algorithm=algorithm, leaf_size=8, metric=metric, p=p).fit(X)
            for algorithm in ("kd_tree", "brute")
        )
        found = tree.kneighbors(Q, 9)
        assert_array_equal(found, scan.kneighbors(Q, 9))
        atol = 1e-15 if metric == "cosine" else 0
        assert_nearest_but_for_ties(found, distance_matrix(Q, X, metric, p), atol=atol)


def test_one_hot_rows_do_not_make_the_tree_too_deep(engine):
    X = np.diag(np.arange(1.0, 301))
    expected = nearest_in(distance_matrix(X[-5:], X, dtype=np.float64), 3)
    assert_array_equal(KDTree(X, leaf_size=1).query(X[-5:], 3), expected)


@pytest.mark.parametrize("largest", [np.finfo("f4").max, np.finfo("f8").max])
def test_values_at_the_ends_of_their_type(engine, largest):
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2)).astype(largest.dtype) * largest
    distances, indices = KDTree(X, leaf_size=2).query(X, 2)
    assert_array_equal(indices[:, 0], np.arange(200))
    assert_nearest_but_for_ties(
        (distances / largest, indices),
        distance_matrix(X / np.float64(largest), X / np.float64(largest)),
    )


def test_many_queries_in_several_blocks_on_any_threads(backend):
    rng = np.random.default_rng(0)
    X, Q = rng.integers(0, 90, (6000, 2)) * 1.0, rng.integers(0, 90, (40_000, 2)) * 1.0
    assert_same_bits_on_any_threads(lambda: KDTree(X).query(Q, 3))
    matrix = distance_matrix(Q[::400], X, dtype=np.float64)
    assert_array_equal(np.array(KDTree(X).query(Q, 3))[:, ::400], nearest_in(matrix, 3))
    indices, distances = KDTree(X).query_radius(Q, 1, return_distance=True)
    assert_within((distances[::400], indices[::400]), matrix, 1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_float32_stays_float32_and_pickles(backend, metric):
    X = np.random.default_rng(0).normal(size=(5000, 10)).astype(np.float32)
    tree = KDTree(X, metric=metric)
    stored = pickle.dumps(tree)
    assert_array_equal(tree.data, X, strict=True)
    assert len(stored) < 1.6 * X.nbytes + 24 * len(X)
    assert_array_equal(pickle.loads(stored).query(X[:9], 3), tree.query(X[:9], 3))


@pytest.mark.parametrize(("builder", "searcher"), [("cpp", "numba"), ("numba", "cpp")])
def test_either_back_end_searches_the_others_tree(cpp, builder, searcher):
    X, Q, _ = draw("mostly copies", 1)
    with use_backend(builder):
        tree = KDTree(X, leaf_size=4)
    with use_backend(searcher):
        assert_array_equal(
            tree.query(Q, 12), nearest_in(distance_matrix(Q, X, dtype=np.float64), 12)
        )


def test_radius_results_can_be_sorted():
    indices, distances = KDTree([[3], [1], [9], [-1]]).query_radius(
        [[0]], 3, return_distance=True, sort_results=True
    )
    assert (indices[0].tolist(), distances[0].tolist()) == ([1, 3, 0], [1, 1, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree.query([[0, 0]], 4), "k must be less than or equal"),
        (lambda tree: tree.query([[0, 0]], 0), "'k' parameter"),
        (lambda tree: tree.query([[0]]), "dimension must match"),
        (lambda tree: tree.query([[0, np.inf]]), "infinity"),
        (lambda tree: tree.query_radius([[0, 0]], [1, 2]), "r must be broadcastable"),
        (lambda tree: tree.query_radius([[0, 0]], np.nan), "r must be zero or more"),
        (lambda tree: tree.query_radius([[0, 0]], 1, True, True), "cannot both"),
        (lambda tree: tree.query_radius([[0, 0]], 1, sort_results=True), "must be True"),
        (lambda tree: KDTree(np.empty((0, 2))), "0 sample"),
        (lambda tree: KDTree(tree.data, metric="hamming"), "'metric' parameter"),
        (lambda tree: KDTree(tree.data, p=0.5), "p of 1 or more"),
        (lambda tree: KDTree(tree.data, w=[1, 2]), "only one setting"),
        (lambda tree: KDTree(tree.data, sample_weight=[1, 1, 1]), "no sample_weight"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(KDTree([[0, 0], [3, 4], [0, 1]]))


@pytest.mark.parametrize("field", ["columns", "rows", "children", "boxes", "scales"])
def test_a_damaged_tree_is_refused_or_harmless(engine, field):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    tree = KDTree(X, leaf_size=2, metric="cosine")
    index = tree._index
    original = getattr(index, field)
    halved = original[..., : original.shape[-1] // 2].copy()
    tree._index = dataclasses.replace(index, **{field: halved})
    with pytest.raises(ValueError, match=r"damaged|wrong shape"):
        tree.query(X, 5)
    junk = [np.nan, np.inf, 0] if original.dtype.kind == "f" else [-1, 0, -(2**31), 2**31 - 1, 399]
    for value in junk:
        damaged = np.where(rng.random(original.shape) < 0.2, value, original)
        tree._index = dataclasses.replace(index, **{field: damaged.astype(original.dtype)})
        for call in (lambda: tree.query(X, 5)[1], lambda: tree.query_radius(X, 0.1)):
            try:
                outcome = set(np.concatenate(call())) <= set(range(400))
            except ValueError as error:
                outcome = str(error)
            assert outcome in (True, "The arrays of this k-d tree are damaged.")


def test_ctrl_c_stops_a_search(backend):
    X = np.random.default_rng(0).normal(size=(100_000, 30))
    tree = KDTree(X)
    tree.query(X[:1])
    assert_interruptible(lambda: tree.query(X, 5))
    assert tree.query(X[7:8])[1] == 7
