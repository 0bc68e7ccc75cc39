import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from nearplane.svm._interior_point import solve_low_rank_dual
from tests.support import base_problem


def classify(F, y, C):
    signs = 2.0 * np.asarray(y) - 1
    ones = np.ones(len(signs))
    return solve_low_rank_dual(np.asarray(F, float), signs, -ones, C * ones, n_threads=2)


def assert_optimal(F, signs, linear, upper, solution):
    assert solution.converged
    assert solution.n_iter < 70
    alpha, rows = solution.alpha, np.tile(F, (len(signs) // len(F), 1))
    gradient = signs * (rows @ solution.coef + solution.intercept) + linear
    assert np.all((alpha >= 0) & (alpha <= upper))
    assert np.all(gradient[alpha > 0] < 1e-6)
    assert np.all(gradient[alpha < upper] > -1e-6)
    assert abs(signs @ alpha) <= 1e-8 * alpha.sum()
    error = np.abs((signs * alpha) @ rows - solution.coef)
    assert np.all(error <= 1e-8 * (alpha.sum() * np.abs(rows).max(axis=0) + 1e-9))


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_meet_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    n_rows, rank = rng.choice([6, 40, 400]), rng.choice([1, 3, 12])
    F = rng.normal(size=(n_rows, rank))
    F = F.round() if seed % 3 == 0 else F  # Duplicates and ties make the optimum degenerate.
    targets = F[:, 0] + rng.choice([0, 0.3, 30]) * rng.normal(size=n_rows)
    if seed % 4 == 0:
        signs = np.repeat([1.0, -1.0], n_rows)
        linear = 0.2 - signs * np.tile(targets, 2)
    else:
        signs = np.where(np.argsort(np.argsort(targets)) < n_rows * 0.4, -1.0, 1.0)
        linear = -np.ones(n_rows)
    F = F * 10.0 ** rng.integers(-2, 5, rank) + rng.choice([0, 1000])
    F = np.column_stack([F, np.full(n_rows, 0.137)]) if seed % 5 == 0 else F
    upper = 10.0 ** rng.integers(-3, 4) * rng.integers(1, 3, len(signs))
    solution = solve_low_rank_dual(F, signs, linear, upper, n_threads=2)
    assert_optimal(F, signs, linear, upper, solution)


def test_unscaled_features_reach_the_optimum(backend):
    X, y, _ = base_problem()
    cubic = PolynomialFeatures((3, 3), include_bias=False).fit_transform(X * 100)
    for F, hinge_loss in ((X * 1e5, 44.886), (cubic * np.sqrt([1, 3, 3, 1]), 50.795)):
        solution = classify(F, y, 1.0)
        slacks = np.maximum(1 - (2 * y - 1) * (F @ solution.coef + solution.intercept), 0)
        assert slacks.sum() == pytest.approx(hinge_loss, abs=1e-3)
        assert np.sum((solution.alpha > 0) & (solution.alpha < 1)) == F.shape[1] + 1


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_hard_margin(scale):
    F = np.array([[0], [1], [2]]) * scale
    solution = classify(F, [0, 1, 1], np.inf)
    assert_allclose([solution.coef[0] * scale, solution.intercept], [2, -1])
    assert_allclose(solution.alpha * scale**2, [2, 2, 0])
    X, y, _ = base_problem()
    for overlapping in ((F, [0, 1, 0]), (F[[0, 1, 1, 2]], [0, 0, 1, 1]), (X * scale, y)):
        with pytest.raises(ValueError, match="not separable"):
            classify(*overlapping, np.inf)


def test_intercept_is_the_middle_of_the_optimal_ones():
    signs, targets = np.repeat([1.0, -1.0], 4), np.tile([1, 1.25, 1, 1.5], 2)
    F = np.arange(4.0)[:, None]
    solution = solve_low_rank_dual(F, signs, 1 - signs * targets, np.ones(8), n_threads=1)
    assert_array_equal(solution.alpha, 0)
    assert_allclose([solution.coef[0], solution.intercept], [0, 1.25], atol=1e-12)
