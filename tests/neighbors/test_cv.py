"""The shared search gives the scores of GridSearchCV over the plain estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, LeaveOneOut, ShuffleSplit

from nearplane import KNeighborsClassifierCV, KNeighborsRegressorCV

KS = [4, 1, 9]


@pytest.fixture
def data():
    """Points on a small grid, so that most neighbours tie and many rows are copies."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (36, 2)) * 1.0
    return X, np.array(list("cab"))[(X[:, 0] + rng.integers(0, 3, 36)).astype(int) // 2], rng


def assert_same_as_grid_search(model, X, y, **fit_parameters):
    grid = {"n_neighbors": model.n_neighbors}
    expected = GridSearchCV(model._plain_estimator(), grid, cv=model.cv, scoring=model.scoring)
    expected.fit(X, y, **fit_parameters)
    model.fit(X, y, **fit_parameters)
    for split in range(expected.n_splits_):
        key = f"split{split}_test_score"
        assert_allclose(model.cv_results_[key], expected.cv_results_[key], atol=1e-12)
    assert model.best_params_ == expected.best_params_
    assert model.best_score_ == pytest.approx(expected.best_score_)
    assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"cv": LeaveOneOut(), "weights": "distance"},
        {"cv": ShuffleSplit(3, test_size=12, random_state=0)},
        {"cv": 3, "scoring": "neg_log_loss", "weights": lambda d: 1 / (1 + d + d[:, -1:])},
        {"cv": 3, "scoring": "f1_macro", "metric": "cosine"},
    ],
)
def test_classifier(backend, data, parameters):
    X, y, _ = data
    assert_same_as_grid_search(KNeighborsClassifierCV(KS, **parameters), X, y)


@pytest.mark.parametrize(
    "parameters", [{}, {"cv": LeaveOneOut(), "scoring": "neg_mean_squared_error"}]
)
@pytest.mark.parametrize("shape", [(36,), (36, 2)])
def test_regressor(data, parameters, shape):
    X, _, rng = data
    assert_same_as_grid_search(KNeighborsRegressorCV(KS, **parameters), X, rng.normal(size=shape))


def test_sparse_and_precomputed_rows(data):
    X, y, _ = data
    assert_same_as_grid_search(KNeighborsClassifierCV(KS), csr_matrix(X), y)
    assert_same_as_grid_search(KNeighborsClassifierCV(KS, metric="precomputed"), cdist(X, X), y)


def test_sample_weights_count_in_votes_and_in_scores(data):
    X, y, rng = data
    weights, (train, test) = rng.integers(0, 3, 36), np.split(np.arange(36), [24])
    model = KNeighborsClassifierCV(KS, cv=[(train, test)]).fit(X, y, weights)
    for k, score in zip(KS, model.cv_results_["mean_test_score"], strict=True):
        plain = model._plain_class(k).fit(X[train], y[train], weights[train])
        assert score == pytest.approx(plain.score(X[test], y[test], weights[test]))


@pytest.mark.parametrize("cv", [3, LeaveOneOut()])
def test_a_k_above_the_fold_size_ranks_last(data, cv):
    X, y, _ = data
    with pytest.warns(FitFailedWarning, match="1 of 2 candidates"):
        model = KNeighborsClassifierCV([36, 3], cv=cv).fit(X, y)
    assert model.best_params_ == {"n_neighbors": 3}


def test_the_default_grid_fits_small_data(data):
    X, y, _ = data
    tried = KNeighborsClassifierCV(cv=2).fit(X, y).cv_results_["param_n_neighbors"]
    assert tried.tolist() == [1, 2, 3, 5, 7, 9, 11, 15]


def test_missing_values_under_nan_euclidean(data):
    X, y, _ = data
    X[::7, 0] = np.nan
    assert_same_as_grid_search(KNeighborsClassifierCV(KS, metric="nan_euclidean"), X, y)
