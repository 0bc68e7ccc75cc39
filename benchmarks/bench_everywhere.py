"""Every estimator that has a peer, with default settings, on every shape and form of input."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import r2_score

from benchmarks.datasets import Split, split
from benchmarks.harness import Case, suite

# scikit-learn's threads slow a small job down, so it runs both with and without them.
THREADED = "sklearn threads"
PACKAGES = {
    "nearplane": "nearplane",
    "sklearn": "sklearn",
    THREADED: "sklearn",
    "intelex": "sklearnex",
}


def generated(n_rows: int, n_cols: int, n_classes: int, regression: bool) -> Split:
    """Correlated columns and a noisy linear truth. A third as many rows again are for testing."""
    rng = np.random.default_rng([n_rows, n_cols])
    total, rank = n_rows + max(n_rows // 3, 200), min(n_cols, 12)
    X = rng.normal(size=(total, n_cols))
    X += rng.normal(size=(total, rank)) @ rng.normal(size=(rank, n_cols)) / rank**0.5
    scores = X @ rng.normal(size=(n_cols, n_classes))
    scores += rng.normal(size=scores.shape) * scores.std() / 4
    y = scores[:, 0].copy() if regression else scores.argmax(axis=1)
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


@dataclass(frozen=True)
class Input:
    name: str
    # Takes whether the targets are for regression.
    make: Callable[[bool], Split]
    features: Callable[[Any], Any] = lambda X: X
    labels: Callable[[Any], Any] = lambda y: y
    tasks: tuple[str, ...] = ("classes", "numbers", "search")


def shape(n_rows: int, n_cols: int, form: str = "", n_classes: int = 2, **options: Any) -> Input:
    name = f"{n_rows} x {n_cols} {form}".strip()
    return Input(name, partial(generated, n_rows, n_cols, n_classes), **options)


def unseen(name: str, *tasks: str) -> Input:
    return Input(name, lambda regression: split(name).standardised(), tasks=tasks)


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


@dataclass(frozen=True)
class Model:
    module: str
    name: str
    task: str
    methods: tuple[str, ...]
    parameters: dict[str, Any] = field(default_factory=dict)
    # Caps that keep scikit-learn to about a second.
    max_rows: int | None = None
    max_queries: int | None = None
    # How far below scikit-learn's test score a right answer may be.
    slack: float = 0.02
    peers: tuple[str, ...] = ("sklearn", "intelex")
    peer_name: str | None = None
    peer_parameters: dict[str, Any] = field(default_factory=dict)

    def new(self, library: str) -> Any:
        name, parameters = self.name, self.parameters
        if library != "nearplane":
            name, parameters = self.peer_name or name, parameters | self.peer_parameters
        model = getattr(import_module(f"{PACKAGES[library]}.{self.module}"), name)(**parameters)
        return model.set_params(n_jobs=-1) if library == THREADED else model


_SEARCH: dict[str, Any] = {"max_queries": 2_000, "peers": ("sklearn", THREADED, "intelex")}
_KERNEL: dict[str, Any] = {"max_rows": 4_000, "max_queries": 2_000}
MODELS = [
    Model("neighbors", "KNeighborsClassifier", "classes", ("predict", "predict_proba"), **_SEARCH),
    Model("neighbors", "KNeighborsRegressor", "numbers", ("predict",), **_SEARCH),
    Model(
        "neighbors",
        "NearestNeighbors",
        "search",
        ("kneighbors_graph", "radius_neighbors"),
        **_SEARCH,
    ),
    Model("svm", "SVC", "classes", ("fit", "predict", "decision_function"), **_KERNEL),
    Model("svm", "SVR", "numbers", ("fit", "predict"), **_KERNEL),
    Model("svm", "LinearSVC", "classes", ("fit", "decision_function"), peers=("sklearn",)),
    Model("linear_model", "LogisticRegression", "classes", ("fit", "predict", "predict_proba")),
    Model(
        "linear_model",
        "Perceptron",
        "classes",
        ("fit",),
        {"max_iter": 10, "tol": None},
        slack=0.2,  # The last weights on inseparable data are a matter of chance.
        peers=("sklearn", THREADED),
    ),
    Model("linear_model", "LinearRegression", "numbers", ("fit", "predict")),
    Model("linear_model", "Ridge", "numbers", ("fit",)),
    Model(
        "linear_model",
        "LeastSquaresClassifier",
        "classes",
        ("fit",),
        slack=0.1,  # With more columns than rows, the peer's small penalty still acts.
        peers=("sklearn",),
        peer_name="RidgeClassifier",
        peer_parameters={"alpha": 1e-8},
    ),
]


@dataclass
class Job:
    """One model on one input, with scikit-learn's fit as the reference."""

    model: Model
    data: Split
    fits: dict[str, Any] = field(default_factory=dict)
    radius: float | None = None

    def fitted(self, library: str) -> Any:
        if library not in self.fits:
            self.fits[library] = self.fit(library)
        return self.fits[library]

    def fit(self, library: str) -> Any:
        return self.model.new(library).fit(self.data.X_train, self.data.y_train)

    def ask(self, estimator: Any, method: str) -> Any:
        if method == "radius_neighbors":
            return estimator.radius_neighbors(self.data.X_test, self.radius)
        if method == "kneighbors_graph":
            return estimator.kneighbors_graph(self.data.X_test, mode="distance")
        return getattr(estimator, method)(self.data.X_test)


