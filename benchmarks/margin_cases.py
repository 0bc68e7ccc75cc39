"""What the suites for logistic regression and LinearSVC share: tables, peers and the check.

An answer counts if its objective is within 1e-4 of the best. The best comes from a tight fit of
ours, whose optimality conditions are checked in NumPy wherever the loss has a gradient.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import datasets
from benchmarks.harness import Contestant
from benchmarks.linear_data import correlated

# From the labels and a matrix of scores to the loss and its derivative along each score, or None.
Loss = Callable[[Any, Any], tuple[float, Any]]


def generated(n_rows: int, n_features: int, n_classes: int = 2, form: Any = np.asarray) -> Any:
    X, Y = correlated(n_rows, n_features, n_classes)
    return form(X), Y.argmax(axis=1)


def table(name: str, scaled: bool = True) -> Any:
    split = datasets.split(name)
    X, y = (split.standardised() if scaled else split)[:2]
    return X, y.astype(int)


def tf_idf(name: str) -> Any:
    from sklearn.feature_extraction.text import TfidfTransformer

    X, y = table(name)
    return TfidfTransformer().fit_transform(X), y


LARGE = {
    "1M x 24": partial(generated, 1_000_000, 24),
    "100k x 250": partial(generated, 100_000, 250),
}
TUNED = {
    **{name: partial(table, name) for name in ("spam", "adult", "letter")},
    **{name: partial(table, name, False) for name in ("dna", "usps", "reuters_r8")},
    "reuters_r8 tf-idf": partial(tf_idf, "reuters_r8"),
}
UNSEEN = {
    **{name: partial(table, name) for name in ("htru2", "pendigits", "covertype", "skin")},
    "sms_spam": partial(table, "sms_spam"),
    "sms_spam tf-idf": partial(tf_idf, "sms_spam"),
}
SHAPES = {
    "100 x 5": partial(generated, 100, 5),
    "1000 x 20": partial(generated, 1000, 20),
    "500 x 10, 10 classes": partial(generated, 500, 10, 10),
    "150 x 4, 3 classes": partial(generated, 150, 4, 3),
    "200 x 5000": partial(generated, 200, 5000),
    "5000 x 600": partial(generated, 5000, 600),
    "50k x 30 float32": partial(generated, 50_000, 30, 2, partial(np.asarray, dtype=np.float32)),
    "50k x 30 Fortran": partial(generated, 50_000, 30, 2, np.asfortranarray),
    "htru2 unscaled": partial(table, "htru2", False),
}


class Problem:
    """A table and an objective: `loss` plus an L1 or L2 penalty, with C = 1."""

    def __init__(self, load: Any, loss: Loss, tight: Callable[..., Any], l1: bool = False) -> None:
        self.X, self.y = load()
        self._loss, self._tight, self._l1 = loss, tight, l1
        self._best: dict[bool, float] = {}

    def objective(self, coef: Any, free_intercept: bool) -> tuple[float, Any]:
        """The value and the least subgradient, for a row of coefficients for each score."""
        value, slopes = self._loss(self.y, self.X @ coef[:, :-1].T + coef[:, -1])
        penalised = coef * np.append(np.ones(coef.shape[1] - 1), not free_intercept)
        value += np.abs(penalised).sum() if self._l1 else np.sum(penalised**2) / 2
        if slopes is None:
            return value, 0 * coef
        gradient = np.column_stack([slopes.T @ self.X, slopes.sum(axis=0)])
        if self._l1:
            shrunk = gradient - np.clip(gradient, -1, 1)
            return value, np.where(coef == 0, shrunk, gradient + np.sign(penalised))
        return value, gradient + penalised

    def best(self, free_intercept: bool) -> float:
        if free_intercept not in self._best:
            X = self.X.astype(np.float64, copy=False)
            if free_intercept:
                coef = _coefficients(self._tight().fit(X, self.y))
            else:
                stack = sparse.hstack if sparse.issparse(X) else np.hstack
                X = stack([X, np.ones((len(self.y), 1))])
                coef = self._tight(fit_intercept=False).fit(X, self.y).coef_
            value, gradient = self.objective(coef, free_intercept)
            # With the L2 penalty, half of this bounds the distance to the minimum.
            assert np.sum(gradient**2) < 1e-5 * value
            self._best[free_intercept] = value
        return self._best[free_intercept]

    def excess(self, model: Any) -> float:
        """LIBLINEAR penalises the intercept, so it is judged on that objective."""
        liblinear = getattr(model, "solver", "liblinear") == "liblinear"
        free = not (liblinear and type(model).__module__.startswith("sklearn."))
        return self.objective(_coefficients(model), free)[0] / self.best(free) - 1


def _coefficients(model: Any) -> Any:
    return np.column_stack([model.coef_, model.intercept_]).astype(np.float64)


def check(problem: Problem, model: Any) -> None:
    excess = problem.excess(model)
    assert abs(excess) < 1e-4, f"{excess:.1e} above the best objective"


def fit(make: Callable[[], Any]) -> Contestant:
    return lambda problem: lambda: make().fit(problem.X, problem.y)


def at_loosest(make: Callable[..., Any], tolerances: Iterable[float]) -> Contestant:
    """A peer at the first of `tolerances` that gives a right answer, or else at the last."""

    def prepare(problem: Problem) -> Any:
        *looser, last = tolerances
        right = (t for t in looser if problem.excess(make(tol=t).fit(problem.X, problem.y)) < 1e-4)
        return fit(partial(make, tol=next(right, last)))(problem)

    return prepare
