"""Every estimator, with default settings, on every shape and form of input."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import suite
from benchmarks.sweep import THREADED, Model, cases, shape, unseen

MILLION, SPARSE = "1000000 x 7", ("sparse", "sms_spam")
INPUTS = [
    shape(100, 5),
    shape(1_500, 30),
    shape(400, 3_000),
    shape(1_000_000, 7),
    shape(30_000, 120, "float32", features=lambda X: X.astype(np.float32)),
    shape(50_000, 40, "Fortran", features=np.asfortranarray),
    shape(5_000, 15, "DataFrame", features=lambda X: pd.DataFrame(X).add_prefix("x")),
    shape(8_000, 600, "sparse", features=lambda X: sparse.csr_matrix(X * (X > 3))),
    shape(
        40_000,
        10,
        "text labels",
        3,
        labels=np.array(["low", "middle", "high"], object).take,
        tasks=("classes",),
    ),
    shape(10_000, 25, "40 classes", 40, tasks=("classes",)),
    unseen("covertype", "classes", "search"),
    unseen("htru2", "classes"),
    unseen("sms_spam", "classes"),
    unseen("protein", "numbers"),
]


class NearestMean:
    """Prototypes from scikit-learn's parts: k-means in groups of ten, then the nearest mean."""

    def __init__(self, by_class: bool, module: Any) -> None:
        kind = module.KNeighborsClassifier if by_class else module.KNeighborsRegressor
        self.by_class, self.search = by_class, kind(1)
        self.predict = lambda X: self.search.predict(np.asarray(X))

    def fit(self, X: Any, y: Any) -> NearestMean:
        X, means, targets = np.asarray(X), [], []
        for rows in (y == label for label in np.unique(y)) if self.by_class else [slice(None)]:
            groups = KMeans(-(-len(y[rows]) // 10), init="random", n_init=1, random_state=0)
            labels = groups.fit_predict(X[rows])
            means.append(groups.cluster_centers_[used := np.unique(labels)])
            if self.by_class:
                targets.append(y[rows][: len(used)])
            else:
                targets.append(np.bincount(labels, y)[used] / np.bincount(labels)[used])
        self.search.fit(np.vstack(means), np.concatenate(targets))
        return self


def tuner(module: str, name: str, task: str, ours: str, theirs: str, values: list[int]) -> Model:
    def grid_search(library: Any) -> GridSearchCV:
        return GridSearchCV(getattr(library, name)(), {theirs: values}, cv=3)

    parameters = {ours: values, "cv": 3} | ({"gammas": ["scale"]} if name == "SVC" else {})
    options: dict[str, Any] = {"max_rows": 1000, "slack": 0.05, "stand_in": grid_search}
    return Model(module, name + "CV", task, ("fit",), parameters, peers=("sklearn",), **options)


search = partial(
    Model,
    "neighbors",
    max_queries=2_000,
    peers=("sklearn", THREADED, "intelex"),
    slow_in_numpy=(MILLION,),
)
# Which groups k-means finds is a matter of chance.
prototypes = partial(search, max_rows=4_000, slack=0.15, peers=("sklearn",), unsuited=SPARSE)
kernel_machine = partial(Model, "svm", max_rows=4_000, max_queries=2_000)
linear = partial(Model, "linear_model")
SEARCHES = "kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"
MODELS = [
    search("KNeighborsClassifier", "classes", ("predict", "predict_proba")),
    search("KNeighborsRegressor", "numbers", ("predict",)),
    search("NearestNeighbors", "search", SEARCHES),
    search(
        "KDTree",
        "search",
        ("query", "query_radius"),
        max_queries=200,
        peers=("sklearn",),
        unsuited=SPARSE,
    ),
    prototypes(
        "NearestPrototypeClassifier",
        "classes",
        ("predict",),
        {"random_state": 0},
        stand_in=partial(NearestMean, True),
    ),
    prototypes(
        "NearestPrototypeRegressor",
        "numbers",
        ("predict",),
        {"random_state": 0},
        stand_in=partial(NearestMean, False),
    ),
    tuner("neighbors", "KNeighborsClassifier", "classes", "n_neighbors", "n_neighbors", [1, 5, 9]),
    tuner("neighbors", "KNeighborsRegressor", "numbers", "n_neighbors", "n_neighbors", [1, 5, 9]),
    tuner("svm", "SVC", "classes", "Cs", "C", [1, 10]),
    kernel_machine("SVC", "classes", ("fit", "predict", "decision_function")),
    kernel_machine("SVR", "numbers", ("fit", "predict")),
    Model(
        "svm", "LinearSVC", "classes", ("fit", "predict", "decision_function"), peers=("sklearn",)
    ),
    linear("LogisticRegression", "classes", ("fit", "predict", "predict_proba", "score")),
    linear(
        "Perceptron",
        "classes",
        ("fit", "partial_fit", "predict"),
        {"max_iter": 10, "tol": None},
        slack=0.2,  # The last weights on inseparable data are a matter of chance.
        peers=("sklearn", THREADED),
        slow_in_numpy=(MILLION, "sms_spam", "10000 x 25 40 classes"),
    ),
    linear("LinearRegression", "numbers", ("fit", "predict")),
    linear("Ridge", "numbers", ("fit", "predict", "score")),
    linear(
        "LeastSquaresClassifier",
        "classes",
        ("fit", "predict"),
        slack=0.1,  # With more columns than rows, the peer's small penalty still acts.
        peers=("sklearn",),
        stand_in=lambda library: library.RidgeClassifier(alpha=1e-8),
        slow_in_numpy=("sms_spam",),
    ),
]

test_speed = suite(cases(MODELS, INPUTS))
