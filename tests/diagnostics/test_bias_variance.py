import os
import threading
from dataclasses import fields

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import coo_matrix
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

from nearplane._base import Estimator
from nearplane.diagnostics import Terms, _rounds, bias_variance, complexity_curve
from tests.support import assert_interruptible, base_problem

X, Y, _ = base_problem()
THREE = np.digitize(X[:, 0] + X[::-1, 1], [-0.5, 0.5])
VALUES = X[:, 0] ** 2 + X[::-1, 1]


def split(y, X=X):
    return X[:60], y[:60], X[60:], y[60:]


def assert_same_terms(first, second, atol=0):
    for name in (term.name for term in fields(Terms)):
        expected, actual = getattr(first.per_point, name), getattr(second.per_point, name)
        assert (expected is None) == (actual is None)
        if expected is not None:
            np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, strict=True)


def recording(base):
    """An estimator class, and the list in which its instances leave their predictions."""
    seen = []

    class Recording(base):
        def predict(self, X):
            seen.append(super().predict(X))
            return seen[-1]

    return Recording, seen


def test_squared_terms_follow_their_definitions():
    model, seen = recording(KNeighborsRegressor)
    result = bias_variance(model(3), *split(VALUES), n_rounds=15, random_state=0, n_jobs=1)
    predictions, y = np.array(seen), VALUES[60:]

    assert predictions.shape == (15, 20)
    assert result.per_point.error == pytest.approx(((predictions - y) ** 2).mean(axis=0))
    assert result.per_point.variance == pytest.approx(predictions.var(axis=0))
    assert result.per_point.bias2_plus_noise == pytest.approx((predictions.mean(axis=0) - y) ** 2)
    assert result.prediction == pytest.approx(predictions.mean(axis=0))
    assert result.error == pytest.approx(result.bias2_plus_noise + result.variance)
    assert (result.loss, result.bias2, result.noise) == ("squared", None, None)


def test_the_bootstrap_variance_of_a_mean_is_the_sample_variance_over_n():
    result = bias_variance(
        DummyRegressor(), *split(VALUES), n_rounds=1500, random_state=0, n_jobs=1
    )
    # The relative standard error of a variance from 1500 rounds is 3.7%.
    assert result.variance == pytest.approx(VALUES[:60].var() / 60, rel=0.12)


def test_a_large_offset_does_not_cancel_the_variance():
    near, far = (
        bias_variance(DummyRegressor(), *split(VALUES + shift), n_rounds=20, random_state=0)
        for shift in (0, 1e9)
    )
    assert far.variance == pytest.approx(near.variance, rel=1e-4)


@pytest.mark.parametrize("y", [Y, THREE, np.r_[THREE[:-1], 7]], ids=["two", "three", "unseen"])
def test_zero_one_terms_add_up(y):
    model, seen = recording(KNeighborsClassifier)
    result = bias_variance(model(1), *split(y), "zero_one", n_rounds=21, random_state=0, n_jobs=1)
    predictions, truth = np.array(seen), y[60:]
    central = np.array([np.bincount(column).argmax() for column in predictions.T])
    biased, departs = central != truth, (predictions != central).mean(axis=0)

    np.testing.assert_array_equal(result.prediction, central)
    assert result.per_point.error == pytest.approx((predictions != truth).mean(axis=0))
    assert result.bias2_plus_noise == pytest.approx(biased.mean())
    assert result.variance_unbiased == pytest.approx((departs * ~biased).mean())
    if y is Y:
        assert result.variance_biased == pytest.approx((departs * biased).mean())
    assert result.variance_biased > 0
    assert result.variance == pytest.approx(result.variance_unbiased - result.variance_biased)
    assert result.error == pytest.approx(result.bias2_plus_noise + result.variance)


@pytest.mark.parametrize(
    "y", [Y[:, None], np.array(["no", "yes"])[Y], 2 * Y - 1, pd.Series(["no", "yes"]).iloc[Y]]
)
def test_the_form_of_the_labels_changes_nothing(y):
    flat, other = (
        bias_variance(KNeighborsClassifier(3), *split(labels), n_rounds=6, random_state=0)
        for labels in (Y, y)
    )
    assert_same_terms(flat, other)


