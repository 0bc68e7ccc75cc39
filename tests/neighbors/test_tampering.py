"""Nonsense in a fitted array may give an error or a wrong answer, but no stray read or write."""

import dataclasses
from contextlib import suppress

import numpy as np
import pytest
from scipy.sparse import csr_matrix, issparse

from nearplane import KNeighborsClassifier, NearestNeighbors
from tests.files.test_fuzzed_files import mangled


def arrays_in(state):
    """The object that holds each fitted array, and the array's name."""
    for name, value in vars(state).items():
        if isinstance(value, np.ndarray):
            yield state, name
        elif issparse(value) or dataclasses.is_dataclass(value):
            yield from arrays_in(value)


def tamper_with_everything(rounds=16):
    """Return how many searches of a tampered model ran to their end."""
    rng = np.random.default_rng(0)
    X = np.rint(rng.normal(size=(160, 3)) * 3)[rng.integers(160, size=640)]
    finished = 0
    for rows, parameters in [
        (X, {"algorithm": "kd_tree", "metric": "cosine", "leaf_size": 2}),
        (X, {"algorithm": "brute", "metric": "cosine"}),
        (X, {"metric": "hamming"}),
        (X[:40], {"metric": "nan_euclidean"}),
        (csr_matrix(X[:200]), {"metric": "cosine"}),
        (csr_matrix(X[:6]), {"metric": lambda u, v: 1.0}),
    ]:
        voter = KNeighborsClassifier(**parameters).fit(rows, np.arange(rows.shape[0]) % 3)
        search = NearestNeighbors(**parameters).fit(rows)
        search._searcher = voter._searcher
        for holder, name in list(arrays_in(voter)):
            original = getattr(holder, name)
            for _ in range(rounds):
                vars(holder)[name] = mangled(original, rng)
                for call, queries in [
                    (voter.predict_proba, rows[:5]),
                    (search.radius_neighbors, rows[:5]),
                    (search.kneighbors, None),
                ]:
                    with suppress(ValueError, TypeError, LookupError, ArithmeticError):
                        call(queries)
                        finished += 1
            vars(holder)[name] = original
    return finished


@pytest.mark.filterwarnings("ignore")
def test_tampered_arrays_never_crash(backend):
    assert tamper_with_everything() > 100
