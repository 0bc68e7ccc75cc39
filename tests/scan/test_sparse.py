import pickle

import numpy as np
import pytest
from scipy.sparse import csr_matrix, random_array

from nearplane.neighbors._index import Metric
from nearplane.neighbors._scan import build_scan
from tests.scan.oracle import COSINE, DISTORTIONS, assert_exact, hard_problem, nearest
from tests.support import assert_interruptible

SPARSE_METRICS = ["cosine", "euclidean", "manhattan"]


@pytest.mark.parametrize("name", SPARSE_METRICS)
@pytest.mark.parametrize("density", [0.03, 0.5])
def test_sparse_search_gives_the_bits_of_the_dense_definition(engine, name, density):
    rng = np.random.default_rng(0)
    for seed, distortion in enumerate(DISTORTIONS):
        dense = hard_problem(distortion, seed, n_rows=300, n_queries=35)
        X, Q = (csr_matrix(A * (rng.random(A.shape) < density)) for A in dense)
        assert_exact(build_scan(X, Metric(name), 2), X, Q, ks=(1, 50, 7))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("name", SPARSE_METRICS)
def test_extreme_scales_keep_the_neighbours(engine, name, scale):
    X = random_array((60, 12), density=0.6, format="csr", random_state=np.random.default_rng(0))
    expected = nearest(build_scan(X, Metric(name), 1), X[:9], 4)
    distances, indices = nearest(build_scan(X * scale, Metric(name), 1), X[:9] * scale, 4)
    np.testing.assert_array_equal(indices, expected[1])
    np.testing.assert_allclose(distances, expected[0] * (name == "cosine" or scale), rtol=1e-12)


def test_rows_without_values(backend):
    X = csr_matrix((200, 5))
    assert_exact(build_scan(X, COSINE, 1), X, X[:2])


def test_wide_rows_stay_sparse(backend):
    X = random_array(
        (2000, 10**6), density=1e-5, format="csr", random_state=np.random.default_rng(0)
    )
    index = build_scan(X, COSINE, 2)
    assert len(pickle.dumps(index)) < 1.6 * (X.data.nbytes + X.indices.nbytes) + 24 * 2000
    distances, indices = nearest(index, X[:40], 2)
    np.testing.assert_array_equal(indices[:, 0], np.arange(40))
    assert not distances[:, 0].any()


def test_ctrl_c_stops_a_search(backend):
    X = random_array(
        (100_000, 200), density=0.1, format="csr", random_state=np.random.default_rng(0)
    )
    index = build_scan(X, COSINE, 2)
    nearest(index, X[:1], 1)
    assert_interruptible(lambda: nearest(index, X[:40_000], 5))
