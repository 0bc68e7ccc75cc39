"""SciPy trusts a sparse matrix's indices, so every way in must check them first."""

import numpy as np
import pytest
from scipy import sparse

from nearplane import SVC
from tests.zoo import ESTIMATOR_NAMES, Specimen, answers


def malformed(values):
    matrix = sparse.csc_array(values)
    matrix.indices[:] = 2**30
    return matrix


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_as_rows_or_targets(name):
    X, y, _ = Specimen(name).problem()
    model, bad = Specimen(name).fitted()[0], malformed(X)
    calls = [lambda: model.fit(bad, y), lambda: answers(model, bad)]
    if hasattr(model, "score"):
        calls.append(lambda: model.score(X, bad))
    for call in calls:
        with pytest.raises((ValueError, TypeError), match=r"malformed|[Ss]parse (data|input)"):
            call()


def test_from_a_kernel():
    with pytest.raises(ValueError, match="malformed"):
        SVC(kernel=lambda A, B: malformed(A @ B.T)).fit(np.eye(4), [0, 0, 1, 1])


@pytest.mark.parametrize("name", ["LinearSVC", "LogisticRegression", "Perceptron"])
def test_as_coefficients(name):
    X, y, _ = Specimen(name).problem()
    model = Specimen(name, {"warm_start": True}).fitted()[0]
    model.coef_ = malformed(model.coef_)
    for call in (lambda: model.predict(X), lambda: model.fit(X, y), model.densify, model.sparsify):
        with pytest.raises(ValueError, match="malformed"):
            call()