def test_columns_of_targets():
    def run(y):
        return bias_variance(Ridge(), *split(y), n_rounds=5, random_state=0)

    assert_same_terms(run(VALUES), run(VALUES[:, None]))
    both = run(np.c_[VALUES, Y])
    assert both.per_point.error == pytest.approx(
        (run(VALUES).per_point.error + run(Y).per_point.error) / 2
    )


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, coo_matrix, np.ndarray.tolist])
def test_the_form_of_the_rows_changes_nothing(form):
    model, options = KNeighborsRegressor(2, algorithm="brute"), {"n_rounds": 4, "random_state": 0}
    other = bias_variance(model, form(X[:60]), VALUES[:60], form(X[60:]), VALUES[60:], **options)
    assert_same_terms(bias_variance(model, *split(VALUES), **options), other, atol=1e-12)


def test_text_goes_to_a_pipeline_as_it_is():
    texts, labels = ["cheap pills", "meeting notes"] * 10, ["spam", "mail"] * 10
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    assert bias_variance(model, texts, labels, texts, labels, n_rounds=3, random_state=0).error == 0


def test_a_precomputed_kernel_is_resampled_on_both_axes():
    options = {"n_rounds": 5, "random_state": 0}
    kernel = bias_variance(SVC(kernel="precomputed"), *split(Y, X @ X[:60].T), **options)
    assert_same_terms(bias_variance(SVC(kernel="linear"), *split(Y), **options), kernel)


def test_a_rare_class_does_not_leave_a_round_with_one_class():
    rare = (np.arange(80) == 3) * 1
    assert bias_variance(SVC(), *split(rare), n_rounds=12, random_state=0).error == 0


def test_one_seed_fixes_the_resampling_and_the_estimator():
    model = make_pipeline(StandardScaler(), ExtraTreeRegressor())
    first, second, third = (
        bias_variance(model, *split(VALUES), n_rounds=4, random_state=seed) for seed in (0, 0, 1)
    )
    assert_same_terms(first, second)
    assert first.error != third.error
    assert model[-1].random_state is None
    assert not hasattr(model[-1], "tree_")


def test_a_splitter_inside_the_estimator_is_seeded_too():
    splitter = ShuffleSplit(1, test_size=3)
    model = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 2, 4, 8]}, cv=splitter)
    assert_same_terms(
        *(bias_variance(model, *split(VALUES), n_rounds=4, random_state=0) for _ in "12")
    )
    assert splitter.random_state is None


@pytest.mark.parametrize("place", ["threads", "processes"])
def test_workers_give_the_same_bits(place, monkeypatch, two_threads):
    def run(model, n_jobs):
        return bias_variance(model, *split(VALUES), n_rounds=12, random_state=0, n_jobs=n_jobs)

    class Traveller(RegressorMixin, BaseEstimator):
        """Predicts 1 away from the thread that it was made in."""

        def __init__(self, home):
            self.home = home

        def fit(self, X, y):
            return self

        def predict(self, X):
            return np.full(len(X), (os.getpid(), threading.get_ident()) != self.home)

    expected = run(ExtraTreeRegressor(), 1)
    monkeypatch.setattr(_rounds, "_better_place", lambda seconds, *_: place if seconds else None)
    monkeypatch.setattr(_rounds, "_workers_alive_until", -np.inf)
    assert_same_terms(expected, run(ExtraTreeRegressor(), 2))
    away = run(Traveller((os.getpid(), threading.get_ident())), 2).prediction
    assert away == pytest.approx(10 / 12)


@pytest.mark.parametrize(
    ("seconds", "remaining", "workers", "thread_safe", "expected"),
    [
        (0.001, 200, 2, False, None),
        (0.1, 200, 2, False, "processes"),
        (0.1, 200, 1, True, None),
        (0.01, 200, 2, True, "threads"),
        (10, 200, 2, True, "processes"),
    ],
)
def test_work_is_spread_only_where_it_pays(
    seconds, remaining, workers, thread_safe, expected, monkeypatch
):
    monkeypatch.setattr(_rounds, "_workers_alive_until", -np.inf)
    assert _rounds._better_place(seconds, remaining, workers, thread_safe) == expected


