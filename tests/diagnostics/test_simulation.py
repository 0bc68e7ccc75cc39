"""Closed forms. The tolerances are about four standard errors of the Monte Carlo estimates."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC

from nearplane.diagnostics import simulate_bias_variance

GRID = np.linspace(0, 1, 50)[:, None]


def simulate(model, **options):
    defaults = {
        "truth": lambda X: 3.0,
        "sample_inputs": lambda rng, n: rng.uniform(size=(n, 1)),
        "noise_std": 0.5,
        "n_train": 200,
        "X_test": GRID,
        "n_rounds": 200,
        "random_state": 0,
        "n_jobs": 1,
    }
    return simulate_bias_variance(model, **defaults | options)


@pytest.mark.parametrize("k", [1, 8])
def test_nearest_neighbours_have_the_variance_sigma_squared_over_k(k):
    result = simulate(KNeighborsRegressor(k))
    assert result.variance == pytest.approx(0.25 / k, rel=0.08)
    assert result.bias2 < result.variance / 50
    assert result.noise == 0.25
    assert result.error == pytest.approx(result.bias2 + result.variance + result.noise)
    assert result.bias2_plus_noise == pytest.approx(result.bias2 + result.noise)


def test_least_squares_has_the_variance_of_an_inverse_wishart_matrix():
    n, p, sigma = 30, 8, 2.0
    result = simulate(
        LinearRegression(fit_intercept=False),
        truth=lambda X: X @ np.arange(p),
        sample_inputs=lambda rng, n: rng.normal(size=(n, p)),
        noise_std=sigma,
        n_train=n,
        # These rows have exactly the second moments of the inputs.
        X_test=np.sqrt(p) * np.eye(p),
        n_rounds=1000,
    )
    assert result.variance == pytest.approx(sigma**2 * p / (n - p - 1), rel=0.08)
    assert result.bias2 < result.variance / 200


def test_a_constant_model_has_the_bias_of_the_slope():
    result = simulate(DummyRegressor(), truth=lambda X: 2 * X, noise_std=lambda X: X[:, 0] / 10)
    assert result.per_point.bias2 == pytest.approx((2 * GRID[:, 0] - 1) ** 2, abs=0.025)
    assert result.per_point.noise == pytest.approx(GRID[:, 0] ** 2 / 100)


def test_the_seed_decides_the_result():
    errors = [
        simulate(DummyRegressor(), n_rounds=3, random_state=seed).error
        for seed in (1, np.random.RandomState(1), 2, np.random.default_rng(1))
    ]
    assert errors[0] == errors[1]
    assert len(set(errors)) == 3


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SVC(), {}, "needs a regressor"),
        (DummyRegressor(), {"noise_std": -1}, "'noise_std' parameter"),
        (DummyRegressor(), {"truth": 3}, "'truth' parameter"),
        (DummyRegressor(), {"truth": lambda X: X[1:]}, r"truth has the shape \(49, 1\)"),
        (DummyRegressor(), {"sample_inputs": lambda rng, n: GRID}, "gave 50 rows for n=200"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        simulate(model, **options)
