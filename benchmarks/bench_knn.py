"""The k-NN estimators against scikit-learn's: prediction, other searches, and the choice of k."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import neighbors as peer
from sklearn.model_selection import GridSearchCV

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.harness import Case, suite
from nearplane import neighbors
from nearplane._threads import thread_count

KS = list(range(1, 41))


def generated(n_rows: int, n_features: int, n_queries: int, n_classes: int = 3) -> Split:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + n_queries, n_features))
    y = (np.abs(X[:, 0] + rng.normal(size=len(X))) * n_classes).astype(int) % n_classes
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def first_rows(name: str, n_rows: int) -> Split:
    X, y, _, _ = datasets.split(name).standardised()
    return Split(X[:n_rows], y[:n_rows], None, None)


def check_votes(data: Split, predicted: Any) -> None:
    nearest = cdist(data.X_test[:50], data.X_train).argsort(axis=1)[:, :5]
    winners = [np.bincount(votes).argmax() for votes in data.y_train[nearest]]
    np.testing.assert_array_equal(predicted[:50], winners)


def predict(module: Any, n_jobs: int | None, data: Split) -> Callable[[], Any]:
    model = module.KNeighborsClassifier(n_jobs=n_jobs).fit(data.X_train, data.y_train)
    return lambda: model.predict(data.X_test)


def prediction_case(n_rows: int, n_features: int, n_queries: int, n_classes: int) -> Case:
    # scikit-learn's threads cost more than they save on a few rows.
    theirs = partial(predict, peer, -1 if n_queries > 5000 else None)
    return Case(
        "k-NN prediction",
        f"{n_rows} x {n_features}, {n_classes} classes, {n_queries} queries",
        partial(generated, n_rows, n_features, n_queries, n_classes),
        check_votes,
        partial(predict, neighbors, None),
        {"scikit-learn": theirs},
    )


def overhead_case(n_rows: int, n_features: int, n_queries: int, n_classes: int) -> Case:
    def search(data: Split) -> Callable[[], Any]:
        model = neighbors.KNeighborsClassifier().fit(data.X_train, data.y_train)
        return lambda: model.kneighbors(data.X_test)

    def check(data: Split, answer: Any) -> None:
        if isinstance(answer, tuple):
            answer = [np.bincount(votes).argmax() for votes in data.y_train[answer[1][:50]]]
        check_votes(data, answer)

    voting = prediction_case(n_rows, n_features, n_queries, n_classes)
    family, rivals = "predict against its search", {"kneighbors": search}
    return replace(voting, family=family, check=check, peers=rivals, numba=False)


def radius_case(radius: float) -> Case:
    def check(data: Split, found: Any) -> None:
        for distances, rows in zip(cdist(data.X_test[:50], data.X_train), found[1], strict=False):
            np.testing.assert_array_equal(np.sort(rows), np.flatnonzero(distances <= radius))

    def search(module: Any, data: Split) -> Callable[[], Any]:
        model = module.NearestNeighbors(radius=radius, n_jobs=-1)
        return lambda: model.fit(data.X_train).radius_neighbors(data.X_test)

    load = partial(generated, 100_000, 3, 20_000)
    name, peers = f"100000 x 3, radius {radius}", {"scikit-learn": partial(search, peer)}
    return Case("radius search", name, load, check, partial(search, neighbors), peers)


def tuning_case(name: str, load: Callable[[], Split], kind: str) -> Case:
    def ours(data: Split) -> Callable[[], Any]:
        return lambda: getattr(neighbors, kind + "CV")(KS).fit(data.X_train, data.y_train)

    def grid_search(data: Split) -> Callable[[], Any]:
        # Starting the worker processes is not timed.
        search = GridSearchCV(getattr(peer, kind)(), {"n_neighbors": [1, 2]}, n_jobs=thread_count())
        search.fit(data.X_train, data.y_train).set_params(param_grid={"n_neighbors": KS})
        return lambda: search.fit(data.X_train, data.y_train)

    def check(data: Split, search: Any) -> None:
        plain = GridSearchCV(getattr(peer, kind)(), {"n_neighbors": [7]}, refit=False)
        expected = plain.fit(data.X_train, data.y_train).cv_results_["mean_test_score"][0]
        # scikit-learn may break ties between distances another way.
        assert abs(search.cv_results_["mean_test_score"][KS.index(7)] - expected) < 2e-3

    return Case("choosing k", name, load, check, ours, {"GridSearchCV": grid_search})


test_speed = suite(
    [
        prediction_case(2000, 20, 1, 3),
        prediction_case(100, 4, 100, 3),
        prediction_case(100_000, 3, 100_000, 500),
        overhead_case(10_000, 2, 10_000, 2),
        overhead_case(100_000, 3, 100_000, 500),
        overhead_case(20_000, 8, 5000, 10),
        overhead_case(20_000, 64, 2000, 10),
        radius_case(0.1),
        radius_case(0.4),
        tuning_case("gaussian 5000 x 20", partial(generated, 5000, 20, 0), "KNeighborsClassifier"),
        tuning_case("gaussian 5000 x 2", partial(generated, 5000, 2, 0), "KNeighborsRegressor"),
        tuning_case(
            "pendigits 5000", partial(first_rows, "pendigits", 5000), "KNeighborsClassifier"
        ),
        tuning_case("protein 5000", partial(first_rows, "protein", 5000), "KNeighborsRegressor"),
    ]
)
