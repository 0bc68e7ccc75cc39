"""SVC, SVR and SVCCV. Dense tables are standardised, and so are regression targets."""

from functools import cache, partial
from importlib import import_module

import numpy as np
from scipy.sparse import issparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

from benchmarks import baselines
from benchmarks.datasets import Split, fashion_mnist, split
from benchmarks.harness import Case, suite
from nearplane import svm
from tests.svm.oracle import decisions, votes

PEERS = {"scikit-learn": "sklearn.svm", "scikit-learn-intelex": "sklearnex.svm"}
SHARED = ("adult", "letter", "shuttle", "spam", "dna", "usps", "fashion")
UNSEEN = ("pendigits", "covertype", "htru2", "skin")
REGRESSION = ("california", "diamonds", "protein")
SPARSE = ("reuters_r8", "sms_spam")
# On these sets one peer takes several times as long as the other to fit, and is left out.
SLOWER = {"skin": "scikit-learn-intelex"} | dict.fromkeys(("adult", *REGRESSION), "scikit-learn")
# The fit cases leave their models here, which spares the prediction cases minutes of fitting.
fitted = {}


def generated(X, y, n_train):
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:]).standardised()


@cache
def load(name, n_rows=None):
    if name.startswith("raw "):
        data = split(name.removeprefix("raw "))
    elif name == "fashion":
        data = fashion_mnist(8000, 2000, np.float64)
    elif name == "generated":
        data = generated(*make_classification(8000, 20, n_informative=12, random_state=0), 6000)
    elif name == "generated curve":
        data = generated(*make_friedman1(8000, 10, noise=1, random_state=0), 6000)
    elif name in SPARSE:
        data = split(name)
        data = data._replace(X_train=normalize(data.X_train), X_test=normalize(data.X_test))
    elif name == "adult":
        data = split(name)
        numeric = data.X_train.max(axis=0) > 1
        mean, deviation = data.X_train[:, numeric].mean(0), data.X_train[:, numeric].std(0)
        for X in (data.X_train, data.X_test):
            X[:, numeric] = (X[:, numeric] - mean) / deviation
    else:
        data = split(name) if name in ("dna", "usps") else split(name).standardised()
    if name in (*REGRESSION, "generated curve"):
        data = data._replace(y_train=(data.y_train - data.y_train.mean()) / data.y_train.std())
    return data._replace(X_train=data.X_train[:n_rows], y_train=data.y_train[:n_rows])


def kernel_values(parameters, X_train, A, B):
    variance = (X_train * X_train if isinstance(X_train, np.ndarray) else X_train.power(2)).mean()
    gamma = 1 / (X_train.shape[1] * (variance - X_train.mean() ** 2))
    kernel = parameters.get("kernel", "rbf")
    return pairwise_kernels(A, B, metric=kernel, filter_params=True, gamma=gamma, coef0=0)


