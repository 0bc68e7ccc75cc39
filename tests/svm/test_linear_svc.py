from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from nearplane.svm import LinearSVC
from tests.linear_model.margin_support import (
    assert_stationary,
    labelled_problem,
    scores_of,
    signs_of,
    squared_hinge_slopes,
)
from tests.support import assert_interruptible, assert_same_bits_on_any_threads, base_problem

PROBLEMS = {
    "small": (200, 6, 3, 1.0),
    "tall": (40_000, 5, 2, 1.0),
    "medium": (700, 120, 3, 1.0),
    "wide": (60, 300, 2, 1.0),
    "sparse": (300, 2500, 3, 0.01),
    "tall sparse": (3000, 420, 3, 0.05),
}


def problem(name):
    *shape, density = PROBLEMS[name]
    return labelled_problem(*shape, density=density)


def objective(model, X, y):
    slacks = np.maximum(1 - signs_of(y) * scores_of(model, X), 0)
    l1 = getattr(model, "penalty", "l2") == "l1"
    penalty = np.abs(model.coef_).sum() if l1 else np.sum(model.coef_**2) / 2
    return penalty + model.C * np.sum(
        slacks ** (1 + (getattr(model, "loss", "") == "squared_hinge"))
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_squared_hinge_fit_is_the_optimum(backend, name, penalty, fit_intercept):
    X, y = problem(name)
    tight = LinearSVC(penalty, C=0.3, fit_intercept=fit_intercept, tol=1e-12).fit(X, y)
    assert_stationary(tight, X, squared_hinge_slopes(tight, X, y), penalty == "l1", 1e-5)
    default = LinearSVC(penalty, C=0.3, fit_intercept=fit_intercept).fit(X, y)
    assert objective(default, X, y) == pytest.approx(objective(tight, X, y), rel=1e-4)


@pytest.mark.parametrize(
    ("shape", "density"),
    [((200, 6), 1), ((4000, 3), 1), ((150, 140), 1), ((60, 300), 1), ((300, 2500), 0.01)],
)
def test_hinge_fit_matches_libsvm(engine, shape, density):
    X, y = labelled_problem(*shape, 2, density=density)
    oracle = SVC(kernel="linear", C=0.3, tol=1e-7).fit(X.toarray() if density < 1 else X, y)
    model = LinearSVC(loss="hinge", C=0.3).fit(X, y)
    assert objective(model, X, y) == pytest.approx(objective(oracle, X, y), rel=1e-4)


@pytest.mark.parametrize(("shape", "density"), [((1500, 40), 1), ((2000, 420), 0.07)])
def test_hinge_fit_with_a_crowded_margin_matches_libsvm(cpp, shape, density):
    X, y = labelled_problem(*shape, 2, density=density)
    dense = X.toarray() if density < 1 else X
    oracle = SVC(kernel="precomputed", C=0.3, tol=1e-5).fit(dense @ dense.T, y)
    weights = oracle.dual_coef_ @ dense[oracle.support_]
    least = np.abs(oracle.dual_coef_).sum() - np.sum(weights**2) / 2
    assert objective(LinearSVC(loss="hinge", C=0.3).fit(X, y), X, y) == pytest.approx(least, 1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("loss", "slope"), [("squared_hinge", 0.8), ("hinge", 1.0)])
def test_intercept_is_not_penalised(backend, form, loss, slope):
    model = LinearSVC(loss=loss).fit(form([[998], [999], [1001], [1002]]), [0, 0, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [slope, -1000 * slope], rtol=1e-8)


def test_hinge_on_unscaled_columns(backend):
    X, y, _ = base_problem()
    model = LinearSVC(loss="hinge").fit(X * 1e5, y)
    assert objective(model, X * 1e5, y) == pytest.approx(44.886, abs=1e-3)


@pytest.mark.parametrize("shape", [(100, 1100), (400, 1100)])
def test_nearly_hard_margin_converges(shape):
    X, y = labelled_problem(*shape, 2)
    tight = LinearSVC(C=100, tol=1e-14, max_iter=5000).fit(X, y)
    assert_stationary(tight, X, squared_hinge_slopes(tight, X, y), 0, 1e-2)
    model = LinearSVC(C=100).fit(X, y)
    assert objective(model, X, y) == pytest.approx(objective(tight, X, y), rel=1e-4)


@pytest.mark.parametrize("density", [1, 0.1])
def test_l1_fit_near_a_hard_margin_on_unscaled_columns_converges(density):
    X, y = labelled_problem(40, 70, 2, density=density)
    X = sparse.csr_array(X).toarray() * np.logspace(-1, 4, 70)
    model = LinearSVC("l1", C=1e5, max_iter=200).fit(X, y)
    # At this C the optimum is that of the hard margin, which is a linear programme.
    signed = signs_of(y) * np.c_[X, np.ones(len(X))]
    costs = np.tile(np.append(np.ones(70), 0), 2)
    hard = linprog(costs, -np.c_[signed, -signed], -np.ones(len(X)))
    assert objective(model, X, y) == pytest.approx(hard.fun, rel=1e-4)


def test_wide_fit_with_one_huge_column_is_the_optimum():
    X, y = problem("sparse")
    X = sparse.hstack([X, np.random.default_rng(0).normal(1e7, 1e4, (len(y), 1))], "csr")
    model = LinearSVC().fit(X, y)
    assert_stationary(model, X, squared_hinge_slopes(model, X, y), 0, 1e-2)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
@pytest.mark.parametrize("name", ["small", "sparse"])
def test_weights_equal_repeated_rows(name, loss):
    X, y = problem(name)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.arange(len(y)).repeat(counts)
    model = LinearSVC(loss=loss, class_weight="balanced", tol=1e-11)
    expected = model.fit(X[rows], y[rows]).decision_function(X)
    assert_allclose(model.fit(X, y, counts).decision_function(X), expected, atol=1e-4)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_a_class_weight_applies_in_its_own_problem(loss):
    X, y = problem("small")
    model = LinearSVC(loss=loss, class_weight={1: 5}).fit(X, y)
    for k in range(3):
        alone = LinearSVC(loss=loss).fit(X, y == k, np.where((y == 1) & (k == 1), 5, 1))
        assert_allclose(model.coef_[k], alone.coef_[0], atol=1e-6)


def test_concurrent_fits_equal_the_lone_fit(backend):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 10)), rng.integers(0, 2, 2000)

    def fit(_):
        return LinearSVC(loss="hinge", random_state=0).fit(X, y).coef_

    alone = fit(None)
    with ThreadPoolExecutor(4) as pool:
        for coef in pool.map(fit, range(8)):
            assert_array_equal(coef, alone)


