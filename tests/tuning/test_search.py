"""The shared base against GridSearchCV, through a small subclass over scikit-learn's k-NN."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.metrics import fbeta_score, get_scorer, make_scorer, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    cross_val_predict,
)

from nearplane._tuning import (
    Predictions,
    SearchClassifier,
    SearchEstimator,
    SearchRegressor,
    grid_of,
)
from nearplane._validation.parameters import integer

KS = (1, 2, 5, 9)


class Plain:
    fits = 0

    def _check_parameters(self):
        pass

    def fit(self, X, y, sample_weight=None):
        Plain.fits += 1
        return super().fit(X, y)


class Classifier(Plain, neighbors.KNeighborsClassifier):
    pass


class Regressor(Plain, neighbors.KNeighborsRegressor):
    pass


class Tuned:
    _rules = {**SearchEstimator._rules, "ks": grid_of(integer(1))}  # noqa: RUF012

    def __init__(self, ks=KS, metric="euclidean", cv=3, scoring=None, refit=True, progress=None):
        self.ks, self.metric, self.cv = ks, metric, cv
        self.scoring, self.refit, self.progress = scoring, refit, progress

    def _plain_estimator(self):
        return self.plain(metric=self.metric)

    def _grid(self, X):
        return {"n_neighbors": self.ks}

    def _cross_predict(self, search):
        X = search.X if isinstance(search.X, np.ndarray) else search.X.toarray()
        distances = X if self.metric == "precomputed" else cdist(X, X)
        if search.leave_one_out:
            yield self._predict(search, slice(None), search.targets[distances.argsort()[:, 1:]])
            return
        for number, (train, test) in enumerate(search.folds):
            nearest = train[distances[test][:, train].argsort()]
            yield self._predict(search, number, search.targets[nearest])

    def _predict(self, search, fold, targets):
        usable = [i for i, k in enumerate(self.ks) if k <= targets.shape[1]]
        if search.classes is not None:
            targets = np.eye(len(search.classes))[targets]
        means = np.array([targets[:, : self.ks[i]].mean(axis=1) for i in usable])
        if search.classes is None:
            return Predictions(fold, usable, means)
        return Predictions(fold, usable, means.argmax(axis=2), predict_proba=means.__getitem__)


class ClassifierCV(Tuned, SearchClassifier):
    plain = Classifier


class RegressorCV(Tuned, SearchRegressor):
    plain = Regressor


rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
VALUES = X[:, 0] + rng.normal(size=60) / 2
BINARY = (VALUES > 0) * 1
WORDS = np.array(["low", "mid", "high"])[np.digitize(VALUES, [-0.5, 0.5])]
WEIGHTS = rng.uniform(0.5, 2, size=60)


def assert_matches_grid_search(tuned, X, y, **fit_options):
    options = {name: getattr(tuned, name) for name in ("cv", "scoring", "refit")}
    expected = GridSearchCV(tuned._plain_estimator(), {"n_neighbors": tuned.ks}, **options)
    expected.fit(X, y, **fit_options)
    tuned.fit(X, y, **fit_options)

    wanted = {key: value for key, value in expected.cv_results_.items() if "_time" not in key}
    assert sorted(tuned.cv_results_) == sorted(wanted)
    assert tuned.cv_results_["params"] == wanted.pop("params")
    for key, value in wanted.items():
        np.testing.assert_allclose(tuned.cv_results_[key], value, atol=1e-12, err_msg=key)
    for name in ("best_index_", "best_params_", "best_score_", "n_splits_"):
        assert getattr(tuned, name, None) == pytest.approx(getattr(expected, name, None))
    return expected


@pytest.mark.parametrize(
    ("y", "scoring"),
    [
        (WORDS, None),
        (WORDS, "balanced_accuracy"),
        (WORDS, "f1_macro"),
        (WORDS, "f1_weighted"),
        (WORDS, "neg_log_loss"),
        (WORDS, "matthews_corrcoef"),
        (BINARY + 1, "f1"),
        (BINARY, "f1"),
        (BINARY, "roc_auc"),
        (BINARY, make_scorer(fbeta_score, beta=2, pos_label=0)),
        (BINARY, lambda model, X, y: model.score(X, y) - model.n_neighbors / 100),
    ],
)
def test_classifier_scores_come_from_the_shared_predictions(y, scoring):
    tuned = ClassifierCV(scoring=scoring)
    expected = assert_matches_grid_search(tuned, X, y)
    np.testing.assert_array_equal(tuned.predict(X), expected.predict(X))
    np.testing.assert_array_equal(tuned.predict_proba(X), expected.predict_proba(X))
    np.testing.assert_array_equal(tuned.classes_, expected.classes_)
    assert tuned.score(X, y) == expected.score(X, y)

    before = Plain.fits
    tuned.fit(X, y)
    assert Plain.fits == before + 1


REGRESSION_SCORES = [
    "r2",
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
    "explained_variance",
]


@pytest.mark.parametrize("y", [VALUES, VALUES[:, None], np.c_[VALUES, X[:, 1], np.ones(60)]])
def test_regression_scores(y):
    assert_matches_grid_search(RegressorCV(scoring=REGRESSION_SCORES, refit="r2"), X, y)


@pytest.mark.parametrize(
    ("tuned", "y", "scoring"),
    [(RegressorCV, VALUES, name) for name in REGRESSION_SCORES]
    + [(ClassifierCV, WORDS, name) for name in ("accuracy", "balanced_accuracy", "f1_macro")]
    + [(ClassifierCV, BINARY, name) for name in ("f1", "f1_weighted", "roc_auc")],
)
def test_sample_weights_reach_the_scores(tuned, y, scoring):
    model = tuned(ks=[5], cv=KFold(3), scoring=scoring).fit(X, y, sample_weight=WEIGHTS)
    plain = model.plain(5).fit(X[20:], y[20:])
    expected = get_scorer(scoring)(plain, X[:20], y[:20], sample_weight=WEIGHTS[:20])
    assert model.cv_results_["split0_test_score"] == pytest.approx([expected])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("scoring", ["f1_macro", "f1_weighted"])
def test_a_class_without_weight_is_averaged_as_by_the_scorer(scoring):
    weights = WEIGHTS * (WORDS == "low")
    model = ClassifierCV(ks=[5], cv=KFold(3), scoring=scoring).fit(X, WORDS, sample_weight=weights)
    plain = Classifier(5).fit(X[20:], WORDS[20:])
    expected = get_scorer(scoring)(plain, X[:20], WORDS[:20], sample_weight=weights[:20])
    assert model.cv_results_["split0_test_score"] == pytest.approx([expected])


def test_a_scorer_without_weights_is_named():
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        model = RegressorCV(scoring="neg_max_error").fit(X, VALUES, sample_weight=WEIGHTS)
    assert model.best_score_ == RegressorCV(scoring="neg_max_error").fit(X, VALUES).best_score_


@pytest.mark.parametrize(
    "scoring",
    [
        lambda model, X, y: -model.kneighbors(X)[0].mean(),
        lambda model, X, y: model.n_samples_fit_ + model.score(X[:7], y[:7]),
        lambda model, X, y: np.mean((model.predict(X) == y)[X["b"] > 0]),
    ],
)
def test_a_scorer_may_ask_for_anything(scoring):
    frame = pd.DataFrame(X, columns=list("abc"))
    assert_matches_grid_search(ClassifierCV(scoring=scoring), frame, BINARY)


@pytest.mark.parametrize(
    ("cv", "options"),
    [
        (ShuffleSplit(3, train_size=30, random_state=0), {}),
        (GroupKFold(3), {"groups": np.arange(60) % 7}),
        ([(np.arange(60) < 40, np.arange(60) >= 40), (list(range(30)), [-1, -2, -3])], {}),
    ],
)
def test_splitters(cv, options):
    assert_matches_grid_search(ClassifierCV(cv=cv), X, WORDS, **options)


def test_leave_one_out():
    scoring = {"fast": "accuracy", "called": lambda model, X, y: model.predict_proba(X).max()}
    y = np.r_[BINARY[:19], 2]
    tuned = ClassifierCV(cv=LeaveOneOut(), scoring=scoring, refit="fast")
    assert_matches_grid_search(tuned, X[:20], y)


@pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn's, of the absent classes.
@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(4)])
@pytest.mark.parametrize("y", [BINARY[:12], np.arange(12) % 5])
def test_class_averages_on_folds_that_lack_classes(cv, y):
    scoring = ["balanced_accuracy", "f1_macro", "f1_weighted", *["f1"][: int(y.max() == 1)]]
    assert_matches_grid_search(ClassifierCV([1, 3], cv=cv, scoring=scoring, refit=False), X[:12], y)


def test_leave_one_out_r2_is_that_of_the_pooled_predictions():
    model = RegressorCV(cv=LeaveOneOut()).fit(X, VALUES)
    pooled = cross_val_predict(model.best_estimator_, X, VALUES, cv=LeaveOneOut())
    assert model.best_score_ == pytest.approx(r2_score(VALUES, pooled))
    assert model.best_params_["n_neighbors"] > 1


def test_probabilities_have_the_columns_of_the_training_fold():
    y = np.r_[0, BINARY[1:] + 1]
    scoring = lambda model, X, y: model.predict_proba(X)[:, 0].mean() + len(model.classes_)  # noqa: E731
    assert_matches_grid_search(ClassifierCV(cv=KFold(3), scoring=scoring), X, y)


def test_other_kinds_of_input():
    assert_matches_grid_search(ClassifierCV(), csr_matrix(X), BINARY)
    assert_matches_grid_search(ClassifierCV(), X, np.c_[BINARY, X[:, 1] > 0])
    nearest = lambda model, X, y: -model.kneighbors(X)[0].mean()  # noqa: E731
    tuned = ClassifierCV(metric="precomputed", scoring=nearest)
    assert_matches_grid_search(tuned, cdist(X, X), BINARY)


def test_the_first_of_tied_candidates_wins():
    tuned = ClassifierCV(ks=[9, 5, 1, 5])
    assert_matches_grid_search(tuned, X + 50 * BINARY[:, None], BINARY)
    assert tuned.best_index_ == 0


def test_refit_options():
    assert_matches_grid_search(ClassifierCV(refit=lambda results: 2), X, BINARY)
    assert_matches_grid_search(ClassifierCV(scoring=["accuracy", "f1"], refit=False), X, BINARY)
    tuned = ClassifierCV().fit(X, BINARY).set_params(refit=False)
    assert_matches_grid_search(tuned, X, BINARY)
    assert not hasattr(tuned, "predict")
    assert not hasattr(tuned, "best_estimator_")


@pytest.mark.parametrize(("refit", "expected"), [("b", 2), (lambda results: 0, 1)])
def test_score_is_the_one_that_refit_names_or_the_first(refit, expected):
    for scoring in (lambda *_: {"a": 1, "b": 2}, {"a": lambda *_: 1, "b": lambda *_: 2}):
        model = ClassifierCV(scoring=scoring, refit=refit).fit(X, BINARY)
        assert model.score(X, BINARY) == expected


def test_a_wrong_refit_is_refused_before_the_search():
    model = ClassifierCV(scoring={"a": lambda *_: pytest.fail("scored")}, refit="b")
    with pytest.raises(ValueError, match="refit must be one of"):
        model.fit(X, BINARY)


def test_candidates_that_cannot_be_fitted_rank_last():
    with pytest.warns(FitFailedWarning, match="1 of 3 candidates.*50") as caught:
        model = ClassifierCV(ks=[50, 5, 1]).fit(X, BINARY)
    assert caught[0].filename == __file__
    assert model.cv_results_["rank_test_score"][0] == 3
    assert np.isnan(model.cv_results_["mean_test_score"][0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ks": []}, "non-empty sequence"),
        ({"ks": [1, 0]}, "each item an int of at least 1"),
        ({"cv": 1}, "'cv' parameter"),
        ({"cv": []}, "no splits"),
        ({"cv": [([0, 99], [1])]}, "does not index 60 rows"),
        ({"cv": [(np.arange(60), np.arange(0))]}, "non-empty"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": "f1"}, "No candidate has a score.*(multiclass|pos_label)"),
        ({"scoring": ["accuracy", "f1_macro"]}, "refit must be one of"),
        ({"scoring": lambda *_: np.nan, "cv": LeaveOneOut()}, "No candidate has a score"),
        ({"scoring": ["accuracy", "f1"], "refit": "accuracy"}, "No candidate.*(multi|pos_label)"),
        ({"refit": lambda results: 4}, "from 0 to 3"),
    ],
)
def test_bad_settings_leave_the_estimator_unfitted(options, message):
    model = ClassifierCV(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, WORDS)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_interface():
    model = ClassifierCV(ks=np.array(KS)).fit(pd.DataFrame(X, columns=list("abc")), WORDS)
    model = pickle.loads(pickle.dumps(model))
    assert is_classifier(model)
    assert not hasattr(model, "decision_function")
    assert type(model.best_params_["n_neighbors"]) is int
    assert len(pd.DataFrame(model.cv_results_)) == len(KS)
    with pytest.raises(ValueError, match="same order"):
        model.predict(pd.DataFrame(X, columns=list("cba")))


def test_progress_bar(capsys):
    ClassifierCV().fit(X, BINARY)
    assert capsys.readouterr().err == ""
    ClassifierCV(progress=True).fit(X, BINARY)
    assert "12/12" in capsys.readouterr().err
