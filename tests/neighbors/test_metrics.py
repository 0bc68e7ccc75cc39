"""Every metric against SciPy, or against its formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric

from nearplane import KNeighborsClassifier, NearestNeighbors
from tests.neighbors.oracle import (
    assert_nearest,
    assert_nearest_but_for_ties,
    assert_within,
    distance_matrix,
)
from tests.support import assert_interruptible

W = np.array([0.5, 2, 0, 1, 9])
VI = np.diag(W + 1) + 0.3
METRICS = [
    *((name, {}) for name in ("braycurtis", "canberra", "cityblock", "correlation", "sqeuclidean")),
    *(("minkowski", {"p": p, "w": W}) for p in (0.5, 1, 2, 3, np.inf)),
    ("minkowski", {"p": 0.5}),
    ("seuclidean", {"V": W + 1}),
    ("mahalanobis", {"VI": VI}),
    ("cosine", {"w": W}),
    (lambda u, v, scale: scale * np.abs(u - v).sum(), {"scale": 2}),
]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return rng.normal(size=(150, 5)), rng.normal(size=(20, 5))


@pytest.mark.filterwarnings("ignore:Mind that for 0 < p < 1")
@pytest.mark.parametrize("algorithm", ["auto", "brute"])
@pytest.mark.parametrize(("metric", "params"), METRICS)
def test_metrics_are_scipys(backend, data, algorithm, metric, params):
    X, Q = data
    model = NearestNeighbors(algorithm=algorithm, metric=metric, p=None, metric_params=params)
    model.fit(X)
    matrix = cdist(Q, X, metric, **params)
    assert_nearest(model.kneighbors(Q), matrix, rtol=1e-10)
    radius = np.median(matrix)
    assert_within(model.radius_neighbors(Q, radius), matrix, radius)
    assert model.kneighbors(X[:1], 1)[0] < 1e-15
    among_rows = cdist(X, X, metric, **params) + np.diag(np.full(len(X), np.inf))
    assert_nearest(model.kneighbors(), among_rows, rtol=1e-10)


@pytest.mark.parametrize("shape", [(200, 9), (300, 700)])
@pytest.mark.parametrize(
    "metric", ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
)
def test_boolean_metrics_keep_ties_in_order(backend, metric, shape):
    X = np.random.default_rng(0).random(shape) < 0.6
    model, matrix = NearestNeighbors(metric=metric).fit(X), cdist(X, X, metric)
    assert_nearest(model.kneighbors(X), matrix)
    np.fill_diagonal(matrix, np.inf)
    assert_nearest(model.kneighbors(), matrix)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_wide_rows_are_compared_in_tiles(n_jobs):
    X = np.random.default_rng(0).random((130, 1500))
    model = NearestNeighbors(metric="canberra", n_jobs=n_jobs).fit(X)
    assert_nearest(model.kneighbors(X[:70] / 2), cdist(X[:70] / 2, X, "canberra"))


@pytest.mark.parametrize("metric", ["braycurtis", "correlation", "dice", "sokalsneath"])
def test_rows_of_zeros_give_no_nan(metric):
    X = np.array([[0, 0, 0], [1, 0, 1], [0, 0, 0]])
    assert np.isfinite(NearestNeighbors(metric=metric).fit(X).kneighbors(X, 3)[0]).all()


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_haversine(backend, algorithm):
    X = np.random.default_rng(0).uniform([-1.57, -3.14], [1.57, 3.14], (400, 2))
    Q = np.vstack([X[:20] + 1e-4, [[np.pi / 2, 0], [0, np.pi]]])
    gaps = np.sin((Q[:, None] - X) / 2) ** 2
    chords = gaps[..., 0] + np.outer(np.cos(Q[:, 0]), np.cos(X[:, 0])) * gaps[..., 1]
    matrix = 2 * np.arcsin(np.sqrt(chords))
    model = NearestNeighbors(algorithm=algorithm, metric="haversine").fit(X)
    distances, _ = found = model.kneighbors(Q)
    assert_nearest(found, matrix, atol=1e-15)
    assert [len(row) for row in model.radius_neighbors(Q, distances[:, -1])[1]] == [5] * len(Q)
    assert len(model.radius_neighbors(Q, 4)[1][0]) == len(X)


def test_squared_distances_of_whole_numbers_are_whole(backend):
    X = np.random.default_rng(0).integers(0, 30, (200, 3))
    model, matrix = NearestNeighbors(metric="sqeuclidean").fit(X), cdist(X, X, "sqeuclidean")
    assert_nearest(model.kneighbors(X, 200), matrix, rtol=0)
    assert_within(model.radius_neighbors(X, 50), matrix, 50)


def test_scaled_metrics_keep_their_digits_far_from_the_origin(data):
    X, Q = (part + 1e9 for part in data)
    model = NearestNeighbors(metric="seuclidean", metric_params={"V": W + 1}).fit(X)
    assert_nearest(model.kneighbors(Q), cdist(Q, X, "seuclidean", V=W + 1))


def test_mahalanobis_takes_a_covariance_in_any_units(data):
    units = np.array([1e-8, 1, 1, 1, 1e8])
    V = np.linalg.inv(VI) * np.outer(units, units)
    X, Q = data
    model = NearestNeighbors(metric="mahalanobis", metric_params={"V": V}).fit(X * units)
    assert_nearest(model.kneighbors(Q * units), cdist(Q, X, "mahalanobis", VI=VI), rtol=1e-12)


def test_nan_euclidean_skips_missing_values(engine):
    X = [[0, 1], [1, np.nan], [np.nan, 3], [3, 5]]
    distances, indices = NearestNeighbors(metric="nan_euclidean").fit(X).kneighbors([X[1]], 4)
    assert indices.tolist() == [[1, 0, 3, 2]]
    assert_allclose(distances, [[0, 2**0.5, 8**0.5, np.inf]])
    with pytest.raises(ValueError, match="infinity"):
        NearestNeighbors(metric="nan_euclidean").fit([[np.nan, np.inf]])


@pytest.mark.parametrize("params", [{}, {"squared": True, "missing_values": -1}])
def test_nan_euclidean_keeps_its_digits_far_from_the_origin(engine, data, params):
    rng = np.random.default_rng(0)
    X, Q = (np.where(rng.random(A.shape) < 0.3, np.nan, A + 1e9) for A in data)
    squares = (Q[:, None].astype(np.longdouble) - X) ** 2
    shared = np.count_nonzero(squares >= 0, axis=2)
    matrix = np.where(shared, np.nansum(squares, axis=2) * 5 / np.maximum(shared, 1), np.inf)
    if params:
        X, Q = np.nan_to_num(X, nan=-1), np.nan_to_num(Q, nan=-1)
    model = NearestNeighbors(metric="nan_euclidean", metric_params=params).fit(X)
    assert_nearest(model.kneighbors(Q, len(X)), matrix if params else np.sqrt(matrix))


def test_distance_metric_objects_and_functions_of_sparse_rows(data):
    X, Q = data[0][:20], data[1][:3]
    model = NearestNeighbors(metric=DistanceMetric.get_metric("manhattan")).fit(X)
    assert_nearest(model.kneighbors(Q), cdist(Q, X, "cityblock"))
    model = NearestNeighbors(metric=lambda u, v: abs(u - v).max()).fit(csr_matrix(X))
    assert_nearest(model.kneighbors(csr_matrix(Q)), cdist(Q, X, "chebyshev"))


def test_tiles_and_threads_do_not_change_a_rare_metric(two_threads):
    X = np.random.default_rng(0).random((3000, 12))
    model, matrix = NearestNeighbors(metric="canberra").fit(X), cdist(X[:400], X, "canberra")
    assert_nearest_but_for_ties(model.kneighbors(X[:400]), matrix)
    assert_within(model.radius_neighbors(X[:400], 3), matrix, 3)


def test_ctrl_c_stops_a_rare_metric():
    X = np.random.default_rng(0).random((30_000, 30))
    assert_interruptible(NearestNeighbors(metric="canberra").fit(X).kneighbors)


def test_precomputed_distances_dense_and_as_a_graph(backend, data):
    X, Q = (np.rint(part) for part in data)
    y = np.arange(len(X)) % 3
    plain, wider = KNeighborsClassifier().fit(X, y), NearestNeighbors(n_neighbors=8).fit(X)
    for among_rows, to_rows in [
        (distance_matrix(X, X, dtype=np.float64), distance_matrix(Q, X, dtype=np.float64)),
        (wider.kneighbors_graph(X, mode="distance"), wider.kneighbors_graph(Q, mode="distance")),
        (wider.kneighbors_graph(mode="distance"), wider.kneighbors_graph(Q, 5, "distance").tocsc()),
    ]:
        model = KNeighborsClassifier(metric="precomputed").fit(among_rows, y)
        assert_array_equal(model.kneighbors(to_rows), plain.kneighbors(Q))
        assert_array_equal(model.kneighbors(), plain.kneighbors())
        assert_array_equal(model.predict(to_rows), plain.predict(Q))
        near = NearestNeighbors(metric="precomputed").fit(among_rows).radius_neighbors(to_rows, 0)
        assert_within(near, distance_matrix(Q, X), 0)


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"metric": "nearest"}, np.eye(3), "'metric' parameter"),
        ({"p": None}, np.eye(3), "'p' parameter"),
        ({"p": 0.5, "algorithm": "kd_tree"}, np.eye(3), "does not support 0 < p < 1"),
        ({"metric": "hamming", "algorithm": "kd_tree"}, np.eye(3), "not valid for algorithm"),
        ({"metric": "chebyshev"}, csr_matrix(np.eye(3)), "not valid for sparse input"),
        ({"metric": "haversine"}, np.eye(3), "only valid in 2 dimensions"),
        ({"metric": "seuclidean"}, np.eye(3), "needs metric_params"),
        ({"metric_params": {"w": [1, -1, 1]}}, np.eye(3), "non-negative number for each"),
        ({"metric_params": {"q": 1}}, np.eye(3), "does not take the metric_params"),
        ({"metric": "mahalanobis", "metric_params": {"VI": -np.eye(3)}}, np.eye(3), "definite"),
        ({"metric": lambda u, v: np.nan}, np.eye(3), "gave NaN"),
        ({"metric": "precomputed"}, np.ones((3, 2)), "must be square"),
        ({"metric": "precomputed"}, -np.eye(3), "Negative values"),
        ({"metric": "precomputed"}, csr_matrix(np.eye(3)), "have only 1"),
    ],
)
def test_impossible_metrics_are_named(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(n_neighbors=2, **parameters).fit(X).kneighbors(X)
