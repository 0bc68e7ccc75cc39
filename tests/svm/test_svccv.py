"""SVCCV against GridSearchCV over the plain estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, LeaveOneOut, ShuffleSplit

from nearplane.svm import SVC, SVCCV
from tests.support import assert_same_bits_on_any_threads
from tests.svm.oracle import noisy_classes


def assert_same_scores(X, y, Cs=(10, 0.1, 1), gammas=(0.05, "scale"), weights=None, **options):
    search = {name: options.pop(name) for name in ("cv", "scoring") if name in options}
    search.setdefault("cv", 3)
    fit = {} if weights is None else {"sample_weight": weights}
    ours = SVCCV(Cs, gammas, tol=1e-7, **search, **options).fit(X, y, **fit)
    grid = GridSearchCV(SVC(tol=1e-7, **options), {"C": Cs, "gamma": gammas}, **search)
    grid.fit(X, y, **fit)
    for split in range(grid.n_splits_):
        key = f"split{split}_test_score"
        assert_allclose(ours.cv_results_[key], grid.cv_results_[key], atol=1e-5)
    assert ours.best_params_ == grid.best_params_
    assert_array_equal(ours.predict(X), grid.predict(X))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_scores_equal_the_grid_search(backend, kernel, n_classes):
    X, y = noisy_classes(150, 4, n_classes)
    assert_same_scores(X, np.array(list("cab"))[y], kernel=kernel, class_weight="balanced")


def test_decision_values_reach_the_scorer(cpp):
    assert_same_scores(*noisy_classes(500, 150), gammas=(0.003, 0.01), scoring="roc_auc")


def test_weights_sparse_rows_and_other_splitters(cpp):
    X, y = noisy_classes(240, 3, n_classes=3)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((240, 100))], format="csr")
    assert_same_scores(wide, y, cv=ShuffleSplit(3, train_size=0.5, random_state=0))
    assert_same_scores(X[:20], y[:20], cv=LeaveOneOut())
    weighted, repeated = SVCCV(cv=[(np.arange(99), np.arange(99, 240))]), SVCCV()
    weighted.fit(X, y, np.r_[np.arange(99) % 3, np.ones(141)])
    repeated.set_params(cv=[(np.arange(99).repeat(np.arange(99) % 3), np.arange(99, 240))])
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (weighted, repeated.fit(X, y))))


def test_a_fold_may_lack_a_class(cpp):
    X, y = noisy_classes(120, 3, n_classes=3)
    folds = [(np.flatnonzero(y[:80] != missing), np.arange(80, 120)) for missing in range(3)]
    assert_same_scores(X, y, cv=folds)


def test_other_kernels_and_probabilities(cpp):
    X, y = noisy_classes(90, 3)
    assert_same_scores(X @ X.T, y, kernel="precomputed")
    assert_same_scores(X, y, kernel=lambda A, B: A @ B.T)
    assert_same_scores(X, y, probability=True, random_state=0, scoring="neg_log_loss")


def test_ill_conditioned_candidates_are_solved(cpp):
    X, y = noisy_classes(150, 2, n_classes=3)
    assert_same_scores(X * 1e4, y, gammas=[1], kernel="linear")


def test_a_failing_candidate_ranks_last(cpp):
    X, y = noisy_classes(60, 2)
    with pytest.warns(FitFailedWarning, match="not finite"):
        search = SVCCV([1], [1e200, 1], kernel="poly").fit(X, y)
    assert search.best_params_ == {"C": 1, "gamma": 1}


def test_shared_kernel_values_change_no_bit(cpp):
    X, y = noisy_classes(500, 300)

    def scores(cache_size=200):
        search = SVCCV(gammas=[0.003], cache_size=cache_size, refit=False)
        search.set_params(scoring=lambda model, X, y: model.decision_function(X).sum())
        return search.fit(X, y).cv_results_["mean_test_score"]

    assert_array_equal(scores(cache_size=0.5), scores())
    assert_same_bits_on_any_threads(scores)