def load(model: Model, source: Input) -> Job:
    X_train, y_train, X_test, y_test = source.make(model.task == "numbers")
    rows, queries = slice(model.max_rows), slice(model.max_queries)
    job = Job(
        model,
        Split(
            source.features(X_train[rows]),
            source.labels(y_train[rows]),
            source.features(X_test[queries]),
            source.labels(y_test[queries]),
        ),
    )
    if model.task == "search":
        job.radius = float(np.median(job.fitted("sklearn").kneighbors(job.data.X_test[:50])[0]))
    return job


def contestant(library: str, method: str, job: Job) -> Callable[[], Any]:
    if method == "fit":
        return lambda: job.fit(library)
    if (
        job.model.module == "neighbors"
    ):  # Libraries split the work between fit and query as they like.
        return lambda: job.ask(job.fit(library), method)
    return partial(job.ask, job.fitted(library), method)


def linear_baseline(method: str, job: Job) -> Callable[[], Any]:
    """The same prediction as a NumPy product, with no check of the input."""
    model, X = job.fitted("sklearn"), job.data.X_test

    def scores() -> Any:
        return (X if sparse.issparse(X) else np.asarray(X)) @ model.coef_.T + model.intercept_

    def probabilities() -> Any:
        if (logits := scores()).shape[1] == 1:
            logits = np.hstack([np.zeros_like(logits), logits])
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    if method == "predict" and job.model.task == "classes":
        return lambda: model.classes_[_best_columns(scores())]
    return probabilities if method == "predict_proba" else scores


def _best_columns(scores: Any) -> Any:
    scores = scores.reshape(len(scores), -1)
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0) * 1


def check(method: str, job: Job, answer: Any) -> None:
    """Searches must match scikit-learn's, and models must score as well as its own do."""
    reference = job.fitted("sklearn")
    if method == "kneighbors_graph":
        expected = job.ask(reference, method)
        np.testing.assert_allclose(answer.sum(axis=1), expected.sum(axis=1), rtol=1e-4, atol=1e-4)
        return
    if method == "radius_neighbors":
        found, expected = (sum(map(len, a[1])) for a in (answer, job.ask(reference, method)))
        assert abs(found - expected) <= 2 + expected / 500, "another number of neighbours"
        return
    if method == "fit":
        answer = answer.predict(job.data.X_test)
    elif method != "predict":
        answer = reference.classes_[_best_columns(answer)]
    score = r2_score if job.model.task == "numbers" else lambda y, guess: np.mean(y == guess)
    theirs = score(job.data.y_test, reference.predict(job.data.X_test))
    assert score(job.data.y_test, answer) >= theirs - job.model.slack, "a worse test score"


def cases() -> Iterator[Case]:
    for model in MODELS:
        for source in (source for source in INPUTS if model.task in source.tasks):
            job = partial(load, model, source)
            for method in model.methods:
                linear = method != "fit" and model.name.startswith(("Linear", "Logistic"))
                yield Case(
                    f"{model.name}.{method}",
                    source.name,
                    job,
                    partial(check, method),
                    partial(contestant, "nearplane", method),
                    {name: partial(contestant, name, method) for name in model.peers},
                    baseline=partial(linear_baseline, method) if linear else None,
                    numba=False,
                )


test_speed = suite(cases())
