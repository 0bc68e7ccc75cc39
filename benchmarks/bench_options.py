"""Other settings and rarer inputs than those of `everywhere`, against scikit-learn."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.harness import suite
from benchmarks.sweep import Input, Model, cases, shape, unseen


def scaled(n_rows: int, n_cols: int) -> Input:
    source = shape(n_rows, n_cols, n_classes=3)
    return Input(source.name, lambda regression: source.make(regression).standardised())


def one_hot(X: Any) -> Any:
    """Cuts each column into 60 bins."""
    bins = np.clip(6 * X + 30, 0, 59).astype(np.int32) + 60 * np.arange(X.shape[1], dtype=np.int32)
    offsets = np.arange(0, X.size + 1, X.shape[1])
    return sparse.csr_matrix((np.ones(X.size), bins.ravel(), offsets), (len(X), 60 * X.shape[1]))


NARROW, MEDIUM, WIDE = scaled(20_000, 4), scaled(2_000, 25), scaled(300, 1_200)
DENSE = [scaled(120, 10), NARROW, MEDIUM, WIDE]
SPARSE = shape(1_500, 800, "sparse", 3, features=lambda X: sparse.csr_matrix(X * (X > 3)))
FLAGS = shape(3_000, 256, "flags", features=lambda X: X > 1)
ONE_HOT = shape(5_000, 12, "one-hot", features=one_hot)

model = partial(Model, peers=("sklearn",), slack=0.05)
search = partial(model, "neighbors", "NearestNeighbors", "search", max_queries=300)


def nearest(**parameters: Any) -> Model:
    return search(("kneighbors",), parameters)


def kernel_machine(name: str, *methods: str, **parameters: Any) -> Model:
    task = "classes" if name == "SVC" else "numbers"
    return model("svm", name, task, ("fit", *methods), parameters, max_rows=700, max_queries=700)


def linear(name: str, task: str = "classes", **parameters: Any) -> Model:
    module = "svm" if name == "LinearSVC" else "linear_model"
    # The perceptron's weights are a matter of chance, and so is where saga runs out of steps.
    slack = 0.2 if name == "Perceptron" or parameters.get("solver") == "saga" else 0.05
    return model(module, name, task, ("fit",), parameters, max_rows=5_000, slack=slack)


ON_ANY_ROWS = [nearest(metric="cosine"), nearest(metric="manhattan"), nearest(n_neighbors=100)]
ON_DENSE_ROWS = [
    *(nearest(metric=name) for name in ("chebyshev", "correlation", "nan_euclidean", "canberra")),
    nearest(p=3),
    nearest(metric="cosine", n_neighbors=100),
    search(("radius_neighbors",), radius_share=0.3),
]
KERNEL_MACHINES = [
    *(kernel_machine("SVC", "predict", kernel=name) for name in ("linear", "poly", "sigmoid")),
    kernel_machine("SVC", "predict_proba", probability=True),
    kernel_machine("SVC", C=100, class_weight="balanced"),
    kernel_machine("SVR", kernel="linear"),
    kernel_machine("SVR", C=100),
]
LINEAR_MODELS = [
    linear("LinearSVC", loss="hinge"),
    linear("LinearSVC", penalty="l1"),
    linear("LogisticRegression", l1_ratio=1, solver="saga"),
    linear("LogisticRegression", l1_ratio=0.5, solver="saga"),
    linear("LogisticRegression", class_weight="balanced", solver="newton-cg"),
    linear("Perceptron", penalty="elasticnet"),
    linear("Perceptron", early_stopping=True),
]
DEFAULTS = [
    *(linear(name) for name in ("LinearSVC", "LogisticRegression")),
    *(linear(name, "numbers") for name in ("LinearRegression", "Ridge")),
]
ON_TEXT = [linear("LogisticRegression", l1_ratio=1, solver="liblinear", C=C) for C in (1, 20)]
POSITIVE = [linear(name, "numbers", positive=True) for name in ("LinearRegression", "Ridge")]

test_speed = suite(
    [
        *cases(ON_ANY_ROWS, [*DENSE, SPARSE], "neighbours"),
        *cases(ON_DENSE_ROWS, DENSE, "neighbours"),
        *cases([nearest(metric=name) for name in ("jaccard", "hamming")], [FLAGS], "neighbours"),
        *cases(KERNEL_MACHINES, [*DENSE, SPARSE], "kernel SVMs"),
        *cases(LINEAR_MODELS, [*DENSE, SPARSE], "linear models"),
        *cases(DEFAULTS, [ONE_HOT], "linear models"),
        *cases(ON_TEXT, [unseen("sms_spam", "classes")], "linear models"),
        *cases(POSITIVE, DENSE, "linear models"),
    ]
)
