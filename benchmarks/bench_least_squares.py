"""Least squares, ridge regression and the least-squares classifier."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse import issparse

from benchmarks import baselines, datasets
from benchmarks.harness import Case, suite
from benchmarks.linear_data import correlated
from nearplane.linear_model import LeastSquaresClassifier, LinearRegression, Ridge

PEERS = {"scikit-learn": "sklearn.linear_model", "intelex": "sklearnex.linear_model"}


class Data:
    """`Y` holds the targets as numbers: for labels, their 0/1 codes."""

    def __init__(self, X: Any, y: Any, labels: bool = False, weights: Any = None) -> None:
        self.X, self.y, self.weights = X, y, weights
        self.Y = (y[:, None] == np.unique(y)).astype(float) if labels else y
        self._expected: dict[float, Any] = {}

    def expected(self, alpha: float) -> Any:
        """The coefficients by QR and SVD of the centred columns, and the norms of those."""
        if alpha not in self._expected:
            w = np.ones(len(self.y)) if self.weights is None else self.weights
            X, Y = np.asarray(self.X, float), self.Y.reshape(len(w), -1).astype(float)
            X, Y = ((A - np.average(A, 0, w)) * np.sqrt(w)[:, None] for A in (X, Y))
            projected, R = linalg.qr_multiply(X, Y.T)
            U, s, Vt = linalg.svd(R, full_matrices=False)
            gains = np.divide(s, s**2 + alpha, out=0 * s, where=s > 1e-13 * s[0])
            self._expected[alpha] = projected @ U * gains @ Vt, np.linalg.norm(X, axis=0)
        return self._expected[alpha]


def generated(n_rows: int, n_features: int, n_outputs: int = 1, form: Any = np.asarray) -> Data:
    X, y = correlated(n_rows, n_features, n_outputs)
    return Data(X := form(X), y.astype(np.asarray(X).dtype))


def weighted() -> Data:
    return Data(*correlated(1_000_000, 24), weights=np.random.default_rng(0).random(1_000_000))


def polynomial() -> Data:
    x = np.random.default_rng(0).random(200_000)
    return Data(x[:, None] ** np.arange(1, 10), np.sin(20 * x))


def generated_labels(n_rows: int, n_features: int, n_classes: int) -> Data:
    X, Y = correlated(n_rows, n_features, n_classes)
    return Data(X, Y.argmax(axis=1), labels=True)


def real(name: str, labels: bool = False) -> Data:
    X, y = datasets.split(name)[:2]
    return Data(X, y if labels else y.astype(float), labels)


def coded(name: str) -> Data:
    data = real(name, labels=True)
    return Data(data.X, data.Y)


def data_frame(X: Any) -> Any:
    return import_module("pandas").DataFrame(X)


def check(alpha: float, data: Data, model: Any) -> None:
    coef = np.atleast_2d(model.coef_)
    if issparse(data.X):
        # Too large for a factorisation: each column must be nearly orthogonal to the residuals.
        Y = data.Y.reshape(len(data.Y), -1)
        residuals = Y - data.X @ coef.T - model.intercept_
        norms = np.sqrt(data.X.power(2).T @ np.ones(len(Y)) + alpha + 1e-300)[:, None]
        gradient = (data.X.T @ residuals - alpha * coef.T) / norms
        assert (abs(gradient) <= 1e-3 * np.linalg.norm(Y - Y.mean(axis=0), axis=0)).all()
        return
    expected, norms = data.expected(alpha)
    expected = expected[-len(coef) :]
    error = np.linalg.norm((coef - expected) * norms) / np.linalg.norm(expected * norms)
    assert error < 1e-7, f"relative error {error:.1e}"


def ours(kind: Callable[[], Any]) -> Any:
    return lambda data: lambda: kind().fit(data.X, data.y, data.weights)


def peer(module: str, name: str, **options: Any) -> Any:
    def prepare(data: Data) -> Any:
        kind = getattr(import_module(module), name)
        return lambda: kind(**options).fit(data.X, data.Y, data.weights)

    return prepare


def numpy_fit(data: Data) -> Any:
    return lambda: baselines.LinearRegression().fit(data.X, data.Y)


def case(family: str, name: str, load: Any, kind: Any = LinearRegression, **options: Any) -> Case:
    ridge, text = kind is Ridge, "text" in family
    model = "Ridge" if ridge else "LinearRegression"
    peers = {label: peer(module, model) for label, module in PEERS.items()}
    if text:
        del peers["intelex"]  # It hands sparse input to scikit-learn.
    elif not ridge:
        # Its default cut-off discards real columns of unscaled data.
        peers["scikit-learn"] = peer(PEERS["scikit-learn"], model, tol=1e-13)
    return Case(family, name, load, partial(check, float(ridge)), ours(kind), peers, **options)


tall, wide = partial(generated, 1_000_000, 24), partial(generated, 100_000, 250)
single = partial(np.asarray, dtype=np.float32)
dense = partial(case, "least squares", baseline=numpy_fit)
other = partial(case, "least squares, other inputs")
classes = partial(case, "least-squares classifier", kind=LeastSquaresClassifier)
ridge = partial(case, "ridge", kind=Ridge)

test_speed = suite(
    [
        dense("1M x 24", tall),
        ridge("1M x 24", tall),
        dense("100k x 250", wide),
        ridge("100k x 250", wide),
        dense("100 x 5", partial(generated, 100, 5)),
        dense("5000 x 30", partial(generated, 5000, 30)),
        dense("200k x 40, 10 targets", partial(generated, 200_000, 40, 10)),
        *(dense(name, partial(real, name)) for name in ("california", "diamonds", "protein")),
        *(dense(name, partial(real, name)) for name in ("htru2", "adult")),
        ridge("california", partial(real, "california")),
        other("1M x 24 float32", partial(tall, 1, single)),
        other("1M x 24 data frame", partial(tall, 1, data_frame)),
        other("100k x 250 Fortran", partial(wide, 1, np.asfortranarray)),
        other("1M x 24 weighted", weighted),
        other("200k x 9 powers", polynomial),
        other("6000 x 1500", partial(generated, 6000, 1500)),
        other("500 x 5000", partial(generated, 500, 5000)),
        ridge("6000 x 1500", partial(generated, 6000, 1500)),
        ridge("500 x 5000", partial(generated, 500, 5000)),
        classes("200k x 50, 12 classes", partial(generated_labels, 200_000, 50, 12)),
        *(
            classes(name, partial(real, name, labels=True))
            for name in ("letter", "usps", "pendigits", "covertype")
        ),
        case("sparse text", "sms_spam", partial(real, "sms_spam"), numba=False),
        case("sparse text", "sms_spam ridge", partial(real, "sms_spam"), Ridge),
        case("sparse text", "reuters_r8 ridge", partial(coded, "reuters_r8"), Ridge, numba=False),
    ]
)