def test_estimators_with_a_shared_generator_stay_out_of_threads():
    assert _rounds._suits_threads(make_pipeline(StandardScaler(), SVC()))
    for model in LinearSVC(), SVC(probability=True), make_pipeline(StandardScaler(), LinearSVC()):
        assert not _rounds._suits_threads(model)


def test_ctrl_c_stops_the_rounds(two_threads):
    class Sorter(RegressorMixin, Estimator):
        def fit(self, X, y):
            self.value_ = np.sort(np.resize(y, 1_000_000))[0]
            return self

        def predict(self, X):
            return np.full(len(X), self.value_)

    assert_interruptible(lambda: bias_variance(Sorter(), *split(VALUES), n_rounds=10**5))


class Diverging(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(len(X), np.nan)


class Inventive(ClassifierMixin, Diverging):
    def predict(self, X):
        return np.full(len(X), 5)


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (SVC(), split(Y), {"loss": "hinge"}, "'loss' parameter"),
        (SVC(), split(Y), {"n_rounds": 1}, "'n_rounds' parameter"),
        (StandardScaler(), split(Y), {}, "with a predict method"),
        (Ridge(), split(Y), {"loss": "zero_one"}, "needs a classifier"),
        (SVC(), split(np.array(["no", "yes"])[Y]), {"loss": "squared"}, "must hold numbers"),
        (SVC(), (X, Y, X, Y.astype(str)), {}, "No label of y_test"),
        (SVC(), (X, Y, X, Y[1:]), {}, "inconsistent numbers"),
        (SVC(), (X, Y, X[:0], Y[:0]), {}, "X_test must have at least one row"),
        (Ridge(), (X, X, X, Y), {}, "differ in columns"),
        (Ridge(), (X, Y, X, Y * np.nan), {}, "NaN"),
        (Diverging(), split(Y), {}, "prediction contains NaN"),
        (Inventive(), split(Y), {}, "not labels"),
    ],
)
def test_bad_input_is_named(model, data, options, message):
    with pytest.raises(ValueError, match=message):
        bias_variance(model, *data, **options)


def test_complexity_curve_agrees_with_single_fits():
    ks, options = np.array([1, 5, 30]), {"n_rounds": 8, "random_state": 3}
    curve = complexity_curve(KNeighborsRegressor(), *split(VALUES), "n_neighbors", ks, **options)

    for i, k in enumerate(ks):
        model = KNeighborsRegressor(k).fit(X[:60], VALUES[:60])
        squares = (model.predict(X) - VALUES) ** 2
        assert curve.train_error[i] == pytest.approx(squares[:60].mean())
        assert curve.test_error[i] == pytest.approx(squares[60:].mean())
        assert_same_terms(curve.decompositions[i], bias_variance(model, *split(VALUES), **options))
    assert curve.best_value == ks[curve.test_error.argmin()]
    assert curve.error == pytest.approx(curve.bias2_plus_noise + curve.variance)
    assert (np.diff(curve.variance) < 0).all()


def test_complexity_curve_without_resampling():
    model = make_pipeline(StandardScaler(), SVC())
    curve = complexity_curve(model, *split(Y), "svc__gamma", [0.1, 1e4], n_rounds=0)
    assert curve.train_error[0] > curve.train_error[1] == 0
    assert (curve.loss, curve.best_value, curve.decompositions) == ("zero_one", 0.1, [])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [("k", [1], "Invalid parameter 'k'"), ("tol", [], "at least one"), ("tol", 3, "at least one")],
)
def test_complexity_curve_names_a_bad_parameter(name, values, message):
    with pytest.raises(ValueError, match=message):
        complexity_curve(LinearRegression(), *split(Y), name, values)


def test_the_varied_parameter_may_be_called_estimator():
    X, y, _ = base_problem()
    parts = [DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()]
    bagging = BaggingClassifier(n_estimators=1, bootstrap=False)
    curve = complexity_curve(bagging, X, y, X, y, "estimator", parts, n_rounds=0)
    assert curve.train_error[0] > curve.train_error[1] == 0
