import numpy as np
import pytest
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearplane
from nearplane.diagnostics import _training, training_curve
from tests.support import base_problem

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y, _ = base_problem()
WORDS = np.array(["no", "yes"])[Y]


def curve_of(model, y=WORDS, X=X, **options):
    return training_curve(model, X[:60], y[:60], X[60:], y[60:], **options)


def assert_matches_stopped_fits(curve, model, limit="max_iter", y=WORDS, X=X):
    for i, step in enumerate(curve.steps):
        predicted = clone(model).set_params(**{limit: step}).fit(X[:60], y[:60]).predict(X)
        losses = (predicted - y) ** 2 if curve.loss == "squared" else predicted != y
        assert curve.train_error[i] == pytest.approx(losses[:60].mean())
        assert curve.test_error[i] == pytest.approx(losses[60:].mean())
    assert curve.best_step == curve.steps[curve.test_error == curve.test_error.min()][0]


def test_epochs_of_a_pipeline():
    perceptron = linear_model.Perceptron(shuffle=False, tol=None, class_weight="balanced")
    model = make_pipeline(StandardScaler(), perceptron)
    curve = curve_of(model, n_steps=6)
    assert (curve.unit, curve.steps.tolist()) == ("epoch", [1, 2, 3, 4, 5, 6])
    assert_matches_stopped_fits(curve, model, "perceptron__max_iter")
    assert not hasattr(perceptron, "coef_")


def test_boosting_stages_show_overfitting():
    y = X[:, 0] + X[::-1, 1]
    model = GradientBoostingRegressor(n_estimators=12, learning_rate=0.4, random_state=0)
    curve = curve_of(model, y)
    assert (curve.unit, len(curve.steps)) == ("stage", 12)
    assert curve.best_step < 12
    assert_matches_stopped_fits(curve, model, "n_estimators", y)


@pytest.mark.parametrize(
    "model",
    [linear_model.LogisticRegression(solver="newton-cg"), svm.SVC(C=10), nearplane.SVC(C=10)],
)
def test_a_solver_without_iterates_is_followed_to_convergence(model):
    curve = curve_of(model)
    assert curve.steps[-1] == clone(model).fit(X[:60], Y[:60]).n_iter_[0]
    assert (np.diff(curve.steps) > 0).all()
    assert_matches_stopped_fits(curve, model)
    assert curve_of(model, n_steps=3).steps.tolist() == [1, 2, 3]


def test_the_hinge_loss_has_steps_too():
    model = nearplane.LinearSVC(loss="hinge")
    curve = curve_of(model, n_steps=4)
    assert curve.steps.tolist() == [1, 2, 3, 4]
    assert_matches_stopped_fits(curve, model)


def test_a_direct_solver_has_one_step():
    assert curve_of(linear_model.Ridge(), X[:, 0]).steps.tolist() == [1]


def test_the_seed_decides_the_curve():
    model = linear_model.SGDRegressor(max_iter=3)
    first, second, third = (curve_of(model, Y, random_state=seed).test_error for seed in (0, 0, 1))
    assert first.tolist() == second.tolist() != third.tolist()


def test_an_estimator_without_steps_is_refused():
    with pytest.raises(ValueError, match="GaussianNB does not train in steps"):
        curve_of(GaussianNB())


@pytest.mark.parametrize("variant", ["standard", "averaged"])
def test_our_perceptron_stops_where_the_curve_says(variant):
    model = nearplane.Perceptron(variant=variant, tol=None, random_state=1)
    curve = curve_of(model, n_steps=8)
    assert (curve.unit, len(curve.steps)) == ("epoch", 8)
    assert_matches_stopped_fits(curve, model)


def test_our_perceptron_ends_once_it_separates():
    y = X[:, 0] > 0.2
    curve = curve_of(nearplane.Perceptron(), y)
    assert curve.train_error[-1] == 0 < curve.train_error[:-1].min()


@pytest.mark.parametrize("name", ["LogisticRegression", "LinearSVC"])
@pytest.mark.parametrize("y", [WORDS, np.digitize(X[:, 0] + X[:, 1] ** 2, [0, 1])])
def test_our_linear_classifiers_are_fitted_once(name, y, monkeypatch):
    model = getattr(nearplane, name)(C=100)
    with monkeypatch.context() as patch:
        patch.setattr(_training, "_replays", None)
        curve = curve_of(model, y)
    assert len(curve.steps) > 1
    assert_matches_stopped_fits(curve, model, y=y)
