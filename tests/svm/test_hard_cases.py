"""Inputs on which support vector machines are known to go wrong."""

from contextlib import suppress
from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearplane.svm import SVC, SVR
from tests.files.test_fuzzed_files import mangled
from tests.support import assert_interruptible, base_problem, run_python
from tests.svm.oracle import assert_optimal, decisions, dense, gram, noisy_classes
from tests.zoo import SPECIMENS, answers, assert_same_answers


def test_a_shift_leaves_the_rbf_model_unchanged(backend):
    X, y, _ = base_problem()
    Z = X + 1e8
    X = Z - 1e8
    near, far = (SVC(gamma=0.5).fit(A, y).decision_function(A) for A in (X, Z))
    assert_allclose(far, near, atol=1e-12)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_far_clusters_and_outliers_keep_their_digits(backend, layout):
    X, y = noisy_classes(300, 20)
    X[::2] += 1e7
    X[0] = 1e15
    if layout == "sparse":
        X = sparse.hstack([sparse.csr_array(X), sparse.csr_array((300, 400))], format="csr")
    model = SVC(gamma=0.05).fit(X, y)
    assert_optimal(model, X, y)
    assert_array_equal(model.predict(X), decisions(model, X, X)[:, 0] > 0)


@pytest.mark.parametrize("layout", ["dense", "sparse", "precomputed"])
def test_zero_weights_leave_rows_out(backend, layout):
    X, y, _ = base_problem()
    expected = SVC(gamma=0.5).fit(X[20:], y[20:])
    A = {"dense": X, "sparse": sparse.csr_array(X), "precomputed": gram(expected, X, X)}[layout]
    model = SVC(gamma=0.5, kernel="precomputed" if layout == "precomputed" else "rbf")
    model.fit(A, y, np.r_[np.zeros(20), np.ones(60)])
    assert_array_equal(model.support_, expected.support_ + 20)
    assert_allclose(model.decision_function(A), expected.decision_function(X), atol=1e-8)
    if layout != "precomputed":
        assert_array_equal(dense(model.support_vectors_), X[model.support_])


@pytest.mark.parametrize("probability", [False, True])
def test_weights_may_remove_a_class(backend, probability):
    X, y = np.arange(9.0)[:, None], np.repeat([0, 1, 2], 3)
    model = SVC(kernel="linear", probability=probability).fit(X, y, (y > 0) * 1.0)
    assert_array_equal(model.predict(X), [1, 1, 1, 1, 1, 1, 2, 2, 2])
    assert_array_equal(model.decision_function(X).argmax(axis=1), model.predict(X))
    with pytest.raises(ValueError, match="belong to the same class"):
        model.fit(X, y, (y > 1) * 1.0)


@pytest.mark.parametrize("model", [SVC(), SVC(class_weight="balanced"), SVC(gamma=2.0), SVR()])
def test_weights_equal_repeated_rows(backend, model):
    X, y, rng = base_problem()
    weights = rng.integers(0, 4, 80)
    values = getattr(model.set_params(tol=1e-9), "decision_function", model.predict)
    model.fit(X, y, weights)
    weighted = values(X)
    model.fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(weighted, values(X), atol=1e-7)


@pytest.mark.parametrize("n_features", [5, 30])
def test_cache_size_does_not_change_the_model(backend, n_features):
    rng = np.random.default_rng(0)
    n_rows = 3000 if backend.name == "cpp" else 300
    X, y = rng.normal(size=(n_rows, n_features)), rng.integers(0, 2, n_rows)
    first, *others = (SVC(cache_size=size).fit(X, y) for size in (0.01, 200, 2048, 4096, 1e6))
    for other in others:
        assert_array_equal(other.dual_coef_, first.dual_coef_)


@pytest.mark.resources
def test_memory_stays_within_the_cache(cpp):
    code = """
        import resource, numpy as np
        from nearplane.svm import SVC
        rng = np.random.default_rng(0)
        X = rng.normal(size=(200_000, 3))
        y = X[:, 0] > X[:, 1] ** 2
        SVC().fit(X[:300], y[:300])
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        SVC(cache_size=10).fit(X, y)
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
    """
    # The cache, and 400 bytes a row.
    assert float(run_python(code, NEARPLANE_BACKEND="cpp").stdout) < 10 + 80


