"""`score` takes a short path on plain targets, and must agree with scikit-learn's metrics."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, r2_score

from nearplane import KNeighborsClassifier, LinearRegression, LogisticRegression

X = np.random.default_rng(0).normal(size=(60, 3))
CODES = np.random.default_rng(1).integers(0, 3, 60)
NAMES = np.array(["a", "b", "c"], object)[CODES]
VALUES = X[:, 0] + np.random.default_rng(2).normal(size=60)


def changed(values, first):
    return np.array([first, *values[1:]], values.dtype)


@pytest.mark.parametrize(
    ("fitted", "scored"),
    [
        (CODES, CODES),
        (CODES, CODES * 1.0),
        (CODES, CODES + 1),
        (CODES, CODES[:, None]),
        (CODES > 0, CODES.tolist()),
        (NAMES, pd.Series(NAMES, dtype="category")),
        (NAMES.astype(str), changed(NAMES, "new")),
        (np.c_[CODES > 0, CODES > 1], np.c_[CODES > 0, CODES > 1]),
    ],
)
@pytest.mark.parametrize("weights", [None, np.arange(60)])
def test_accuracy(fitted, scored, weights):
    model = KNeighborsClassifier().fit(X, fitted)
    expected = accuracy_score(scored, model.predict(X), sample_weight=weights)
    assert model.score(X, scored, weights) == expected


@pytest.mark.parametrize(
    ("fitted", "scored"),
    [
        (VALUES, VALUES),
        (VALUES, CODES),
        (VALUES, VALUES[:, None]),
        (VALUES, np.ones(60)),
        (np.ones(60), np.ones(60)),
        (np.c_[VALUES, CODES], np.c_[VALUES, np.ones(60)]),
    ],
)
@pytest.mark.parametrize("weights", [None, np.arange(60)])
def test_r_squared(fitted, scored, weights):
    model = LinearRegression().fit(X, fitted)
    expected = r2_score(scored, model.predict(X), sample_weight=weights)
    assert model.score(X, scored, weights) == pytest.approx(expected, rel=1e-12)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize(
    ("kind", "fitted", "scored", "message"),
    [
        (LogisticRegression, CODES, CODES + 0.5, "continuous"),
        (LogisticRegression, CODES, changed(CODES * 1.0, np.nan), "NaN"),
        (LogisticRegression, CODES, CODES[1:], "inconsistent numbers"),
        (LinearRegression, VALUES, changed(VALUES, np.inf), "infinity"),
        (LinearRegression, VALUES, VALUES[1:], "inconsistent numbers"),
    ],
)
def test_bad_targets_are_refused(kind, fitted, scored, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(X, fitted).score(X, scored)
