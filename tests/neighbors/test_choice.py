"""algorithm="auto" on data where one method is several times as fast as the other."""

import pickle

import numpy as np
import pytest

from nearplane import NearestNeighbors
from nearplane.neighbors._index import Metric
from nearplane.neighbors._scan import build_scan
from tests.support import assert_same_bits_on_any_threads

PROBLEMS = {
    "few columns": ("kd_tree", lambda normal: normal(size=(5000, 3))),
    "many columns": ("brute", lambda normal: normal(size=(5000, 40))),
    "a plane": ("kd_tree", lambda normal: normal(size=(40_000, 2)) @ normal(size=(2, 20))),
    "many rows": ("brute", lambda normal: normal(size=(40_000, 16))),
    "unlike scales": ("kd_tree", lambda normal: normal(size=(20_000, 12)) * 9.0 ** np.arange(12)),
}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_clearly_faster_method_is_chosen(engine, problem):
    expected, draw = PROBLEMS[problem]
    assert NearestNeighbors().fit(draw(np.random.default_rng(0).normal)).algorithm_ == expected


def test_a_scan_counts_the_work_that_poor_codes_cause(isa):
    X = np.random.default_rng(0).normal(size=(4000, 30))
    plain = build_scan(X, Metric("euclidean"), 1).work(X[:20], 5)
    assert 4000 <= plain.coded <= 8000
    assert plain.single == plain.full == 0
    assert 5 <= plain.measured <= plain.listed < 200
    X[::2] += 1e4
    assert build_scan(X, Metric("euclidean"), 1).work(X[:20], 5).single == 4000


def test_neither_threads_nor_queries_change_the_model(backend):
    X = np.random.default_rng(0).normal(size=(3000, 7))
    assert_same_bits_on_any_threads(
        lambda: np.frombuffer(pickle.dumps(NearestNeighbors().fit(X)), np.uint8)
    )
    model = NearestNeighbors(algorithm="ball_tree").fit(X)
    before = pickle.dumps(model)
    model.kneighbors(X[:100] * 50, 200), model.radius_neighbors(X[:100])
    assert pickle.dumps(model) == before