def test_regression_without_support_vectors(backend):
    X = np.arange(4.0)[:, None]
    for kernel in ("rbf", "linear"):
        model = SVR(kernel=kernel, epsilon=1).fit(X, [1, 1.25, 1, 1.5])
        assert model.support_.size == 0
        assert_array_equal(model.predict(X.repeat(3, 0)), np.full(12, 1.25))
    assert_array_equal(model.coef_, [[0]])


def test_ctrl_c_stops_fit_and_predict(backend):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40_000, 30)), rng.integers(0, 3, 40_000)
    model = SVC(C=100).fit(X[:1500], y[:1500])
    before = model.decision_function(X[:9])
    assert_interruptible(lambda: model.fit(X, y))
    assert_array_equal(model.decision_function(X[:9]), before)
    many = np.broadcast_to(X[0], (10**7, 30))
    assert_interruptible(lambda: model.predict(many))
    assert model.fit(X[:50], y[:50]).score(X[:50], y[:50]) == 1


def test_close_calls_are_decided_in_float64(engine):
    X, y = noisy_classes(300, 20)
    model = SVC().fit(X, y)
    f = model.decision_function(X)
    low, high = X[f < 0][:40], X[f > 0][:40]
    for _ in range(32):
        middle = (low + high) / 2
        positive = decisions(model, X, middle) > 0
        low, high = np.where(positive, low, middle), np.where(positive, middle, high)
    queries = np.vstack([low, high, X * 1e30, X * 1e-30])
    assert_array_equal(model.predict(queries), decisions(model, X, queries)[:, 0] > 0)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_overflow_is_an_error(backend, kernel):
    X, y, _ = base_problem()
    with pytest.raises(ValueError, match="not finite"):
        SVC(kernel=kernel).fit(X * 1e200, y)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("_n_support", lambda sizes: sizes * 1000),
        ("_n_support", lambda sizes: -sizes),
        ("_vectors", lambda vectors: vectors[:-1]),
        ("_vectors", lambda vectors: vectors[:, :1].copy()),
        ("_dual_coef", lambda coef: coef[:1]),
        ("intercept_", lambda intercept: intercept[:1]),
    ],
)
def test_a_damaged_model_is_refused(backend, name, damage):
    X, y = noisy_classes(60, 2, n_classes=3)
    model = SVC().fit(X, y)
    setattr(model, name, damage(getattr(model, name)))
    with pytest.raises(ValueError, match=r"altered|wrong shape"):
        model.predict(X)


def test_damaged_sparse_vectors_are_refused(backend):
    X, y = noisy_classes(60, 2)
    X = sparse.hstack([sparse.csr_array(X), sparse.csr_array((60, 400))], format="csr")
    for name, where, value in (("indptr", -1, 0), ("indptr", 1, 10**9), ("indices", 0, -(10**9))):
        model = SVC().fit(X, y)
        getattr(model._vectors, name)[where] = value
        with pytest.raises(ValueError, match=r"altered|indptr|indices|support_vectors_"):
            model.predict(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("specimen", [s for s in SPECIMENS if s.name in ("SVC", "SVR")], ids=str)
def test_no_tampered_array_crashes(backend, specimen):
    model, queries = specimen.fitted()
    before, rng = answers(model, queries), np.random.default_rng(0)
    for name, value in vars(model).items():
        for _ in range(12 * isinstance(value, np.ndarray)):
            tampered = copy(model)
            setattr(tampered, name, mangled(value, rng))
            with suppress(Exception):
                answers(tampered, queries)
    assert_same_answers(answers(model, queries), before)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_queries_that_overflow_are_refused(backend, kernel):
    X, y, _ = base_problem()
    model = SVC(kernel=kernel, C=100).fit(X / 10, y)
    for n_queries in (1, 20):
        with pytest.raises(ValueError, match="overflows"):
            model.predict(np.full((n_queries, 2), 1e308))


def test_fit_owns_the_rows_of_a_callable_kernel(backend):
    X, y, _ = base_problem()
    queries = X.copy()
    model = SVC(kernel=lambda A, B: A @ B.T).fit(X, y)
    before = model.decision_function(queries)
    X[:] = 0
    assert_array_equal(model.decision_function(queries), before)