@pytest.mark.parametrize("name", ["medium", "sparse"])
def test_same_bits_on_any_threads(backend, name):
    X, y = problem(name)
    assert_same_bits_on_any_threads(lambda: LinearSVC().fit(X, y).coef_)


@pytest.mark.parametrize("name", ["small", "medium"])
def test_warm_start_resumes_and_survives_a_poor_start(name):
    X, y = problem(name)
    model = LinearSVC(warm_start=True).fit(X, y)
    best = objective(model, X, y)
    assert model.fit(X, y).n_iter_ == 1
    model.coef_ = model.coef_ * -1e6
    assert objective(model.fit(X, y), X, y) == pytest.approx(best, rel=1e-4)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :2], y)


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"max_iter": 0}])
@pytest.mark.parametrize(("shape", "bad"), [((40_000, 30), np.nan), ((9000, 120), -np.inf)])
def test_a_bad_value_in_a_large_table_is_named(backend, shape, bad, options):
    X, y = np.zeros(shape), np.arange(shape[0]) % 2
    X[-5, 7] = bad
    with pytest.raises(ValueError, match=r"(NaN|infinity).*column 7"):
        LinearSVC(**options).fit(X, y, np.isfinite(X[:, 7]))


def test_path_ends_at_the_fit():
    X, y = problem("small")
    model = LinearSVC()
    path = model._fit_path(X, y)
    assert len(path) == model.n_iter_ > 1
    assert_array_equal(path[-1][0], model.coef_)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
@pytest.mark.parametrize("name", ["small", "sparse"])
def test_running_out_of_iterations_warns(name, loss):
    with pytest.warns(ConvergenceWarning, match="failed to converge") as caught:
        model = LinearSVC(loss=loss, max_iter=2).fit(*problem(name))
    assert caught[0].filename == __file__
    assert model.n_iter_ == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"multi_class": "crammer_singer"}, "crammer_singer"),
        ({"penalty": "l1", "loss": "hinge"}, "penalty='l1' and loss='hinge'"),
        ({"class_weight": {0: 0}}, "only one class"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        LinearSVC(**settings).fit([[0], [1]], [0, 1])


def test_ctrl_c_stops_dual_descent(backend):
    LinearSVC(loss="hinge").fit(*problem("sparse"))
    rng = np.random.default_rng(0)
    X = sparse.random_array((30_000, 3000), density=0.003, rng=rng, format="csr")
    model = LinearSVC(loss="hinge", C=1e4, max_iter=10**6)
    assert_interruptible(lambda: model.fit(X, rng.integers(0, 2, 30_000)))
