"""The active-set method alone, from zero, against the optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from nearplane.svm._active_set import ActiveSet
from nearplane.svm._kernels import make_kernel, training_rows
from nearplane.svm._problems import classification_task, regression_task
from tests.svm.oracle import noisy_classes


def descend(data, problem, C, capacity):
    descent = ActiveSet(data, problem, C, np.zeros(len(problem.rows)), capacity, threads=1)
    with np.errstate(all="ignore"):
        while descent.advance(1e-5, max_steps=10**6):
            pass
    return descent


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_meet_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    X, y = noisy_classes(rng.choice([8, 60, 300]), rng.choice([1, 2, 6]), seed=seed)
    X = X.round() if seed % 3 == 0 else X  # Duplicates and ties make the optimum degenerate.
    y[:2], weights, C = [0, 1], rng.integers(0, 3, len(y)) * 1.0, 10.0 ** rng.integers(-2, 7)
    weights[:2] = 1
    if seed % 2:
        problem = classification_task(y, 2, weights).problems
    else:
        problem = regression_task(y + X[:, 0], rng.choice([0, 0.2]), weights).problems
    K = X @ X.T if seed % 5 == 0 else np.exp(-0.2 * cdist(X, X, "sqeuclidean"))
    data = training_rows(K, make_kernel("precomputed", 1, 0, 0))
    coef = descend(data, problem, C, capacity=300).coef

    residual = problem.target - K[np.ix_(problem.rows, problem.rows)] @ coef
    lower, upper, epsilon = C * problem.lower, C * problem.upper, problem.epsilon
    assert np.all((lower <= coef) & (coef <= upper))
    assert abs(coef.sum()) <= 1e-12 * C * len(y)
    top = (residual - np.where(coef < 0, -epsilon, epsilon))[coef < upper].max()
    bottom = (residual - np.where(coef > 0, epsilon, -epsilon))[coef > lower].min()
    assert top - bottom <= 1e-5


def test_a_descent_stops_when_it_has_no_room():
    X, y = noisy_classes(100, 10)
    problem = classification_task(y, 2, np.ones(100)).problems
    descent = descend(training_rows(X, make_kernel("rbf", 1, 1.0, 0)), problem, 100, capacity=7)
    assert descent.is_full
    assert np.count_nonzero(descent.coef) == 7


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_blocks_of_kernel_values(engine, container):
    X = noisy_classes(150, 5)[0]
    data = training_rows(container(X), make_kernel("rbf", 1, 0.3, 0))
    rows, columns = np.arange(30)[::-1].copy(), np.arange(3, 150, 2)
    expected = np.exp(-0.3 * cdist(X[rows], X[columns], "sqeuclidean"))
    assert_allclose(data.values(rows, columns, 2), expected, atol=1e-14)
    assert data.values(rows[:0], columns, 2).shape == (0, len(columns))
