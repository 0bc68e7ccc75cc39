import dataclasses
import pickle

import numpy as np
import pytest

from nearplane._backend import use_backend
from nearplane.neighbors._index import Metric
from nearplane.neighbors._scan import build_scan
from tests.scan.oracle import (
    COSINE,
    DISTORTIONS,
    EUCLIDEAN,
    HAMMING,
    assert_exact,
    hard_problem,
    nearest,
)
from tests.support import assert_interruptible

OTHER_METRICS = [
    Metric("manhattan"),
    Metric("chebyshev"),
    Metric("minkowski", 3.0),
    Metric("minkowski", 1.5),
    Metric("minkowski", 0.5),
]


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE], ids=lambda metric: metric.name)
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_filter_never_drops_a_true_neighbour(engine, distortion, metric):
    first = 4 * list(DISTORTIONS).index(distortion)
    for seed in range(first, first + 4):
        X, Q = hard_problem(distortion, seed)
        assert_exact(
            build_scan(X, metric, 2), X, Q, ks=(1, 40, 7, 300) if seed % 3 == 0 else (1, 300, 40, 7)
        )


def test_rounding_errors_that_all_point_one_way_drop_no_neighbour(isa):
    # The worst case for the filter: each query and its neighbour are rounded apart in every column,
    # while decoys, slightly further off, are rounded onto the query's own grid point.
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 2, (200, 40)) * 255.0
    Q = 2 * rng.integers(10, 110, (20, 40)) + 0.49
    X = np.vstack([corners, *(Q - shift for shift in (0.1, 0.2, 0.3)), Q + 0.02])
    index = build_scan(X, EUCLIDEAN, 1)
    assert index.codes.step == 1
    np.testing.assert_array_equal(nearest(index, Q, 1)[1].ravel(), np.arange(260, 280))
    assert_exact(index, X, Q, ks=(2, 1))


def test_queries_outside_the_grid_beside_a_crowd_of_rows_are_swept_again(isa):
    # The crowd floods the first sweep, whose guess is too low as the queries are clipped.
    rng = np.random.default_rng(0)
    X = rng.random((400, 16))
    X[::4] = 1 - X[::4] / 1000
    Q = 1.2 + rng.random((12, 16)) / 10
    assert_exact(build_scan(X, EUCLIDEAN, 1), X, Q, ks=(1, 2))


@pytest.mark.parametrize("metric", OTHER_METRICS, ids=str)
def test_other_metrics_are_exact(engine, metric):
    for seed, distortion in enumerate(["plain", "outliers", "mostly copies", "far clusters"]):
        X, Q = hard_problem(distortion, seed, n_rows=300)
        assert_exact(build_scan(X, metric, 2), X, Q)


@pytest.mark.parametrize("n_cols", [1, 31, 33, 300])
@pytest.mark.parametrize(
    ("values", "coding"),
    [([0, 1], "bits"), ([-1, 1], "bits"), ([3, 4, 258], "bytes"), ([0, 0.5, 1e9], None)],
)
def test_hamming_is_exact(engine, values, coding, n_cols):
    rng = np.random.default_rng(n_cols)
    X, Q = (rng.choice(values, (size, n_cols)).astype("f4") for size in (400, 15))
    Q[0, 0], Q[1, -1] = 0.25, -7  # No code holds these.
    index = build_scan(X, HAMMING, 2)
    if engine != "numba" and n_cols > 1:
        assert (index.codes and index.codes.coding) == coding
    assert_exact(index, X, Q)


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-500, 2.0**520, 2.0**1000])
@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE, Metric("minkowski", 2.5)], ids=str)
def test_extreme_scales_keep_the_neighbours(engine, metric, scale):
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(300, 9)), rng.normal(size=(5, 9))
    expected = nearest(build_scan(X, metric, 1), Q, 4)
    distances, indices = nearest(build_scan(X * scale, metric, 1), Q * scale, 4)
    np.testing.assert_array_equal(indices, expected[1])
    np.testing.assert_allclose(distances, expected[0] * (metric == COSINE or scale), rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-30, 1e-21, 1e19, 1e30])
def test_float32_squares_out_of_range(engine, scale):
    X, Q = (np.random.default_rng(n).normal(0, scale, (n, 6)).astype("f4") for n in (100, 9))
    assert_exact(build_scan(X, EUCLIDEAN, 1), X, Q)


@pytest.mark.parametrize("metric", [EUCLIDEAN, Metric("minkowski", 2.5)], ids=str)
def test_differences_that_overflow_are_infinite(engine, metric):
    X = np.array([[-1.5e308], [1.5e308], [-1.6e308]])
    distances, indices = nearest(build_scan(X, metric, 1), X[1:2], 3)
    assert distances.tolist() == [[0, np.inf, np.inf]]
    assert indices.tolist() == [[1, 0, 2]]


def test_parallel_rows_tie_at_cosine_distance_zero(engine):
    X = np.arange(1.0, 200)[:, None] * [3, 7, 11]
    distances, indices = nearest(build_scan(X, COSINE, 1), X[48:49], 199)
    assert not distances.any()
    np.testing.assert_array_equal(indices[0], np.arange(199))


