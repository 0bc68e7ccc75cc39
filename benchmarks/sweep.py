"""Crosses estimators with inputs. scikit-learn's answer is the reference for every case."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from benchmarks import baselines
from benchmarks.datasets import Split, split
from benchmarks.harness import BASELINE, Case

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
    # Makes the peer from a library's module, if it has no class of this name.
    stand_in: Callable[[Any], Any] | None = None
    # The inputs that it does not take, and those on which NumPy needs many seconds.
    unsuited: tuple[str, ...] = ()
    slow_in_numpy: tuple[str, ...] = ()
    # A radius reaches this share of the rows, or else as far as the nearest few.
    radius_share: float | None = None

    def new(self, library: str) -> Any:
        if library == BASELINE:
            return getattr(baselines, self.name)()
        module = import_module(f"{PACKAGES[library]}.{self.module}")
        if self.name == "KDTree":
            return _Tree(module.KDTree)
        if self.stand_in and library != "nearplane":
            model = self.stand_in(module)
        else:
            model = getattr(module, self.name)(**self.parameters)
        return model.set_params(n_jobs=-1) if library == THREADED else model


@dataclass
class _Tree:
    """Lets a KDTree be fitted like an estimator."""

    kind: Any

    def fit(self, X: Any, y: Any) -> Any:
        return self.kind(X)


@dataclass
class Job:
    """One model on one input."""

    model: Model
    data: Split
    fits: dict[str, Any] = field(default_factory=dict)
    answers: dict[str, Any] = field(default_factory=dict)
    radius: float | None = None

    def fitted(self, library: str) -> Any:
        if library not in self.fits:
            self.fits[library] = self.fit(library)
        return self.fits[library]

    def fit(self, library: str) -> Any:
        return self.model.new(library).fit(self.data.X_train, self.data.y_train)

    def ask(self, estimator: Any, method: str) -> Any:
        call, X = getattr(estimator, method), self.data.X_test
        if "radius" in method:
            return call(X, self.radius)
        if method == "score":
            return call(X, self.data.y_test)
        if method == "kneighbors_graph":
            return call(X, mode="distance")
        return call(X, 5) if method == "query" else call(X)

    def reference(self, method: str) -> Any:
        if method not in self.answers:
            self.answers[method] = self.ask(self.fitted("sklearn"), method)
        return self.answers[method]


def load(model: Model, source: Input) -> Job:
    X_train, y_train, X_test, y_test = source.make(model.task == "numbers")
    rows, queries = slice(model.max_rows), slice(model.max_queries)
    data = Split(
        source.features(X_train[rows]),
        source.labels(y_train[rows]),
        source.features(X_test[queries]),
        source.labels(y_test[queries]),
    )
    job = Job(model, data)
    if any("radius" in method for method in model.methods):
        k = int(model.radius_share * len(data.y_train)) if model.radius_share else 3
        search = import_module("nearplane").NearestNeighbors(n_neighbors=k).fit(data.X_train)
        # The factor keeps rows off the boundary, where the peers' rounding would decide.
        job.radius = float(np.median(search.kneighbors(data.X_test[:50])[0][:, -1])) * 1.000001
    return job


def contestant(library: str, method: str, job: Job) -> Callable[[], Any]:
    if method == "fit":
        return lambda: job.fit(library)
    if method == "partial_fit":
        X, y = job.data[:2]
        return lambda: job.model.new(library).partial_fit(X, y, job.fitted("sklearn").classes_)
    # Libraries split the work of a search between fit and query as they like.
    if job.model.module == "neighbors":
        return lambda: job.ask(job.fit(library), method)
    return partial(job.ask, job.fitted(library), method)


# From a search's answer to a number for each query that ties cannot change.
_DISTANCE_SUMS = {
    "kneighbors": lambda answer: answer[0].sum(axis=1),
    "query": lambda answer: answer[0].sum(axis=1),
    "kneighbors_graph": lambda answer: answer.sum(axis=1),
}
_MATCH_COUNTS = {
    "radius_neighbors": lambda answer: sum(map(len, answer[1])),
    "query_radius": lambda answer: sum(map(len, answer)),
    "radius_neighbors_graph": lambda answer: answer.nnz,
}


def check(method: str, job: Job, answer: Any) -> None:
    """Searches must match scikit-learn's, and models must score as well as its own do."""
    if sums := _DISTANCE_SUMS.get(method):
        np.testing.assert_allclose(sums(answer), sums(job.reference(method)), rtol=1e-4, atol=1e-4)
        return
    if count := _MATCH_COUNTS.get(method):
        expected = count(job.reference(method))
        assert abs(count(answer) - expected) <= 2 + expected / 500, "another number of neighbours"
        return
    if method.endswith("fit"):
        answer = answer.predict(job.data.X_test)
    elif method not in ("predict", "score"):
        answer = np.unique(job.data.y_train)[baselines.best_columns(answer)]
    score = r2_score if job.model.task == "numbers" else lambda y, guess: np.mean(y == guess)
    theirs = score(job.data.y_test, job.reference("predict"))
    reached = answer if method == "score" else score(job.data.y_test, answer)
    assert reached >= theirs - job.model.slack, "a worse test score"


def cases(
    models: Iterable[Model], inputs: Iterable[Input], family: str | None = None
) -> Iterator[Case]:
    """Each method is a family, unless they are all put in one."""
    for model in models:
        plain = getattr(baselines, model.name, None) if family is None else None
        settings = ", ".join(f"{name}={value}" for name, value in model.parameters.items())
        for source in inputs:
            if model.task not in source.tasks or source.name.endswith(model.unsuited):
                continue
            job = partial(load, model, source)
            for method in model.methods:
                in_numpy = hasattr(plain, method) and source.name not in model.slow_in_numpy
                yield Case(
                    family or f"{model.name}.{method}",
                    f"{model.name}({settings}).{method}, {source.name}" if family else source.name,
                    job,
                    partial(check, method),
                    partial(contestant, "nearplane", method),
                    {name: partial(contestant, name, method) for name in model.peers},
                    baseline=partial(contestant, BASELINE, method) if in_numpy else None,
                    numba=False,
                )
