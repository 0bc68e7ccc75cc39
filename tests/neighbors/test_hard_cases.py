"""Inputs on which neighbour searches go wrong, on every search path."""

import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nearplane import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from tests.neighbors.oracle import assert_nearest, distance_matrix, nearest_in
from tests.support import assert_same_bits_on_any_threads


@dataclass
class Path:
    algorithm: str
    leaf_size: int = 30
    sparse: bool = False

    def __call__(self, X, y=None, kind=NearestNeighbors, **parameters):
        X = csr_array(X) if self.sparse else X
        return kind(algorithm=self.algorithm, leaf_size=self.leaf_size, **parameters).fit(X, y)


PATHS = {
    "small leaves": Path("kd_tree", 1),
    "large leaves": Path("kd_tree", 40),
    "scan": Path("brute"),
    "sparse scan": Path("brute", sparse=True),
    "auto": Path("auto"),
}


@pytest.fixture(params=PATHS)
def fit(request, engine):
    return PATHS[request.param]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_far_from_the_origin(fit, rng):
    X = rng.normal(size=(200, 20)) + 1e8
    Q = X[:50] + 0.25
    assert_nearest(fit(X).kneighbors(Q, 3), distance_matrix(Q, X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_copy_is_at_distance_zero(fit, rng, metric):
    X, y = rng.normal(50, 9, (100, 20)), rng.normal(size=100)
    model = fit(X, y, KNeighborsRegressor, weights="distance", metric=metric)
    assert_array_equal(model.kneighbors(X.copy())[0][:, 0], 0.0)
    assert_array_equal(model.predict(X.copy()), y)


def test_ties_go_to_the_lower_index(fit, rng):
    X = rng.integers(0, 3, (300, 3)) * 1.0
    expected = nearest_in(distance_matrix(X[:50], X, dtype=np.float64), 7)
    assert_array_equal(fit(X).kneighbors(X[:50], 7), expected)
    assert_same_bits_on_any_threads(lambda: fit(X).kneighbors(X[:50], 7))


def test_a_tied_vote_goes_to_the_first_class(fit):
    model = fit(np.array([[0], [3]]), ["b", "a"], KNeighborsClassifier, n_neighbors=2)
    assert model.predict([[1]]).tolist() == ["a"]


def test_one_huge_outlier(fit, rng):
    X = rng.normal(size=(200, 20))
    X[0] = 1e15
    Q = X[1:51] + 0.25
    assert_nearest(fit(X).kneighbors(Q, 3), distance_matrix(Q, X))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_squares_that_overflow_or_underflow(fit, scale):
    model = fit(np.array([[7.0, 0], [3, 4], [0, 1]]) * scale)
    distances, indices = model.kneighbors([[0, 0]], 3)
    assert indices.tolist() == [[2, 1, 0]]
    assert_allclose(distances, np.array([[1, 5, 7]]) * scale, rtol=1e-15)
    assert model.radius_neighbors([[0, 0]], 6 * scale)[1][0].tolist() == [1, 2]


def test_a_large_power(fit):
    if fit.sparse:
        pytest.skip("sparse search has no Minkowski metric")
    distances, indices = fit([[90, 0], [30, 40], [0, 20]], p=400).kneighbors([[0, 0]], 3)
    assert indices.tolist() == [[2, 1, 0]]
    assert_allclose(distances, [[20, 40, 90]], rtol=1e-14)


def test_fit_owns_its_data(fit, rng):
    X, y = rng.normal(size=(50, 2)), np.arange(50.0)
    Q = X[:5].copy()
    X = csr_array(X) if fit.sparse else X
    model = fit(X, y, KNeighborsRegressor, n_neighbors=1)
    (X.data if fit.sparse else X)[:] = y[:] = 0
    distances, indices = model.kneighbors(Q)
    assert indices.ravel().tolist() == model.predict(Q).tolist() == [0, 1, 2, 3, 4]
    assert not distances.any()


@pytest.mark.parametrize("path", PATHS)
def test_very_many_duplicates(backend, rng, path):
    X = rng.integers(0, 2, (200_000, 2)) * 1.0
    distances, indices = PATHS[path](X).kneighbors(X, 5)
    assert indices[0].tolist() == [0, 5, 6, 7, 8]
    assert not distances.any()
    corner = (X @ [1, 2]).astype(int)
    assert_array_equal(
        indices, np.array([np.flatnonzero(corner == c)[:5] for c in range(4)])[corner]
    )


def test_zero_vectors_under_cosine(fit):
    model = fit(np.array([[0, 0], [2, 0], [-1, 0]]), metric="cosine")
    distances, indices = model.kneighbors([[1, 0], [0, 0]], 3)
    assert indices.tolist() == [[1, 0, 2], [0, 1, 2]]
    assert distances.tolist() == [[0, 1, 2], [1, 1, 1]]
    found = model.radius_neighbors([[1, 0], [0, 0], [0, 0]], [1, 1, 0.9], return_distance=False)
    assert [row.tolist() for row in found] == [[0, 1], [0, 1, 2], []]


@pytest.mark.parametrize("p", [1, 2])
def test_unsigned_differences_do_not_wrap(fit, p):
    distances, indices = fit(np.uint8([[250], [20]]), p=p).kneighbors(np.uint8([[4]]), 2)
    assert (indices.tolist(), distances.tolist()) == ([[1, 0]], [[16, 246]])


def test_impossible_queries_are_refused(fit):
    model = fit(np.eye(3))
    with pytest.raises(ValueError, match="n_neighbors <= n_samples_fit, but n_neighbors = 4"):
        model.kneighbors(np.eye(3), 4)
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit, but n_neighbors = 3"):
        model.kneighbors(None, 3)
    with pytest.raises(ValueError, match="NaN"):
        model.kneighbors([[0, np.nan, 0]], 1)


def test_a_row_is_not_its_own_neighbour_but_its_copies_are(fit):
    model = fit(np.ones((5, 2)))
    assert model.kneighbors(None, 2)[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    assert model.radius_neighbors(None, 0)[1][2].tolist() == [0, 1, 3, 4]


def scratch_bytes(call):
    tracemalloc.start()
    try:
        result = call()
        return tracemalloc.get_traced_memory()[1] - sum(part.nbytes for part in result)
    finally:
        tracemalloc.stop()


@pytest.mark.resources
@pytest.mark.parametrize("path", ["large leaves", "scan"])
def test_no_distance_matrix(cpp, rng, path):
    X = rng.normal(size=(20_000, 8))
    model = PATHS[path](X, metric="cosine")
    assert scratch_bytes(lambda: model.kneighbors(X, 5)) < 16e6


@pytest.mark.resources
@pytest.mark.parametrize("path", ["large leaves", "scan"])
def test_no_float_copy_of_all_queries(cpp, rng, path):
    Q = np.tile(rng.integers(0, 256, (1000, 500), np.uint8), (200, 1))
    model = PATHS[path](Q[:50], np.arange(50), KNeighborsRegressor)
    assert scratch_bytes(lambda: [model.predict(Q)]) < 100e6