def check_fit(parameters, data, answer):
    """The optimality conditions of the first pair of classes, on a sample of its rows."""
    support, coef, intercept, positive, negative = (
        answer() if callable(answer) else first_pair(answer)
    )
    X, y, C = data.X_train, data.y_train, parameters.get("C", 1)
    regression = positive is None
    target = y if regression else (y == positive) * 1.0 - (y == negative)
    rows = np.arange(len(y)) if regression else target.nonzero()[0]
    rows = rows[:: len(rows) // 1500 + 1]
    own = np.bincount(support, coef, len(y))[rows]
    if parameters.get("kernel") == "linear" and not issparse(X):
        # On raw columns the sum over support vectors cancels, so it can only confirm `coef_`.
        normal, rounding = answer.coef_[0], 1e-9 * np.abs(coef) @ np.abs(X[support])
        assert np.all(np.abs(coef @ X[support] - normal) <= rounding + 1e-9)
        values = X[rows] @ normal
    else:
        values = kernel_values(parameters, X, X[rows], X[support]) @ coef
    residual = target[rows] - values - intercept
    upper, lower = (C * (regression | (sign * target[rows] > 0)) for sign in (1, -1))
    epsilon = 0.1 * regression
    top = (residual - np.where(own < 0, -epsilon, epsilon))[own < upper - 1e-6 * C].max()
    bottom = (residual - np.where(own > 0, epsilon, -epsilon))[own > 1e-6 * C - lower].min()
    # Ten times tol, since the peers' own rounding and stopping rules need the room.
    assert top - bottom < 1e-2, f"optimality gap {top - bottom:.2g}"


def first_pair(model):
    coef = (
        model.dual_coef_ if isinstance(model.dual_coef_, np.ndarray) else model.dual_coef_.toarray()
    )
    classes = getattr(model, "classes_", (None, None))
    if len(classes) == 2:
        return model.support_, coef[0], model.intercept_[0], classes[1], classes[0]
    used = model.n_support_[:2].sum()
    return model.support_[:used], coef[0, :used], model.intercept_[0], classes[0], classes[1]


def numpy_smo(data):
    def fit():
        model = baselines.SVC().fit(data.X_train, data.y_train)
        return lambda: (*model.machines[0], *model.classes_[:2])

    return fit


def contestants(estimator, name, prepare):
    """Ours and the peers, from `prepare(estimator_class, data)`."""

    def peer(module):
        return lambda data: prepare(getattr(import_module(module), estimator), data)

    peers = {label: peer(module) for label, module in PEERS.items() if label != SLOWER.get(name)}
    return partial(prepare, getattr(svm, estimator)), peers


def fit_case(family, name, estimator="SVC", n_rows=None, with_peers=True, **parameters):
    def prepare(kind, data):
        def fit():
            model = kind(**parameters).fit(data.X_train, data.y_train)
            if not parameters:
                fitted[kind, name, n_rows] = model
            return model

        return fit

    small = name in ("generated", "spam", "dna", "pendigits") and not (parameters or n_rows)
    settings = [f"{n_rows} rows"] * bool(n_rows) + [f"{k}={v}" for k, v in parameters.items()]
    ours, peers = contestants(estimator, name, prepare)
    return Case(
        family,
        " ".join([name, *settings]),
        partial(load, name, n_rows),
        partial(check_fit, parameters),
        ours,
        peers if with_peers else {},
        baseline=numpy_smo if small else None,
        numba=small,
    )


def predict_case(family, name, estimator="SVC", n_rows=None, n_queries=None):
    def model_of(kind, data):
        if (kind, name, n_rows) not in fitted:
            fitted[kind, name, n_rows] = kind().fit(data.X_train, data.y_train)
        return fitted[kind, name, n_rows]

    def prepare(kind, data):
        model, queries = model_of(kind, data), data.X_test[:n_queries]
        return lambda: (model, model.predict(queries))

    def check(data, answer):
        """Our answers follow from our attributes, and a peer's agree with ours."""
        (model, predicted), queries = answer, data.X_test[:n_queries]
        ours = model_of(getattr(svm, estimator), data)
        if isinstance(model, type(ours)):
            values = decisions(model, data.X_train, queries[:200])
            expected = votes(model, values) if estimator == "SVC" else values[:, 0]
            np.testing.assert_allclose(predicted[:200], expected, atol=1e-9)
            return
        share = np.mean(np.abs(predicted - ours.predict(queries)) < 0.01)
        counts = len(ours.support_), len(model.support_)
        print(f"\n{name}, {type(model).__module__}: {share:.2%} agree; support vectors {counts}")
        assert share >= 0.997
        assert abs(counts[0] / counts[1] - 1) <= 0.04

    ours, peers = contestants(estimator, name, prepare)
    return Case(family, name, partial(load, name, n_rows), check, ours, peers, numba=False)


def probability_case(name, n_rows):
    def prepare(kind, data):
        model = kind(probability=True, random_state=0).fit(data.X_train, data.y_train)
        return partial(model.predict_proba, data.X_test)

    def check(data, probabilities):
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
        votes = svm.SVC().fit(data.X_train, data.y_train).predict(data.X_test)
        assert np.mean(probabilities.argmax(axis=1) == votes) > 0.85

    ours, peers = contestants("SVC", name, prepare)
    title, data = f"{name} {n_rows} rows", partial(load, name, n_rows)
    return Case("SVC predict_proba", title, data, check, ours, peers, numba=False)


def tuning_case(name):
    Cs, factors = [0.1, 0.3, 1, 3, 10, 100], np.array([0.3, 1, 3])

    def gammas(data):
        return list(factors / (data.X_train.shape[1] * data.X_train.var()))

    def ours(data):
        return partial(svm.SVCCV(Cs, gammas(data)).fit, data.X_train, data.y_train)

    def grid_search(data, kind=None, n_jobs=-1):
        kind = kind or import_module("sklearn.svm").SVC
        search = GridSearchCV(kind(), {"C": Cs, "gamma": gammas(data)}, n_jobs=n_jobs)
        return partial(search.fit, data.X_train, data.y_train)

    @cache
    def expected():
        return grid_search(load(name, 5000), svm.SVC, None)().cv_results_["mean_test_score"]

    def check(data, search):
        np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected(), atol=2e-3)

    peers = {"GridSearchCV": grid_search}
    return Case("SVCCV", name, partial(load, name, 5000), check, ours, peers, numba=False)


test_speed = suite(
    [
        *(fit_case("SVC fit", name) for name in SHARED),
        *(fit_case("SVC fit unseen", name) for name in UNSEEN),
        *(predict_case("SVC predict", name) for name in SHARED),
        *(predict_case("SVC predict unseen", name) for name in UNSEEN if name not in SLOWER),
        predict_case("SVC one row", "generated", n_rows=2000, n_queries=1),
        *(probability_case(name, 1000) for name in ("letter", "htru2")),
        *(fit_case("SVR fit", name, "SVR") for name in REGRESSION),
        fit_case("SVR small", "generated curve", "SVR", n_rows=1000),
        predict_case("SVR predict", "california", "SVR"),
        *(fit_case("SVC variants", name) for name in SPARSE),
        *(fit_case("SVC variants", name, kernel="poly") for name in ("spam", "pendigits")),
        *(fit_case("SVC variants", name, kernel="linear") for name in ("spam", "htru2")),
        *(fit_case("SVC variants", name, probability=True) for name in ("spam", "pendigits")),
        *(fit_case("SVC variants", name, C=100) for name in ("spam", "covertype")),
        *(fit_case("SVC variants", "generated", n_rows=n) for n in (100, 1000, None)),
        fit_case("SVC variants", "generated", n_rows=100, kernel="linear"),
        *(
            fit_case("Ill-conditioned", form + name, with_peers=False, kernel="linear", C=C)
            for name in ("spam", "adult", "covertype")
            for form, C in (("", 1), ("raw ", 1), ("", 10_000))
        ),
        *(fit_case("Ill-conditioned", "htru2", with_peers=False, C=C) for C in (1, 1000, 100_000)),
        *(tuning_case(name) for name in ("generated", "letter", "spam", "pendigits", "covertype")),
    ]
)
