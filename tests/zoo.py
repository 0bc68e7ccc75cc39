"""Every estimator, in each configuration that has its own kind of fitted state."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

import nearplane

ESTIMATOR_NAMES = [
    name
    for name in nearplane.__all__
    if name[0].isupper() and hasattr(getattr(nearplane, name), "fit")
]
# Small grids, to keep the tests of the cross-validating estimators quick.
QUICK = {
    "KNeighborsClassifierCV": {"n_neighbors": [1, 3], "cv": 2},
    "KNeighborsRegressorCV": {"n_neighbors": [1, 3], "cv": 2},
    "SVCCV": {"Cs": [1.0, 10.0], "gammas": [0.5], "cv": 2},
}


def new_estimator(name, **parameters):
    model = getattr(nearplane, name)(**{**QUICK.get(name, {}), **parameters})
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


@dataclass(frozen=True)
class Specimen:
    name: str
    parameters: dict = field(default_factory=dict)
    form: str = "dense"
    n_rows: int = 60
    n_cols: int = 3

    def __str__(self):
        return "-".join([self.name, *map(str, self.parameters.values()), self.form])

    def new(self):
        return new_estimator(self.name, **self.parameters)

    def problem(self, n_rows=None):
        """Training rows, their targets, and queries."""
        n_rows = n_rows or self.n_rows
        # RandomState, whose stream NumPy keeps fixed from release to release.
        rng = np.random.RandomState(0)
        X = rng.normal(size=(n_rows + n_rows // 4, self.n_cols))
        y = X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=len(X))
        if is_classifier(self.new()):
            y = np.array(["high", "low", "mid"])[np.digitize(y, [-0.5, 0.5])]
        X = {
            "dense": lambda: X,
            "float32": lambda: X.astype(np.float32),
            "sparse": lambda: sparse.csr_array(X * (abs(X) > 0.5)),
            "binary": lambda: (X > 0) * 1.0,
            "codes": lambda: np.rint(abs(X)),
        }[self.form]()
        return X[:n_rows], y[:n_rows], X[n_rows:]

    def fitted(self, n_rows=None):
        X, y, queries = self.problem(n_rows)
        return self.new().fit(X, y), queries


SPECIMENS = [
    *(Specimen(name) for name in ESTIMATOR_NAMES),
    Specimen("KNeighborsClassifier", {"algorithm": "kd_tree", "weights": "distance"}, "float32"),
    Specimen("KNeighborsClassifier", {"algorithm": "brute"}, n_rows=300, n_cols=24),
    Specimen("KNeighborsRegressor", {"algorithm": "kd_tree", "metric": "cosine"}),
    Specimen("KNeighborsRegressor", {"metric": "canberra"}),
    Specimen("NearestNeighbors", {"metric": "sqeuclidean"}),
    Specimen("NearestNeighbors", {"metric": "haversine"}, n_cols=2),
    Specimen("NearestNeighbors", {"metric": "correlation"}, n_cols=4),
    Specimen("NearestNeighbors", {"metric": "seuclidean", "metric_params": {"V": [1, 2, 3]}}),
    Specimen("NearestNeighbors", {"metric": "cosine"}, "sparse", n_cols=12),
    Specimen("NearestNeighbors", {"metric": "hamming"}, "binary", n_cols=40),
    Specimen("NearestNeighbors", {"metric": "hamming"}, "codes", n_cols=12),
    Specimen("NearestNeighbors", {"metric": "jaccard"}, "binary", n_cols=70),
    Specimen(
        "KNeighborsClassifier",
        {"algorithm": "prototypes", "algorithm_params": {"n_probes": 3}},
        "float32",
        300,
        12,
    ),
    Specimen(
        "NearestNeighbors",
        {
            "algorithm": "lsh",
            "metric": "hamming",
            "algorithm_params": {"n_tables": 2, "n_probes": 2},
        },
        "binary",
        200,
        40,
    ),
    Specimen(
        "KNeighborsRegressor",
        {"algorithm": "truncated_tree", "algorithm_params": {"depth": 3}},
        "codes",
        300,
    ),
    Specimen("SVC", {"probability": True}),
    Specimen("SVC", {"kernel": "linear"}),
    Specimen("SVC", {"kernel": "poly"}, "sparse", n_cols=12),
    Specimen("SVR", {"kernel": "sigmoid"}, "float32"),
    Specimen("LinearSVC", {"loss": "hinge"}, "sparse", n_cols=12),
    Specimen("LogisticRegression", {"l1_ratio": 0.5}, "sparse", n_cols=12),
    Specimen("Perceptron", {"variant": "averaged"}, "float32"),
    Specimen("Ridge", {}, "sparse", n_cols=12),
]


def answers(model, queries):
    """Everything that `model` can say about `queries`, as a tuple of arrays."""
    methods = ("predict", "predict_proba", "decision_function", "kneighbors")
    results = [getattr(model, name)(queries) for name in methods if hasattr(model, name)]
    return tuple(part for r in results for part in (r if isinstance(r, tuple) else (r,)))


def assert_same_answers(actual, expected, tolerance=0.0):
    for ours, theirs in zip(actual, expected, strict=True):
        if tolerance and ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)
