"""Every route of the least-squares estimators, against NumPy and optimality conditions."""

import pickle
import tracemalloc
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.exceptions import ConvergenceWarning

from nearplane.linear_model import (
    LeastSquaresClassifier,
    LeastSquaresState,
    LinearRegression,
    Ridge,
)
from tests.linear_model.exact import exact_fit, terms_of
from tests.support import assert_interruptible, assert_same_bits_on_any_threads


def problem(n, d, k=2, rank=None, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, rank or d))
    X = (X @ rng.normal(size=(rank, d)) if rank else X) + rng.normal(size=d)
    return X, X @ rng.normal(size=(d, k)) + rng.normal(size=(n, k)), rng.integers(0, 4, n) + 0.0


def text_like(n, d, k=2):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, d), density=8 / d, rng=rng, format="csr")
    return X, X @ rng.normal(size=(d, k)) + rng.normal(size=(n, k)), 1 + rng.random(n)


def by_svd(X, Y, weights=None, alpha=0.0, intercept=True):
    """Coefficients, intercepts and singular values."""
    w = np.ones(len(X)) if weights is None else weights
    x_mean, y_mean = (intercept * np.average(A, 0, w) for A in (X, Y))
    U, s, Vt = np.linalg.svd(np.sqrt(w)[:, None] * (X - x_mean), full_matrices=False)
    gains = np.divide(s, s**2 + alpha, out=0 * s, where=s > 1e-10)
    coef = (np.sqrt(w)[:, None] * (Y - y_mean)).T @ U * gains @ Vt
    return coef, y_mean - coef @ x_mean, s


def assert_model(model, expected, atol=1e-10):
    assert_allclose(model.coef_, expected[0], atol=atol)
    assert_allclose(model.intercept_, expected[1], atol=atol)


SHAPES = [(1, 3, None), (2, 1, None), (60, 5, None), (60, 9, 4), (60, 40, 3), (9, 8, None)]
SHAPES += [(8, 8, None), (12, 50, None), (12, 50, 5), (9000, 6, None)]