@pytest.mark.parametrize("distortion", ["plain", "far clusters", "ties"])
def test_many_rows_queries_and_neighbours(cpp, distortion):
    X, Q = hard_problem(distortion, 5, n_rows=9000, n_queries=250)
    index = build_scan(X, EUCLIDEAN, 2)
    assert_exact(index, X, Q, ks=(9000, 3))
    for threads in (1, 7):
        np.testing.assert_array_equal(nearest(index, Q, 9, threads), nearest(index, Q, 9))


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE, HAMMING, *OTHER_METRICS[:3]], ids=str)
def test_lone_queries_are_exact(isa, metric):
    for seed, distortion in enumerate(DISTORTIONS):
        X, Q = hard_problem(distortion, seed, n_rows=127)
        assert_exact(build_scan(X, metric, 1), X, Q[:1], ks=(3,))


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE, Metric("manhattan")], ids=str)
def test_threads_share_the_rows_for_few_queries(cpp, metric):
    X = np.random.default_rng(0).normal(size=(12_000, 128))
    X[::9] = X[5]
    assert_exact(build_scan(X, metric, 2), X, X[4:7] * [[1.1], [1], [0]], ks=(7000, 5))


@pytest.mark.parametrize("offset", [1e3, 1e6, 1e9, 1e39])
@pytest.mark.parametrize("metric", [EUCLIDEAN, *OTHER_METRICS[:2]], ids=str)
def test_narrowing_to_float32_drops_no_neighbour(isa, metric, offset):
    rng = np.random.default_rng(0)
    X, Q = (rng.normal(size=(n, 5)) + offset * (np.arange(n) % 2)[:, None] for n in (900, 30))
    assert_exact(build_scan(X, metric, 2), X, Q)


@pytest.mark.parametrize("n_cols", [16384, 16385])
def test_widest_codes_do_not_overflow(isa, n_cols):
    X = np.random.default_rng(0).integers(0, 2, (130, n_cols)).astype("f4") * 255
    X[0], X[1] = 0, 255
    index = build_scan(X, EUCLIDEAN, 2)
    assert (index.codes is not None) == (n_cols == 16384)
    assert_exact(index, X, X[:2], ks=(8, 130))


def test_copies_are_scanned_once(backend):
    X = np.random.default_rng(0).normal(size=(150, 4))[np.arange(6000) % 150]
    index = build_scan(X, EUCLIDEAN, 2)
    np.testing.assert_array_equal(index.order, np.arange(150))
    assert_exact(index, X, X[:9] + 0.01, ks=(1, 50))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(128, 64), (5000, 1), (5000, 3), (2000, 100)])
@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE, HAMMING], ids=lambda metric: metric.name)
def test_model_is_small(cpp, metric, shape, dtype):
    X = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    X[: len(X) // 10] = X[-1]
    assert len(pickle.dumps(build_scan(X, metric, 1))) < 1.6 * X.nbytes + 24 * len(X) + 2000


def test_index_works_on_the_other_back_end(cpp):
    X, Q = hard_problem("mostly copies", 0)
    built_by_cpp = build_scan(X, COSINE, 1)
    with use_backend("numba"):
        assert_exact(built_by_cpp, X, Q)
        built_by_numba = build_scan(X, COSINE, 1)
    np.testing.assert_array_equal(built_by_numba.scales, built_by_cpp.scales)
    assert_exact(built_by_numba, X, Q)


@pytest.mark.parametrize(
    ("field", "tamper"),
    [
        ("order", lambda order: order + 10**6),
        ("order", lambda order: order - 1),
        ("order", lambda order: order % 2 == 0),
        ("order", lambda order: order[None]),
        ("next_copy", np.zeros_like),
        ("scales", lambda scales: scales[1:]),
        ("rows", lambda rows: rows[:, 1:].copy()),
        ("rows", lambda rows: rows[:-9]),
        ("scales", lambda scales: None),
    ],
)
def test_tampered_index_is_refused(backend, field, tamper):
    X = np.random.default_rng(0).normal(size=(200, 4)).repeat(9, axis=0)
    index = build_scan(X, COSINE, 1)
    index = dataclasses.replace(index, **{field: tamper(getattr(index, field))})
    with pytest.raises(ValueError, match=r"range|shape|type|array|dimensions"):
        nearest(index, X[:3], 3)


@pytest.mark.parametrize(
    "change", [{"words": np.zeros(9, np.int32)}, {"step": 0.0}, {"coding": "bytes"}]
)
def test_tampered_codes_are_refused(cpp, change):
    X = np.random.default_rng(0).normal(size=(200, 4))
    index = build_scan(X, COSINE, 1)
    index = dataclasses.replace(index, codes=dataclasses.replace(index.codes, **change))
    with pytest.raises(ValueError, match=r"range|shape|suit"):
        nearest(index, X[:3], 3)


def test_ctrl_c_stops_a_search(backend):
    X = np.random.default_rng(0).normal(size=(40000, 50))
    index = build_scan(X, Metric("minkowski", 2.5), 2)
    nearest(index, X[:1], 1)
    assert_interruptible(lambda: nearest(index, X, 5))


@pytest.mark.parametrize("width", [23, 24, 25, 100, 509, 2000])
def test_codes_at_the_ends_of_their_range_overflow_no_sum(isa, width):
    # Each query lies at its own distance from the grid's centre, so each needs its own rounding.
    rng = np.random.default_rng(width)
    signs = np.vstack([np.ones(width), -np.ones(width), rng.choice([-1, 1], (300, width))])
    Q = np.vstack([signs[:4] * reach for reach in np.linspace(0.2, 1.1, 19)])
    assert_exact(build_scan(signs, EUCLIDEAN, 1), signs, Q, ks=(1, 5))
    for X in (signs, signs * rng.integers(1, 3, signs.shape)):
        assert_exact(build_scan(X, HAMMING, 1), X, -X[:6], ks=(3, len(X)))
