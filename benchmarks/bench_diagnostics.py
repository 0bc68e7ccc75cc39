"""`bias_variance` against the loop that one would write by hand, over the same estimator."""

from functools import cache, partial

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import nearplane
from benchmarks.harness import Case, suite
from nearplane.diagnostics import bias_variance

ROUNDS = 100


@cache
def problem(n_rows, labels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + n_rows // 3, 6))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=len(X))
    y = (y > 0) * 1 if labels else y
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def plain_loop(estimator, X_train, y_train, X_test, y_test):
    rng = np.random.default_rng(0)
    predictions = np.empty((ROUNDS, len(y_test)))
    for predicted in predictions:
        rows = rng.integers(len(y_train), size=len(y_train))
        predicted[:] = clone(estimator).fit(X_train[rows], y_train[rows]).predict(X_test)
    return ((predictions - y_test) ** 2).mean(), predictions.var(axis=0).mean()


def ours(estimator, *data):
    result = bias_variance(estimator, *data, "squared", n_rounds=ROUNDS, random_state=0)
    return result.error, result.variance


def case(family, estimator, n_rows):
    load = partial(problem, n_rows, is_classifier(estimator))
    reference = cache(lambda: plain_loop(estimator, *load()))

    def check(data, answer):
        # The two draw different resamples.
        np.testing.assert_allclose(answer, reference(), rtol=0.3)

    return Case(
        family,
        f"{type(estimator).__name__} {n_rows}",
        load,
        check,
        ours=lambda data: partial(ours, estimator, *data),
        peers={"loop": lambda data: partial(plain_loop, estimator, *data)},
        numba=False,
    )


test_speed = suite(
    [
        case("scikit-learn's estimators", Ridge(), 200),
        case("scikit-learn's estimators", DecisionTreeRegressor(), 4000),
        case("scikit-learn's estimators", SVR(), 1000),
        case("scikit-learn's estimators", GradientBoostingRegressor(n_estimators=30), 1500),
        case("our estimators", nearplane.KNeighborsRegressor(), 200),
        case("our estimators", nearplane.KNeighborsRegressor(), 10_000),
        case("our estimators", nearplane.LinearRegression(), 100_000),
        case("our estimators", nearplane.Perceptron(), 50_000),
        case("our estimators", nearplane.SVC(), 2500),
    ]
)