@pytest.mark.parametrize(("n", "d", "rank"), SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
def test_any_shape_and_rank_gives_the_pseudoinverse_solution(backend, n, d, rank, intercept):
    X, Y, w = problem(n, d, rank=rank)
    for weights in (None, w):
        expected = by_svd(X, Y, weights, intercept=intercept)
        for form in (np.asarray, np.asfortranarray, sparse.csc_array):
            model = LinearRegression(fit_intercept=intercept).fit(form(X), Y, weights)
            assert_model(model, expected)
        assert model.rank_ == (expected[2] > 1e-10).sum()
        assert_allclose(model.singular_, expected[2][: len(model.singular_)], atol=1e-9)
        ridge = Ridge(0.3, fit_intercept=intercept).fit(X, Y, weights)
        assert_model(ridge, by_svd(X, Y, weights, 0.3, intercept))


@pytest.mark.parametrize(("n", "d"), [(50, 4), (10, 30)])
def test_ridge_takes_a_penalty_for_each_target(backend, n, d):
    X, Y, w = problem(n, d, k=3)
    alphas = [5.0, 0.0, 5.0]
    expected = [by_svd(X, Y[:, [i]], w, alpha)[0][0] for i, alpha in enumerate(alphas)]
    assert_allclose(Ridge(alphas).fit(X, Y, w).coef_, expected, atol=1e-11)
    state = LeastSquaresState.from_rows(X, Y, w)
    assert_allclose(Ridge(alphas).fit_state(state).coef_, expected, atol=1e-11)


def test_wide_rows_that_repeat_with_other_targets(backend):
    X, Y, _ = problem(20, 50)
    X[10:] = X[:10]
    assert_model(LinearRegression().fit(X, Y), by_svd(X, Y))
    # A column in tiny units is all that tells these two rows apart, and it must be used.
    X[:, 0] = 1e-15 * (np.arange(20) == 3)
    model = LinearRegression().fit(X, Y)
    assert model.rank_ == 10
    assert_allclose(model.predict(X[[3, 13]]), Y[[3, 13]])


def test_wide_ridge_with_a_huge_column(backend):
    X, Y, _ = problem(6, 10)
    X[:, 7] *= 1e12
    assert_allclose(terms_of(Ridge().fit(X, Y[:, 0])), exact_fit(X, Y[:, 0], alpha=1), rtol=1e-9)


def test_a_large_tol_truncates_the_singular_values(backend):
    X, Y, _ = problem(50, 3)
    X[:, 2] = X[:, 1] + 1e-4 * X[:, 2]
    model = LinearRegression(tol=1e-2, fit_intercept=False).fit(X, Y)
    assert model.rank_ == 2
    assert_allclose(model.coef_.T, np.linalg.lstsq(X, Y, rcond=1e-2)[0])


@pytest.mark.parametrize("model", [LinearRegression(positive=True), Ridge(2.0, positive=True)])
@pytest.mark.parametrize(
    "data",
    [
        problem(50, 8),
        problem(10, 30),
        problem(50, 8, rank=3),
        problem(40, 400),
        text_like(300, 5000),
    ],
)
def test_positive_coefficients_meet_the_optimality_conditions(backend, model, data):
    X, Y, w = data
    residuals = w[:, None] * (Y - model.fit(X, Y, w).predict(X))
    descent = (X.T @ residuals).T - getattr(model, "alpha", 0) * model.coef_
    tolerance = 1e-3 if sparse.issparse(X) else 1e-9
    assert model.coef_.min() == 0
    assert descent.max() < tolerance
    assert abs(descent[model.coef_ > 0]).max() < tolerance
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
def test_iterative_route_for_many_sparse_features(backend, intercept):
    X, Y, w = text_like(150, 4100, k=3 if intercept else 2)
    model = LinearRegression(fit_intercept=intercept).fit(X, Y, w)
    assert model.rank_ is None
    expected = by_svd(X.toarray(), Y, w, 0, intercept)
    assert_model(model, expected, atol=1e-3)
    assert_model(model.set_params(tol=1e-12).fit(X, Y, w), expected, atol=1e-8)
    ridge = Ridge(fit_intercept=intercept, tol=1e-10).fit(X, Y, w)
    assert_model(ridge, by_svd(X.toarray(), Y, w, 1, intercept), atol=1e-8)
    with pytest.warns(ConvergenceWarning, match="2 iterations"):
        Ridge(max_iter=2).fit(X, Y)
    with pytest.raises(ValueError, match="no record of its rows"):
        model.partial_fit(X, Y)


@pytest.mark.parametrize("intercept", [True, False])
def test_iteration_on_uneven_rows_that_cannot_all_be_fitted(backend, intercept):
    X, Y, w = text_like(150, 4100)
    X = X.toarray() * np.geomspace(0.1, 10, 150)[:, None]
    X[:10], X[10:20], w[::7] = 3 * X[-10:], X[20:30] + X[30:40], 0
    model = LinearRegression(fit_intercept=intercept, tol=1e-12).fit(sparse.csr_array(X), Y, w)
    assert model.rank_ is None
    assert_model(model, by_svd(X, Y, w, 0, intercept), atol=1e-7)


@pytest.mark.parametrize(
    ("alpha", "unit"), [(1, 1e-7), (1, 100), (1, 1e4), (1e-6, 1), (0, 1e-90), (0, 1e90)]
)
def test_iteration_on_wide_rows_under_a_weak_or_overwhelming_penalty(backend, alpha, unit):
    X, Y, w = text_like(150, 4100)
    X = X[np.arange(150) % 140]
    expected = by_svd(X.toarray(), Y, w, alpha / unit**2)[0]
    model = (Ridge(alpha) if alpha else LinearRegression()).fit(X * unit, Y, w)
    assert_allclose(model.coef_ * unit, expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize("unit", [1, 100, 1e4])
@pytest.mark.parametrize("n_small", [0, 500])
def test_iteration_shares_a_weak_penalty_between_proportional_columns(backend, unit, n_small):
    rng = np.random.default_rng(0)
    half = sparse.random_array((1000, 220), density=0.01, rng=rng) * unit
    small = sparse.random_array((1000, n_small), density=0.003, rng=rng)
    X = sparse.hstack([half, half * rng.uniform(0.2, 5, 220), small], format="csr")
    Y = rng.normal(size=(1000, 1))
    model, expected = Ridge().fit(X, Y), by_svd(X.toarray(), Y, np.ones(1000), 1.0)[0][0]
    assert model.solver_ == "sparse_cg"
    assert_allclose(model.coef_[:440], expected[:440], atol=0.02 * abs(expected[:440]).max())


@pytest.mark.parametrize("n_groups", [2, 3])
@pytest.mark.parametrize("copies", [1, 3])
def test_iteration_that_ends_in_one_step_adds_no_rounding_noise(backend, n_groups, copies):
    rng = np.random.default_rng(0)
    for _ in range(60):
        used = np.kron(np.tile(np.eye(n_groups), (copies, 1)), rng.normal(size=3))
        X = sparse.hstack([used, sparse.csr_array((len(used), 40_000))], format="csr")
        Y = rng.normal(size=(len(used), rng.integers(1, 4)))
        for model in (LinearRegression(), Ridge(1e-10, tol=1e-6)):
            found = np.atleast_2d(model.fit(X, Y).coef_)[:, : used.shape[1]]
            assert_allclose(found, by_svd(used, Y)[0], atol=1e-3)


def test_iterative_route_is_indifferent_to_units(backend):
    rng = np.random.default_rng(0)
    used = sparse.random_array((400, 60), density=0.1, rng=rng) * 10 ** rng.uniform(-8, 8, 60)
    stamps = 1.7e9 + 1e6 * rng.normal(size=(400, 1))
    X = sparse.hstack([used, stamps, sparse.csr_array((400, 4000))]).tocsr()
    y = rng.normal(size=400)
    dense = X[:, :61].toarray()
    expected = LinearRegression().fit(dense, y).predict(dense)
    assert_allclose(LinearRegression().fit(X, y).predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("rank", [None, 3])
def test_partial_fit_equals_fit_on_all_rows(backend, intercept, first, rank):
    X, Y, w = problem(300, 6, rank=rank)
    w += 1
    w[41:44] = 0
    model = getattr(LinearRegression(fit_intercept=intercept), first)(X[:40], Y[:40], w[:40])
    for rows in (slice(40, 41), slice(41, 44), slice(44, None)):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], Y[rows], w[rows])))
    assert_model(model, by_svd(X, Y, w, intercept=intercept), atol=1e-12)
    assert model.state_.factor.size <= 6 * 8


