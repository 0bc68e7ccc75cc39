"""Unscaled data, large C and the hard margin, where SMO alone would crawl."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nearplane.svm import SVC, SVR
from tests.support import base_problem
from tests.svm.oracle import (
    assert_optimal,
    decisions,
    gram,
    noisy_classes,
    noisy_curve,
    optimality_gaps,
)

CUBIC = {"kernel": "poly", "degree": 3, "gamma": 1}


def with_a_contradiction(X, y):
    return np.vstack([X, X[:1]]), np.append(y, 1 - y[0])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_unscaled_data_reaches_the_optimum(backend, container):
    X, y, _ = base_problem()
    for parameters, A, loss in (({"kernel": "linear"}, X * 1e5, 44.886), (CUBIC, X * 100, 50.795)):
        model = SVC(**parameters).fit(container(A), y)
        assert model.slack(container(A), y).sum() == pytest.approx(loss, abs=1e-3)


def test_a_polynomial_far_from_the_origin_beats_a_constant(backend):
    X, y, _ = base_problem()
    assert SVC(**CUBIC).fit(X + 300, y).slack(X + 300, y).sum() < 50


@pytest.mark.parametrize("model", [SVC(kernel="linear"), SVR(kernel="linear")])
def test_raw_columns_close_the_duality_gap(backend, model):
    X, y = noisy_classes(600, 4, n_classes=3)
    X = X * [1, 1e3, 1e5, 1e-2] + [0, 0, 1.7e9, 5]
    X = np.column_stack([X, np.full((600, 3), [0.137, 0.7, 1 / 3])])
    model.fit(X, y)
    primal = (model.coef_**2).sum(axis=1) / 2 + model.slack(X, y).sum(axis=0)
    assert_allclose(model.dual_objective_, -primal, rtol=1e-6)
    assert np.max(model.n_iter_) < 100_000


def test_few_rows_of_many_raw_columns_close_the_duality_gap(backend):
    X, y = noisy_classes(60, 900)
    X = X * np.r_[np.full(897, 0.01), 1e7, 1e5, 1e3]
    model = SVC(kernel="linear").fit(X, y)
    primal = (model.coef_**2).sum() / 2 + model.slack(X, y).sum()
    assert_allclose(model.dual_objective_, -primal, rtol=1e-7)
    assert model.n_iter_[0] < 100_000


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "linear", "C": 1e4},
        {"kernel": "poly", "coef0": 1, "C": 1e4},
        {"gamma": 0.1, "C": 1e7},
    ],
    ids=["linear", "poly", "rbf"],
)
def test_large_c_is_solved_in_few_steps(cpp, parameters):
    X, y = noisy_classes(300, 2, n_classes=3)
    weights = np.arange(300) % 3 / 2
    for model in (SVC(**parameters, decision_function_shape="ovo"), SVR(**parameters)):
        model.fit(X, y, weights if "gamma" in parameters else None)
        gaps = optimality_gaps(model, X, y, weights if "gamma" in parameters else 1.0)
        assert gaps.max() < 1.01 * model.tol
        assert np.max(model.n_iter_) < 2_000_000
    assert_allclose(model.predict(X + 0.1), decisions(model, X, X + 0.1)[:, 0], atol=1e-5)


def test_large_c_is_solved_where_the_kernel_has_full_rank(backend):
    X, y = noisy_classes(500, 3)
    model = SVC(C=1e7, gamma=0.1).fit(X, y)
    assert optimality_gaps(model, X, y).max() < model.tol
    assert model.n_iter_[0] < 300_000


def test_max_iter_counts_every_method(cpp):
    X, y = noisy_classes(500, 3)
    # SMO's first turn is 75,000 steps.
    with pytest.warns(ConvergenceWarning, match="terminated early"):
        model = SVC(C=1e7, gamma=0.1, max_iter=75_020).fit(X, y)
    assert model.n_iter_[0] == 75_020


def test_an_offset_in_the_targets_moves_only_the_intercept(backend):
    X, y = noisy_curve(250, 2)
    far = y + 1e13
    near, moved = SVR().fit(X, far - 1e13), SVR().fit(X, far)
    assert_array_equal(moved.dual_coef_, near.dual_coef_)
    assert_allclose(moved.intercept_ - 1e13, near.intercept_, atol=2e-3)


def test_a_precomputed_kernel_of_low_rank_is_solved_too(cpp):
    X, y, _ = base_problem()
    model = SVC(kernel="precomputed").fit(1e8 * X @ X.T, y)
    assert model.slack(1e8 * X @ X.T, y).sum() == pytest.approx(44.886, abs=5e-3)


def test_a_kernel_beyond_float64_is_refused(cpp):
    X, y, _ = base_problem()
    K = gram(SVC(**CUBIC), X + 3000, X + 3000)
    with pytest.raises(ValueError, match="Centre and scale"):
        SVC(kernel="precomputed").fit(K, y)


def test_hard_margin(backend):
    model = SVC(kernel="linear", C=np.inf).fit([[0], [1], [2]], [0, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0], model.margin_[0]], [2, -1, 1])
    X, y = noisy_classes(250, 6, n_classes=3)
    assert_optimal(SVC(C=np.inf, gamma=0.5).fit(X, y), X, y)
    X, y = noisy_curve(60, 4)
    assert SVR(C=np.inf).fit(X, y).slack(X, y).max() < 1e-3


def test_a_thin_hard_margin_is_found_with_the_rbf_kernel(cpp):
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y = X[:, 0] > np.sin(3 * X[:, 1])
    model = SVC(C=np.inf, gamma=0.3).fit(X, y)
    assert optimality_gaps(model, X, y).max() < model.tol


def test_a_very_thin_hard_margin_is_found(backend):
    X = np.array([[0, 0], [1, 0], [0.4, 1e-6], [0.6, 1e-6], [0.5, 1]])
    model = SVC(kernel="linear", C=np.inf).fit(X, [0, 0, 1, 1, 1])
    assert_allclose(model.margin_, [1e-6], rtol=1e-3)
    assert_array_equal(model.predict(X), [0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (SVC(kernel="linear"), [[0], [1], [2]], [0, 1, 0]),
        (SVC(kernel="linear"), *noisy_classes(2000, 5)),
        (SVC(kernel="poly"), *base_problem()[:2]),
        (SVC(), [[0], [1], [1], [2]], [0, 0, 1, 1]),
        (SVC(gamma=0.1), *noisy_classes(300, 1)),
        (SVR(kernel="linear"), [[0], [1], [2]], [0, 1, 0]),
        (SVC(kernel="linear"), np.zeros((4, 2)), [0, 1, 0, 1]),
        (SVR(), [[0], [1], [1]], [0, 1, 2]),
        (SVC(), *noisy_classes(1500, 2)),
        (SVC(), *with_a_contradiction(*noisy_classes(2500, 20))),
    ],
)
def test_hard_margin_refuses_inseparable_data(backend, model, X, y):
    with pytest.raises(ValueError, match="not separable"):
        model.set_params(C=np.inf).fit(X, y)
