import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nearplane.linear_model import LogisticRegression
from nearplane.linear_model._logistic_blocks import fit_blocks
from tests.linear_model.margin_support import (
    assert_stationary,
    labelled_problem,
    logistic_slopes,
    scores_of,
)
from tests.support import assert_interruptible, assert_same_bits_on_any_threads, base_problem

# Between them these take every kind of step: exact, sampled, conjugate and coordinate.
PROBLEMS = {
    "small": (200, 6, 2, 1.0),
    "small softmax": (200, 6, 4, 1.0),
    "tall": (40_000, 5, 2, 1.0),
    "many classes": (1500, 20, 7, 1.0),
    "wide": (60, 300, 2, 1.0),
    "square": (150, 140, 2, 1.0),
    "wide softmax": (40, 150, 3, 1.0),
    "sparse": (300, 2500, 2, 0.01),
    "sparse softmax": (300, 2500, 3, 0.01),
}


def problem(name):
    *shape, density = PROBLEMS[name]
    return labelled_problem(*shape, density=density)


def objective(model, X, y):
    scores = scores_of(model, X)
    scores = np.column_stack([0 * y, scores]) if scores.shape[1] == 1 else scores
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]
    ratio = model.l1_ratio
    penalty = ratio * np.abs(model.coef_).sum() + (1 - ratio) * np.sum(model.coef_**2) / 2
    return losses.sum() + penalty / model.C


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("name", PROBLEMS)
def test_fit_is_the_optimum(backend, name, l1_ratio):
    X, y = problem(name)
    tight = LogisticRegression(l1_ratio=l1_ratio, tol=1e-10).fit(X, y)
    assert_stationary(tight, X, logistic_slopes(tight, X, y), l1_ratio, 1e-6)
    default = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert objective(default, X, y) == pytest.approx(objective(tight, X, y), rel=6e-5)


@pytest.mark.parametrize("n_classes", [2, 3, 11])
def test_dual_ascent_alone_reaches_the_optimum(engine, n_classes):
    X, y = labelled_problem(150, 500, n_classes, density=0.02)
    model = LogisticRegression(C=0.1, tol=1e-7).fit(X.astype(np.float32), y)
    assert_stationary(model, X, logistic_slopes(model, X, y), 0, 1e-4)
    assert model.n_iter_[0] > 5  # Epochs: Newton's method would take fewer steps.


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("name", ["small softmax", "many classes", "sparse"])
def test_weighted_fit_without_an_intercept_is_the_optimum(backend, name, l1_ratio):
    X, y = problem(name)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    model = LogisticRegression(l1_ratio=l1_ratio, fit_intercept=False, tol=1e-10)
    model.set_params(class_weight={0: 3.0}).fit(X, y, weights)
    slopes = logistic_slopes(model, X, y) * (weights * np.where(y == 0, 3, 1))[:, None]
    assert_stationary(model, X, slopes, l1_ratio, 1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_unpenalised_fit_ignores_scales_and_offsets(seed):
    rng = np.random.default_rng(seed)
    X, y = labelled_problem(3000, rng.choice([3, 40]), rng.choice([2, 3, 8]), seed=seed)
    moved = (X + rng.choice([0, 1e6], X.shape[1])) * 10.0 ** rng.integers(-9, 9, X.shape[1])
    moved = sparse.csr_array(moved) if seed % 2 else moved
    expected = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    found = LogisticRegression(C=np.inf).fit(moved, y).predict_proba(moved)
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_timestamps_need_no_scaling(backend, form):
    X, y, _ = base_problem()
    X = form(X * [1e6, 1] + [1.7e9, 0])
    model = LogisticRegression().fit(X, y)
    assert_allclose(model.coef_, [[1.70323e-6, 0.256351]], rtol=3e-6)
    assert model.score(X, y) == 0.7875


def test_far_query_keeps_finite_log_probabilities(backend):
    model = LogisticRegression().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1.006594, 0], atol=1e-6)
    assert_allclose(model.predict_log_proba([[1e4]]), [[-10065.94, 0]], atol=0.01)
    assert_array_equal(model.predict_proba([[1e4], [-1.79e308]]), [[0, 1], [1, 0]])


@pytest.mark.parametrize("sentinel", [1e5, 1e9])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("name", ["small", "square", "sparse"])
def test_a_sentinel_on_its_own_side_changes_nothing(name, l1_ratio, sentinel):
    X, y = problem(name)
    expected = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    far = sentinel * expected.coef_ * (np.abs(expected.coef_) > 0.7 * np.abs(expected.coef_).max())
    X_far = sparse.vstack([X, far]) if sparse.issparse(X) else np.vstack([X, far])
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X_far, np.append(y, 1))
    assert objective(model, X, y) == pytest.approx(objective(expected, X, y), rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_an_outlier_among_many_classes_does_not_end_the_fit_early(seed):
    X, y = labelled_problem(600, 60, 6, seed=seed)
    X[0] *= 1e5
    tight = LogisticRegression(fit_intercept=False, tol=1e-9, max_iter=500).fit(X, y)
    assert_stationary(tight, X, logistic_slopes(tight, X, y), 0, 1e-8)
    model = LogisticRegression(fit_intercept=False).fit(X, y)
    assert objective(model, X, y) == pytest.approx(objective(tight, X, y), rel=1e-4)


def test_rare_columns_and_classes_survive_sampling():
    X, y = labelled_problem(60_000, 4, 2)
    y[[5, 6, 7]] = 2
    X = np.column_stack([X, np.isin(np.arange(len(y)), [1, 2, 3, 20, 21]) * 1e4])
    model = LogisticRegression().fit(X, y)
    assert_stationary(model, X, logistic_slopes(model, X, y), 0, 1e-3)
    assert model.n_iter_[0] < 30


@pytest.mark.parametrize("name", ["small", "small softmax"])
def test_weights_equal_repeated_rows(name):
    X, y = problem(name)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    model = LogisticRegression(class_weight="balanced")
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).coef_
    assert_allclose(model.fit(X, y, counts).coef_, expected, rtol=1e-9)