@pytest.mark.parametrize("size", [1, 7, 100])
def test_merged_states_are_as_accurate_as_qr_despite_offsets(backend, size):
    rng = np.random.default_rng(0)
    t = rng.normal(size=200)
    X = np.c_[1.7e12 + np.arange(200), t, t + 1e-6 * rng.normal(size=200)]
    y = X[:, 0] - 1.7e12 + X[:, 1] + 2 * X[:, 2]
    parts = [
        LeastSquaresState.from_rows(X[i : i + size], y[i : i + size]) for i in range(0, 200, size)
    ]
    state = reduce(LeastSquaresState.merge, [parts[i] for i in rng.permutation(len(parts))])
    # The condition number is 1e6, and y is 50 times the size of the delicate terms.
    assert_allclose(terms_of(LinearRegression().fit_state(state)), exact_fit(X, y), rtol=1e-7)
    assert_allclose(terms_of(Ridge().fit_state(state)), exact_fit(X, y, alpha=1), rtol=1e-11)


@pytest.mark.parametrize("width", [2, 9])
def test_mapped_state_is_the_state_of_the_mapped_rows(backend, width):
    X, Y, w = problem(50, 5)
    A, B = np.random.default_rng(1).normal(size=(5, width)), np.array([[0, 0, 2.0], [1, 0, 0]])
    A[:, 1:2] *= width < 5
    model = LinearRegression().fit_state(LeastSquaresState.from_rows(X, Y, w).mapped(A, B))
    assert_model(model, by_svd(X @ A, Y @ B, w))
    residuals = np.sqrt(w @ (Y @ B - model.predict(X @ A)) ** 2)
    assert_allclose(model.state_.residual_norms, residuals, atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classifier_regresses_on_class_codes(backend, n_classes):
    X, Y, w = problem(200, 3, k=n_classes)
    labels = (Y - Y.mean(axis=0)).argmax(axis=1)
    classes, codes = np.array(list("abcd"))[:n_classes], np.eye(n_classes)[labels]
    coef, intercept, _ = by_svd(X, codes, w)
    fitted = X @ coef.T + intercept
    chunked = LeastSquaresClassifier()
    for rows in np.split(np.argsort(labels), 4):
        chunked.partial_fit(X[rows], classes[labels[rows]], classes, w[rows])
    state = LeastSquaresState.from_rows(X, codes[:, ::-1], w)
    for model in (
        LeastSquaresClassifier().fit(X, classes[labels], w),
        LeastSquaresClassifier().fit_state(state, classes[::-1]),
        chunked,
    ):
        assert_allclose(model.decision_function(X), fitted if n_classes > 2 else fitted[:, 1] - 0.5)
        assert_array_equal(model.predict(X), classes[fitted.argmax(axis=1)])
    assert_array_equal(chunked.sparsify().predict(X), chunked.densify().predict(X))


def test_summary_matches_the_textbook_formulas(backend):
    X, Y, w = problem(40, 3)
    summary = LinearRegression().fit(X, Y, w).summary(confidence=0.9)
    A, freedom = np.c_[np.ones(40), X], np.count_nonzero(w) - 4
    inverse = np.linalg.inv(A.T * w @ A)
    coef = (inverse @ (A.T * w) @ Y).T
    errors = np.sqrt(np.outer(w @ (Y - A @ coef.T) ** 2 / freedom, inverse.diagonal()))
    assert_allclose(summary.std_error, errors)
    assert_allclose(summary.p_value, 2 * stats.t.sf(abs(coef / errors), freedom))
    assert_allclose((summary.lower, summary.upper), stats.t.interval(0.9, freedom, coef, errors))
    assert str(summary).count("intercept") == 2


def test_summary_prints_a_table_with_the_columns_names(backend):
    frame = pytest.importorskip("pandas").DataFrame({"dose": [1.0, 2, 3, 4]})
    assert str(LinearRegression().fit(frame, [2, 3, 5, 4]).summary()).splitlines()[:4] == [
        "           coef  std error     t  p-value    2.5%  97.5%",
        "intercept   1.5      1.162  1.29    0.326  -3.499  6.499",
        "dose        0.8     0.4243  1.89      0.2  -1.025  2.625",
        "n_samples: 4",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, y: m.fit(np.where(X > 2, np.nan, X), y), "NaN"),
        (lambda m, X, y: m.fit(np.where(X > 2, np.inf, X), y, X.max(axis=1) <= 2), "infinity"),
        (lambda m, X, y: m.fit(X.T * np.nan, y[:3]), "NaN"),
        (lambda m, X, y: m.fit(text_like(30, 5000)[0] * np.nan, y[:30]), "NaN"),
        (lambda m, X, y: m.partial_fit(X * np.inf, y), "infinity"),
        (lambda m, X, y: type(m)().partial_fit(text_like(50, 10**6)[0], y), "8192 features"),
        (lambda m, X, y: m.fit(np.sign(X) * 1.7e308, y), "overflow"),
        (lambda m, X, y: m.fit(X, y, -y), "Negative"),
        (lambda m, X, y: m.partial_fit(X[:, :2], y), "2 features"),
        (lambda m, X, y: m.partial_fit(X, np.c_[y, y]), "1 targets with rows that have 3 and 2"),
        (lambda m, X, y: m.predict(np.where(X > 2, np.nan, X)), "NaN"),
        (lambda m, X, y: m.summary(confidence=95), "confidence"),
        (lambda m, X, y: LinearRegression().fit(X[:4], y[:4]).summary(), "more rows than terms"),
        (lambda m, X, y: LinearRegression().fit(X * [1, 0, 1], y).summary(), r"\['x1'\]"),
        (lambda m, X, y: LinearRegression(positive=True).fit(X, y).summary(), "positive"),
        (lambda m, X, y: m.fit_state(type(m)(fit_intercept=False).fit(X, y).state_), "no means"),
        (lambda m, X, y: Ridge([1, 2]).fit(X, y), "1 != 2"),
        (lambda m, X, y: Ridge([-1]).fit(X, y), "alpha"),
        (lambda m, X, y: LeastSquaresClassifier().fit(X, 0 * y), "1 class"),
        (lambda m, X, y: LeastSquaresClassifier().fit_state(m.state_, [0, 1, 2]), "1 targets"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(backend, call, message):
    X, Y, _ = problem(50, 3)
    model = LinearRegression().fit(X, Y[:, 0])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        call(model, X, Y[:, 0])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", ["coef_", "intercept_"])
def test_altered_attributes_are_refused(backend, name):
    X, Y, _ = problem(20, 3)
    model = LinearRegression().fit(X, Y)
    setattr(model, name, np.ones(5))
    with pytest.raises(ValueError, match="shape"):
        model.predict(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_fit_makes_no_copy_of_x(cpp, dtype, order):
    X, Y, _ = problem(20_000, 20)
    X = X.astype(dtype, order=order)
    LinearRegression().fit(X, Y)
    tracemalloc.start()
    LinearRegression().fit(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10


@pytest.mark.parametrize("data", [problem(5000, 140), problem(150, 900), text_like(400, 5000)])
def test_same_bits_on_any_threads(backend, data):
    assert_same_bits_on_any_threads(lambda: LinearRegression().fit(*data).coef_)


@pytest.mark.parametrize("n_targets", [1, 5])
def test_iteration_gives_the_same_bits_on_any_threads(cpp, n_targets):
    data = text_like(20_000, 5000, n_targets)
    assert_same_bits_on_any_threads(lambda: Ridge(10.0).fit(*data).coef_)


def test_ctrl_c_stops_iteration(backend):
    X, Y, _ = text_like(30_000, 30_000, 1)
    assert_interruptible(lambda: LinearRegression(tol=0).fit(X, Y))


def test_sparse_rows_are_predicted_unsorted_but_not_malformed(backend):
    model = LinearRegression().fit(*problem(30, 4))
    X = sparse.csr_array(([1.0, 2.0, 3.0, 4.0], np.int32([3, 0, 3, 1]), np.int32([0, 3, 4])))
    assert_allclose(
        model.predict(X), [[2, 0, 0, 4], [0, 4, 0, 0]] @ model.coef_.T + model.intercept_
    )
    X.indices[0] = 4
    with pytest.raises(ValueError, match="malformed"):
        model.predict(X)


def test_ctrl_c_stops_a_fit(backend):
    X, _, _ = problem(1, 500)
    model = LinearRegression().fit(*problem(30, 2))
    many = np.broadcast_to(X, (3_000_000, 500)), np.zeros(3_000_000)
    assert_interruptible(lambda: model.fit(*many))
    assert model.n_features_in_ == 2
