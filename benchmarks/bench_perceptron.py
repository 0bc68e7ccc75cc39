"""Ten epochs of the perceptron, and prediction from a linear classifier."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.linear_model import Perceptron as SklearnPerceptron

from benchmarks import baselines, datasets
from benchmarks.harness import Case, suite
from benchmarks.linear_data import correlated
from nearplane.linear_model import Perceptron

EPOCHS = baselines.Perceptron.n_iter_


def generated(n_rows: int, n_features: int, n_classes: int = 2, form: Any = np.asarray) -> Any:
    X, Y = correlated(n_rows, n_features, n_classes)
    return form(X), Y.argmax(axis=1)


def real(name: str) -> Any:
    return datasets.split(name).standardised()[:2]


def fit(model: Callable[..., Any], **options: Any) -> Any:
    return lambda data: lambda: model(max_iter=EPOCHS, tol=None, **options).fit(*data)


def numpy_fit(data: Any) -> Any:
    return lambda: baselines.Perceptron().fit(*data)


def scores_of(model: Any, X: Any) -> Any:
    return X @ model.coef_.T.astype(float) + model.intercept_


def labels_of(model: Any, X: Any) -> Any:
    return model.classes_[baselines.best_columns(scores_of(model, X))]


def check_fit(data: Any, model: Any) -> None:
    """The last weights depend on the shuffle, so they need only have learnt well beyond chance."""
    X, y = data
    predicted = labels_of(model, X)
    recall = np.mean([np.mean(predicted[y == label] == label) for label in model.classes_])
    assert model.n_iter_ == EPOCHS
    assert recall > 1 / len(model.classes_) + 0.15


def fit_case(name: str, load: Any, baseline: bool = False, many: bool = False) -> Case:
    peers = {"scikit-learn": fit(SklearnPerceptron)}
    if many:
        peers["scikit-learn n_jobs=-1"] = fit(SklearnPerceptron, n_jobs=-1)
    numpy = numpy_fit if baseline else None
    return Case("perceptron fit", name, load, check_fit, fit(Perceptron), peers, numpy)


def predict_case(name: str, load: Any, n_rows: int | None = None) -> Case:
    def queries(X: Any) -> Any:
        return X if n_rows is None else X[:n_rows]

    def predict(kind: Callable[..., Any], method: Any = None) -> Any:
        def prepare(data: Any) -> Any:
            model = kind(max_iter=1, tol=None).fit(data[0][:5000], data[1][:5000])
            call, Q = partial(method, model) if method else model.predict, queries(data[0])
            return lambda: (model, call(Q))

        return prepare

    def check(data: Any, answer: Any) -> None:
        Q = queries(data[0])
        slack = 0 if issparse(Q) or Q.dtype == np.float64 else 1e-4
        assert np.mean(answer[1] != labels_of(answer[0], Q)) <= slack

    peers = {"scikit-learn": predict(SklearnPerceptron)}
    baseline = predict(Perceptron, labels_of)
    return Case("linear predict", name, load, check, predict(Perceptron), peers, baseline)


tall, wide = partial(generated, 1_000_000, 24), partial(generated, 100_000, 250)
single = partial(np.asarray, dtype=np.float32)
small, classes = partial(generated, 2000, 20), partial(generated, 100_000, 50, 12)
tall_single, tall_fortran = partial(tall, 2, single), partial(tall, 2, np.asfortranarray)
reuters = partial(real, "reuters_r8")

test_speed = suite(
    [
        fit_case("1M x 24", tall),
        predict_case("1M x 24", tall),
        fit_case("1M x 24 float32", tall_single),
        predict_case("1M x 24 float32", tall_single),
        fit_case("1M x 24 Fortran", tall_fortran),
        predict_case("1M x 24 Fortran", tall_fortran),
        fit_case("100k x 250", wide, baseline=True),
        predict_case("100k x 250", wide),
        fit_case("100k x 50, 12 classes", classes, many=True),
        predict_case("100k x 50, 12 classes", classes),
        fit_case("100 x 5", partial(generated, 100, 5), baseline=True),
        fit_case("2000 x 20", small, baseline=True),
        predict_case("one row of 20", small, n_rows=1),
        *(fit_case(name, partial(real, name), baseline=True) for name in ("spam", "htru2")),
        *(
            fit_case(name, partial(real, name), many=True)
            for name in ("letter", "usps", "pendigits", "covertype")
        ),
        fit_case("sms_spam", partial(real, "sms_spam")),
        fit_case("reuters_r8", reuters, many=True),
        predict_case("reuters_r8", reuters),
    ]
)
