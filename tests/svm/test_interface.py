"""Geometry, probabilities, warm starts, limits and input forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss

from nearplane.svm import SVC, SVR
from nearplane.svm._probability import couple, fit_sigmoids
from nearplane.svm._problems import class_pairs, classification_task
from tests.support import base_problem
from tests.svm.oracle import assert_optimal, gram, noisy_classes, noisy_curve, pair_coefficients


def test_geometry_of_a_known_machine(backend):
    model = SVC(kernel="linear", C=10).fit([[0, 0], [3, 4], [6, 8]], ["a", "b", "b"])
    assert_allclose(model.margin_, [5])
    assert_allclose(model.dual_objective_, [-2 / 25])
    queries = np.array([[0], [0.25], [1], [2]]) * [3, 4]
    assert_allclose(model.slack(queries, ["a", "a", "a", "b"]), [0, 0.5, 2, 0], atol=1e-12)
    with pytest.raises(ValueError, match="not fitted on"):
        model.slack(queries, list("abcc"))


@pytest.mark.parametrize("model", [SVC(C=3, tol=1e-8), SVR(C=3, tol=1e-8)])
def test_margin_and_slack_close_the_duality_gap(backend, model):
    X, y = noisy_classes(250, 3, n_classes=3)
    model.fit(X, y)
    K = gram(model, model.support_vectors_, model.support_vectors_, X)
    norms = np.array([coef @ K @ coef for *_, coef in pair_coefficients(model)])
    assert_allclose(model.margin_, 2 / np.sqrt(norms))
    primal = norms / 2 + model.C * model.slack(X, y).sum(axis=0)
    assert_allclose(model.dual_objective_, -primal, rtol=1e-7)


def test_tied_votes(backend):
    X, y = noisy_classes(200, 2, n_classes=6)
    queries = np.random.default_rng(1).normal(size=(3000, 2)) * 3
    model = SVC().fit(X, y)
    scores = model.decision_function(queries)
    assert_array_equal(model.predict(queries), scores.round().argmax(axis=1))
    assert (scores.round().argmax(axis=1) != scores.argmax(axis=1)).any()
    assert_array_equal(model.set_params(break_ties=True).predict(queries), scores.argmax(axis=1))
    with pytest.raises(ValueError, match="break_ties must be False"):
        model.set_params(decision_function_shape="ovo").predict(queries)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_predict_is_the_most_probable_class(backend, n_classes):
    X, y, rng = base_problem()
    y = y + 2 * (X[:, 1] > 0) * (n_classes == 4)
    model, queries = SVC(probability=True, random_state=0).fit(X, y), rng.normal(size=(2000, 2))
    probabilities = model.predict_proba(queries)
    assert_array_equal(model.predict(queries), probabilities.argmax(axis=1))
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(model.predict_log_proba(queries), np.log(probabilities))
    assert_array_equal(model.fit(X, y).predict_proba(queries), probabilities)


def test_probabilities_approach_the_true_ones(backend):
    rng = np.random.default_rng(0)
    centres, y = np.array([[0, 0], [2, 0], [0, 2.0]]), rng.integers(0, 3, 4500)
    X = centres[y] + rng.normal(size=(4500, 2))
    truth = softmax(-((X[500:, None] - centres) ** 2).sum(axis=2) / 2, axis=1)
    model = SVC(gamma=0.05, probability=True, random_state=0).fit(X[:500], y[:500])
    assert log_loss(y[500:], model.predict_proba(X[500:])) < log_loss(y[500:], truth) + 0.03


def test_an_overfitted_machine_admits_that_it_knows_nothing(backend):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 10)), rng.integers(0, 2, 300)
    model = SVC(C=100, probability=True, random_state=0).fit(X, y)
    assert np.abs(model.predict_proba(rng.normal(size=(300, 10))) - 0.5).mean() < 0.1


def test_probabilities_survive_a_class_of_one_row(backend):
    X, y = np.array([[0.0], [0.1], [0.2], [5], [9], [9.1]]), [0, 0, 0, 1, 2, 2]
    assert_array_equal(SVC(C=100, probability=True).fit(X, y).predict(X), y)


def test_sigmoids_minimise_platts_loss():
    rng = np.random.default_rng(0)
    codes = np.repeat([0, 1], [30, 70])
    f = rng.normal(size=100) + 1 - 2 * codes
    goals = np.where(codes == 0, 31 / 32, 1 / 72)

    def loss(parameters):
        z = parameters[0] * f + parameters[1]
        return np.sum(np.logaddexp(0, z) - goals * z)

    found = fit_sigmoids(classification_task(codes, 2, np.ones(100)).problems, f, np.ones(100))
    assert_allclose(found[:, 0], minimize(loss, [0, 0]).x, atol=1e-3)


def test_coupling_recovers_consistent_probabilities(backend):
    p = np.random.default_rng(0).dirichlet(np.ones(5), size=20)
    first, second = class_pairs(5)
    log_odds = np.log(p[:, first] / p[:, second])
    assert_allclose(couple(log_odds.copy(), np.ones(5, bool), 2), p, atol=1e-10)
    p[:, 1] = 0
    assert_allclose(couple(log_odds, p[0] > 0, 2), p / p.sum(axis=1, keepdims=True), atol=1e-10)
    assert_allclose(couple(np.array([[2.0]]), np.ones(2, bool), 2), [expit([2, -2])])


def test_coupling_fits_inconsistent_probabilities_best(backend):
    log_odds = np.random.default_rng(0).normal(size=15) * 3
    first, second = class_pairs(6)
    equations = np.zeros((15, 6))
    equations[range(15), first], equations[range(15), second] = expit(-log_odds), -expit(log_odds)
    # The last probability is one minus the others.
    rest = np.linalg.lstsq(equations[:, :5] - equations[:, 5:], -equations[:, 5])[0]
    assert_allclose(couple(log_odds[None], np.ones(6, bool), 2), [[*rest, 1 - rest.sum()]])


def test_probabilities_must_be_asked_for(backend):
    X, y, _ = base_problem()
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="fitted with probability=False"):
        model.set_params(probability=True).predict_proba(X)


@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_warm_start_resumes_and_reaches_the_new_optimum(backend, kind, n_classes):
    X, y = noisy_classes(400, 4, n_classes)
    model = kind(warm_start=True).fit(X[:390], y[:390])
    cold_steps = np.sum(model.n_iter_)
    assert np.sum(model.fit(X[:390], y[:390]).n_iter_) < cold_steps / 20
    assert_optimal(model.fit(X, y), X, y)
    assert_optimal(model.set_params(C=0.3).fit(X[::-2], y[::-2]), X[::-2], y[::-2])


def test_a_warm_start_at_an_ill_conditioned_optimum_takes_no_step(cpp):
    X, y = noisy_classes(400, 3)
    model = SVC(C=5000, gamma=0.1, tol=1e-6, warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_[0] == 0


def test_max_iter_stops_with_a_warning(backend):
    X, y = noisy_curve(300, 3)
    with pytest.warns(ConvergenceWarning, match=r"terminated early \(max_iter=7\)") as caught:
        model = SVR(max_iter=7).fit(X, y)
    assert caught[0].filename == __file__
    assert (model.n_iter_, model.fit_status_) == (7, 1)
    assert model.optimality_gap_[0] > model.tol


def test_verbose_shows_a_bar(backend, capsys):
    X, y = noisy_classes(90, 2, n_classes=3)
    SVC(probability=True).fit(X, y)
    assert capsys.readouterr() == ("", "")
    SVC(probability=True, verbose=True).fit(X, y)
    assert "SVC: 100%" in capsys.readouterr().err


def test_input_forms_give_one_model(backend):
    X, y = noisy_classes(90, 3)
    X = np.round(X * 4)
    expected = SVC().fit(X, y).decision_function(X)
    frozen = X.copy()
    frozen.flags.writeable = False
    strided = X.repeat(2, axis=1)[:, ::2]
    labels = np.array(["no", "yes"])[y]
    for A in (X.astype("f4"), X.astype(int), X.tolist(), X.T.copy().T, strided, frozen):
        model = SVC().fit(A, labels)
        assert_array_equal(model.decision_function(A), expected)
        assert_array_equal(model.predict(A) == "yes", expected > 0)
    A = sparse.lil_array(X)
    assert_array_equal(SVC().fit(A, y).decision_function(A), expected)


@pytest.mark.parametrize(
    ("X", "y", "parameters", "message"),
    [
        ([[0.0], [np.nan]], [0, 1], {}, "NaN"),
        ([[0.0], [np.inf]], [0, 1], {}, "infinity"),
        (np.empty((0, 2)), [], {}, "0 sample"),
        ([[0], [1]], [0, 1, 1], {}, "inconsistent numbers"),
        ([[0], [1]], [1, 1], {}, "1 class"),
        ([[0], [1]], [0, 1], {"C": np.inf, "kernel": "sigmoid"}, "no hard margin"),
        ([[0], [1e-170]], [0, 1], {}, "variance underflows"),
        ([[0], [1]], [0, 1], {"C": 0}, "'C' parameter"),
        ([[0], [1]], [0, 1], {"kernel": "precomputed"}, "square"),
        ([[0], [1]], [0, 1], {"kernel": lambda A, B: A}, "kernel returned shape"),
    ],
)
def test_bad_input_names_its_cause(backend, X, y, parameters, message):
    model = SVC(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
