"""Least squares against certified, published and exact answers."""

import json
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from nearplane.linear_model import LeastSquaresClassifier, LinearRegression, Ridge
from tests.linear_model.exact import exact_fit, terms_of
from tests.support import mixture_test_error, shared_file


def normal():
    return np.random.default_rng(0).normal


@pytest.mark.parametrize("name", ["Norris", "Pontius", "NoInt1", "Longley", "Wampler1", "Wampler2"])
def test_nist_certified_values(engine, name):
    certified = json.loads(shared_file(f"reference/nist/{name}.json").read_text())
    data = np.loadtxt(shared_file(f"reference/nist/{name}.csv"), delimiter=",", skiprows=1)
    X = np.hstack([data[:, 1:] ** (power + 1) for power in range(certified["degree"])])
    model = LinearRegression(fit_intercept=certified["fit_intercept"]).fit(X, data[:, 0])
    summary = model.summary()
    assert_allclose(summary.coef, certified["coef"], rtol=1e-13)
    assert_allclose(summary.std_error, certified["coef_std"], rtol=1e-9, atol=1e-12)
    assert summary.statistics["r_squared"] == pytest.approx(certified["r_squared"], rel=1e-12)


# Condition numbers from 2e3 to 2e10, with residuals up to the limit that the manual states.
@pytest.mark.parametrize(
    ("degree", "start", "residual"),
    [(5, 0, 1e9), (5, 200, 0), (8, 10, 1e3), (10, 0, 0), (10, 0, 1e6), (10, 15, 0), (12, 0, 1e3)],
)
def test_ill_conditioned_polynomials_with_large_residuals(engine, degree, start, residual):
    X = np.arange(start, start + 21.0)[:, None] ** np.arange(1, degree + 1)
    # The twentieth difference is orthogonal to every polynomial of lower degree.
    y = X.sum(axis=1) + 1 + residual * np.array([(-1) ** i * comb(20, i) for i in range(21)])
    model = LinearRegression().fit(X, y)
    assert model.rank_ == degree
    assert_allclose(terms_of(model), exact_fit(X, y), rtol=1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_random_conditions_offsets_units_weights_and_penalties(backend, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(12, 40), rng.integers(2, 7)
    mixing = (
        np.logspace(0, -rng.uniform(0, 9), d)[:, None] * np.linalg.qr(rng.normal(size=(d, d)))[0]
    )
    X = (rng.normal(size=(n, d)) @ mixing + 10 ** rng.uniform(-2, 3)) * 10 ** rng.uniform(-9, 9, d)
    y = X @ (1 / X.std(axis=0)) + rng.normal(size=n) * 10 ** rng.uniform(-9, 3)
    weights = 10 ** rng.uniform(-2, 2, n) if seed % 2 else None
    alpha, intercept = (0, 0, 10 ** rng.uniform(-9, 3))[seed % 3], seed % 5 > 0
    model = Ridge(alpha) if alpha else LinearRegression()
    model.set_params(fit_intercept=intercept).fit(X, y, weights)
    assert_allclose(terms_of(model), exact_fit(X, y, weights, alpha, intercept), rtol=1e-12)


@pytest.mark.parametrize("offset", [1e8, 1.7e12, 1e15])
def test_large_offsets(backend, offset):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 50, (60, 2)) + np.array([offset, 0]), rng.normal(size=60)
    assert_allclose(terms_of(LinearRegression().fit(X, y)), exact_fit(X, y), rtol=1e-12)


@pytest.mark.parametrize("x_unit", [1e-200, 1e-120, 1, 1e150])
@pytest.mark.parametrize("y_unit", [1e-150, 1, 1e100])
def test_extreme_units(backend, x_unit, y_unit):
    X = normal()(size=(40, 3))
    y = X @ [1, 2, 3] + np.cos(np.arange(40))
    model = LinearRegression().fit(X * [x_unit, 1, 1], y * y_unit)
    assert_allclose(terms_of(model) * [x_unit, 1, 1, 1] / y_unit, exact_fit(X, y), rtol=1e-12)


def test_polynomial_and_unscaled_columns_keep_their_rank(backend):
    powers = np.arange(0.0, 1000, 20)[:, None] ** [1, 2, 3, 4, 5]
    unscaled = normal()(size=(100, 2)) * [1e7, 1]
    for X, coef in [(powers, [1, 1e-3, 1e-6, 1e-9, 1e-12]), (unscaled, [1e-7, 1])]:
        model = LinearRegression().fit(X, X @ coef)
        assert_allclose(model.coef_, coef, rtol=1e-9)
        assert model.rank_ == len(coef)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_collinear_columns_get_the_minimum_norm(backend, method):
    def fit(X, y):
        return getattr(LinearRegression(), method)(X, y)

    group, t = np.arange(300) % 3, normal()(size=300)
    dummies, levels = np.eye(3)[group], np.array([1.0, 2, 6])[group]
    assert_allclose(terms_of(fit(dummies, levels)), [-2, -1, 3, 3], rtol=1e-13)
    assert_allclose(fit(np.c_[t, 3 * t], 10 * t).coef_, [1, 3], rtol=1e-13)
    with_tiny_unit = fit(np.c_[dummies, t * 1e-9, np.full(300, 0.1)], levels + t)
    assert_allclose(terms_of(with_tiny_unit), [-2, -1, 3, 1e9, 0, 3], rtol=1e-12)
    assert with_tiny_unit.rank_ == 3


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_rounding_does_not_hide_a_collinear_column(backend, method):
    N = normal()
    t = N(size=300)
    y = 2 * t + N(size=300)
    model = getattr(LinearRegression(), method)(np.c_[t, t + 273.15], y)
    assert_allclose(model.coef_, 1.020236, atol=5e-7)
    assert_allclose(model.predict([[0, 273.15]]), np.polyfit(t, y, 1)[1], atol=1e-12)


def test_a_copied_column_in_an_ill_conditioned_design(backend):
    X = np.linspace(1, 2, 50)[:, None] ** np.arange(1, 9)
    y = normal()(size=50)
    expected = exact_fit(X, y)
    expected = np.r_[expected[0] / 2, expected[0] / 2, expected[1:]]
    assert_allclose(terms_of(LinearRegression().fit(np.c_[X[:, 0], X], y)), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("n", "scales", "coef"), [(1000, [1, 1e7], [3, 2e-7]), (600_000, [1, 100], [3, 0.02])]
)
def test_float32_input_gives_the_float64_answer(backend, n, scales, coef):
    X = (normal()(size=(n, 2)) * scales).astype("f4")
    y = X @ np.float32(coef)
    model = LinearRegression().fit(X, y)
    assert model.coef_.dtype == model.predict(X).dtype == np.float32
    assert_allclose(model.coef_, coef, rtol=1e-6)
    assert_allclose(model.coef_, LinearRegression().fit(X.astype(float), y).coef_, rtol=1e-7)


def test_sparse_input_is_solved_as_exactly_as_dense(backend):
    rng = np.random.default_rng(0)
    onehot = sparse.csr_array(np.eye(40)[rng.integers(0, 40, 3000)])
    X = sparse.hstack([onehot, rng.normal(size=(3000, 2)) * [1e6, 1e-3] + [1.7e9, 0]]).tocsr()
    y = rng.normal(size=3000)
    model, dense = LinearRegression().fit(X, y), LinearRegression().fit(X.toarray(), y)
    assert model.rank_ == 41
    assert_allclose(terms_of(model), terms_of(dense), rtol=1e-11)


def test_prostate_table(backend):
    published = json.loads(shared_file("reference/esl_prostate.json").read_text())["published"]
    data = np.loadtxt(shared_file("reference/esl_prostate.csv"), delimiter=",", skiprows=1)
    X, y, train = stats.zscore(data[:, :8], ddof=1), data[:, 8], data[:, 9] == 1
    model = LinearRegression().fit(X[train], y[train])
    summary, table = model.summary(), published["table_3_2"]
    assert summary.coef.round(3).tolist() == published["table_3_3_ls"]["coef"]
    assert summary.std_error.round(2).tolist() == table["std_error"]
    assert summary.score.round(2).tolist() == table["z_score"]
    assert np.mean((model.predict(X[~train]) - y[~train]) ** 2).round(3) == 0.521


def test_mixture_error(backend):
    assert mixture_test_error(LeastSquaresClassifier()) == pytest.approx(0.2863, abs=5e-5)