def test_solver_and_input_form_do_not_change_the_answer():
    X, y = problem("small softmax")
    X = X.astype(np.float32)
    expected = LogisticRegression().fit(X.astype(float), y)
    for solver, form in (("liblinear", np.asfortranarray), ("saga", sparse.csc_matrix)):
        model = LogisticRegression(solver=solver).fit(form(X), np.array(list("abcd"))[y])
        assert model.coef_.dtype == model.predict_proba(X).dtype == np.float32
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
        assert_array_equal(model.predict(X), np.array(list("abcd"))[expected.predict(X)])


@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (0, np.inf)])
def test_alpha_is_the_inverse_of_c(alpha, C):
    X, y, _ = base_problem()
    by_alpha, by_c = LogisticRegression(alpha=alpha).fit(X, y), LogisticRegression(C=C).fit(X, y)
    assert_array_equal(by_alpha.coef_, by_c.coef_)
    with pytest.raises(ValueError, match="either 'alpha' or 'C'"):
        LogisticRegression(alpha=alpha, C=C).fit(X, y)


def test_explicit_penalty_overrides_l1_ratio():
    X, y = problem("small")
    for penalty, same in (("l1", {"l1_ratio": 1}), ("l2", {}), (None, {"C": np.inf})):
        expected = LogisticRegression(**same).fit(X, y).coef_
        assert_array_equal(LogisticRegression(penalty).fit(X, y).coef_, expected)
        with pytest.warns(UserWarning, match="l1_ratio"):
            model = LogisticRegression(penalty, l1_ratio=0.3, C=1 if penalty else 5).fit(X, y)
        assert_array_equal(model.coef_, expected)


@pytest.mark.parametrize("name", ["small", "many classes", "sparse softmax"])
def test_warm_start_resumes_and_survives_a_poor_start(name):
    X, y = problem(name)
    model = LogisticRegression(warm_start=True).fit(X, y)
    best = objective(model, X, y)
    assert model.sparsify().fit(X, y).n_iter_[0] <= 3
    model.coef_ = model.coef_ * -1e6
    assert objective(model.fit(X, y), X, y) == pytest.approx(best, rel=6e-5)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :2], y)


def test_path_descends_to_the_fit():
    X, y = problem("small softmax")
    model, values = LogisticRegression(), []
    path = model._fit_path(X, y)
    assert len(path) == model.n_iter_[0]
    assert_allclose(path[-1][0], model.coef_)
    for model.coef_, model.intercept_ in path:
        values.append(objective(model, X, y))
    assert np.all(np.diff(values) < 0)


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 0.5}, {"C": np.inf}])
@pytest.mark.parametrize("name", ["small", "small softmax"])
def test_fit_by_blocks_equals_the_whole_fit(name, settings):
    X, y = problem(name)
    X, y = X[np.argsort(y)] + 1e5, np.sort(y).astype(np.int32)
    whole = LogisticRegression(class_weight="balanced", tol=1e-8, **settings)
    model = LogisticRegression(**whole.get_params())

    def map_blocks(function):
        function = pickle.loads(pickle.dumps(function))
        return [function(X[i : i + 70], y[i : i + 70], None) for i in range(0, len(y), 70)]

    fit_blocks(model, map_blocks, np.unique(y), X.shape[1])
    assert_allclose(model.predict_proba(X), whole.fit(X, y).predict_proba(X), atol=1e-7)


def test_unpenalised_fit_refuses_a_column_whose_squares_vanish(backend):
    X, y, _ = base_problem()
    with pytest.raises(ValueError, match="too small"):
        LogisticRegression(C=np.inf).fit(X * [1e-170, 1], y)


def test_short_runs_resume_exactly():
    X, y = problem("small softmax")
    resumed = LogisticRegression(max_iter=1, warm_start=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert_allclose(
            resumed.fit(X, y).fit(X, y).coef_, LogisticRegression(max_iter=2).fit(X, y).coef_
        )


def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="failed to converge") as caught:
        model = LogisticRegression(max_iter=1).fit(*problem("small"))
    assert caught[0].filename == __file__
    assert model.n_iter_ == [1]


@pytest.mark.parametrize(
    ("X", "y", "weights", "message"),
    [
        ([[0], [1]], [1, 1], None, "only one class"),
        ([[0], [1]], [0, 1], [0, 1], "only one class"),
        ([[0], [np.nan]], [0, 1], None, "NaN"),
        (np.pad([[np.inf]], [(5, 39_994), (0, 29)]), np.arange(40_000) % 2, None, "inf"),
        ([[0], [1e200], [3e200]], [0, 1, 1], None, "too large or small"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_model(backend, X, y, weights, message):
    model = LogisticRegression()
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, weights)
    assert vars(model) == vars(LogisticRegression())


@pytest.mark.parametrize("name", ["tall", "many classes", "sparse softmax"])
def test_same_bits_on_any_threads(backend, name):
    X, y = problem(name)
    assert_same_bits_on_any_threads(lambda: LogisticRegression().fit(X, y).coef_)


def test_ctrl_c_stops_a_fit(backend):
    LogisticRegression(l1_ratio=1).fit(*problem("wide"))
    X, y = labelled_problem(4000, 300, 20)
    model = LogisticRegression(l1_ratio=1, C=100, tol=0)
    assert_interruptible(lambda: model.fit(X, y))
    assert not hasattr(model, "coef_")
