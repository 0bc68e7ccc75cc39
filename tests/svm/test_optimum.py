"""Fitted machines meet the optimality conditions, on every path through the solver."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearplane.svm import SVC, SVR
from tests.support import assert_same_bits_on_any_threads, mixture_test_error, shared_file
from tests.svm.oracle import assert_optimal, decisions, gram, noisy_classes, noisy_curve

KERNELS = [
    {"kernel": "linear", "C": 0.1},
    {"kernel": "poly", "degree": 3, "coef0": 1.0},
    {"kernel": "rbf"},
    {"kernel": "sigmoid", "gamma": 0.02, "coef0": -0.5},
]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda k: k["kernel"])


def sparse_problem(n_rows=300, n_features=400):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n_rows, n_features), density=0.02, rng=rng, format="csr")
    scores = X @ rng.normal(size=n_features)
    return X, np.digitize(scores, [-0.5, 0.5]), scores


@each_kernel
@pytest.mark.parametrize("n_features", [3, 37])
def test_classifier_is_optimal(engine, kernel, n_features):
    X, y = noisy_classes(370, n_features, n_classes=3)
    model = SVC(**kernel, decision_function_shape="ovo").fit(X, y)
    assert_optimal(model, X, y)
    for queries in (X[:1] + 0.5, X[:77] + 0.5):
        assert_allclose(model.decision_function(queries), decisions(model, X, queries), atol=1e-10)


@each_kernel
def test_regressor_is_optimal(backend, kernel):
    X, y = noisy_curve(300, 4)
    model = SVR(**kernel).fit(X, y)
    assert_optimal(model, X, y)
    assert_allclose(model.predict(X + 0.5), decisions(model, X, X + 0.5)[:, 0], atol=1e-10)


@each_kernel
def test_sparse_rows_are_optimal(backend, kernel):
    X, y, scores = sparse_problem()
    for model, target in ((SVC(**kernel), y), (SVR(**kernel), scores)):
        assert_optimal(model.fit(X, target), X, target)
        assert sparse.issparse(model.support_vectors_)
        assert_allclose(model.predict(X), model.predict(X.toarray()), atol=1e-12)
    assert_allclose(model.predict(X), decisions(model, X, X)[:, 0], atol=1e-10)


def test_billions_of_sparse_columns_cost_nothing(backend):
    X, y, _ = sparse_problem()
    wide = sparse.csr_array((X.data, X.indices * 5_000_000, X.indptr), shape=(300, 2 * 10**9))
    narrow, spread = (SVC(gamma=0.3).fit(A, y).decision_function(A) for A in (X, wide))
    assert_allclose(spread, narrow, atol=1e-12)


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize(("n_features", "C"), [(3, 1), (30, 1), (2, 100)])
def test_problems_beyond_one_block_are_optimal(cpp, shrinking, n_features, C):
    X, y = noisy_classes(2600, n_features)
    assert_optimal(SVC(C=C, shrinking=shrinking).fit(X, y), X, y)
    X, y = noisy_curve(2600, n_features)
    assert_optimal(SVR(C=C, shrinking=shrinking).fit(X, y), X, y)


@pytest.mark.parametrize("C", [1, 1000])
def test_a_fine_tolerance_gives_float64_quality(backend, C):
    X, y = noisy_classes(400, 5)
    assert_optimal(SVC(C=C, tol=1e-9).fit(X, y), X, y)


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_are_optimal(cpp, seed):
    rng = np.random.default_rng(seed)
    X, y = noisy_classes(rng.integers(30, 700), rng.integers(1, 50), rng.integers(2, 5), seed)
    X = np.round(X) if seed % 3 == 0 else X * 10 ** rng.uniform(-1, 1, X.shape[1])
    X[: seed % 4] *= 300
    weights = rng.integers(0, 4, len(y)) / 2
    parameters = {"C": 10 ** rng.uniform(-2, 3), "gamma": 10 ** rng.uniform(-3, 0)}
    assert_optimal(SVC(**parameters).fit(X, y, weights), X, y, weights)
    assert_optimal(SVR(**parameters).fit(X, y + X[:, 0], weights), X, y + X[:, 0], weights)


def test_results_do_not_depend_on_threads(backend):
    X, y = noisy_classes(2700 if backend.name == "cpp" else 400, 30, n_classes=3)

    def fit_and_predict():
        many, one = SVC().fit(X, y), SVR().fit(X, y)
        return many.dual_coef_, many.decision_function(X), one.dual_coef_, one.predict(X)

    assert_same_bits_on_any_threads(fit_and_predict)


def test_precomputed_and_callable_kernels_equal_the_named_one(backend):
    X, y = noisy_classes(260, 4, n_classes=3)
    named = SVC(gamma=0.3, tol=1e-9).fit(X, y)
    expected = named.decision_function(X[:9] + 1)
    stored = SVC(kernel="precomputed", tol=1e-9).fit(gram(named, X, X), y)
    assert_allclose(stored.decision_function(gram(named, X[:9] + 1, X)), expected, atol=1e-7)
    called = SVC(kernel=lambda A, B: gram(named, A, B), tol=1e-9).fit(X.tolist(), y)
    assert_allclose(called.decision_function(X[:9] + 1), expected, atol=1e-7)


def test_heart_scale_reaches_the_published_optimum(backend):
    data = np.load(shared_file("reference/heart_scale.npz"))
    model = SVC(gamma=1 / 13).fit(data["X"], data["y"])
    # The LIBSVM FAQ's figures. Its run, like this one, stops about 6e-6 above the optimum.
    assert model.dual_objective_ == pytest.approx([-100.877286], abs=3e-5)
    assert len(model.support_) == 132
    assert (model.predict(data["X"]) == data["y"]).sum() == 234


@pytest.mark.parametrize(
    ("parameters", "error"),
    [
        ({"kernel": "linear", "C": 10_000}, 0.288),
        ({"kernel": "linear", "C": 0.01}, 0.30),
        ({"kernel": "poly", "degree": 4, "gamma": 1, "coef0": 1}, 0.245),
        ({"gamma": 1}, 0.218),
    ],
)
def test_mixture_errors_match_the_book(backend, parameters, error):
    assert mixture_test_error(SVC(**parameters)) == pytest.approx(error, abs=1e-3)


@pytest.mark.parametrize("name", ["spam", "dna"])
def test_real_data_agrees_with_scikit_learn(cpp, name):
    data = np.load(shared_file(f"data/{name}.npz"))
    X, Q = (np.log1p(data[key], dtype=float) for key in ("X_train", "X_test"))
    ours, theirs = (kind().fit(X, data["y_train"]) for kind in (SVC, sklearn.svm.SVC))
    assert np.mean(ours.predict(Q) == theirs.predict(Q)) >= 0.997
    assert len(ours.support_) == pytest.approx(len(theirs.support_), rel=0.04)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_attributes_have_scikit_learns_layout(backend, n_classes):
    X, y = noisy_classes(120, 3, n_classes)
    ours, theirs = (kind(kernel="linear", tol=1e-9).fit(X, y) for kind in (SVC, sklearn.svm.SVC))
    for name in ("support_", "support_vectors_", "n_support_", "classes_", "class_weight_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    # scikit-learn rounds its kernel values to float32.
    for name in ("dual_coef_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4, strict=True)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_the_rbf_kernel_is_right_to_the_last_digits(engine):
    model = SVR(gamma=1, epsilon=0).fit([[0], [1e3]], [1, -1])
    x = np.linspace(0, 40, 2001)
    # The exponent's own rounding is multiplied by its size, which reaches several hundred.
    assert_allclose(model.predict(x[:, None]), np.exp(-x * x), rtol=2e-13, atol=1e-270)
    assert_allclose(model.predict(x[:50, None]), np.exp(-(x[:50] ** 2)), rtol=1e-15)
