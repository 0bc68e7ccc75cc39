"""SVC, SVR and SVCCV. Dense tables are standardised, and so are regression targets."""

from functools import cache, partial
from importlib import import_module

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

from benchmarks.datasets import Split, fashion_mnist, split
from benchmarks.harness import Case, suite
from nearplane import svm

PEERS = {"scikit-learn": "sklearn.svm", "scikit-learn-intelex": "sklearnex.svm"}
SHARED = ("adult", "letter", "shuttle", "spam", "dna", "usps", "fashion")
UNSEEN = ("pendigits", "covertype", "htru2", "skin")
REGRESSION = ("california", "diamonds", "protein")
SPARSE = ("reuters_r8", "sms_spam")
# scikit-learn takes many times as long as scikit-learn-intelex on these.
LARGE = ("adult", "diamonds", "protein")


def generated(X, y, n_train):
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:]).standardised()


@cache
def load(name, n_rows=None):
    if name == "fashion":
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
    residual = target[rows] - kernel_values(parameters, X, X[rows], X[support]) @ coef - intercept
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
    """One-vs-one SMO with second-order pairs and cached rows, in vectorised NumPy."""
    X, y = data.X_train, data.y_train

    def solve_pair(positive, negative, gamma):
        rows = np.flatnonzero((y == positive) | (y == negative))
        A, residual = X[rows], np.where(y[rows] == positive, 1.0, -1.0)
        upper, lower, coef = np.maximum(residual, 0), np.minimum(residual, 0), np.zeros(len(A))
        norms = np.einsum("ij,ij->i", A, A)
        row = cache(lambda i: np.exp(gamma * (2 * (A @ A[i]) - norms - norms[i])))
        while True:
            i = np.where(coef < upper, residual, -np.inf).argmax()
            slope = np.where(coef > lower, residual[i] - residual, 0).clip(0)
            if slope.max() < 1e-3:
                return rows, coef, residual[i], positive, negative
            curvature = np.maximum(2 - 2 * row(i), 1e-12)
            j = (slope * slope / curvature).argmax()
            step = min(slope[j] / curvature[j], upper[i] - coef[i], coef[j] - lower[j])
            coef[i] += step
            coef[j] -= step
            residual -= step * (row(i) - row(j))

    def fit():
        classes, gamma = np.unique(y), 1 / (X.shape[1] * X.var())
        pairs = [solve_pair(a, b, gamma) for k, a in enumerate(classes) for b in classes[k + 1 :]]
        return lambda: pairs[0]

    return fit


def contestants(name, prepare, only_intelex=False):
    """Ours and the peers, from `prepare(estimator_class, data)`."""

    def peer(module):
        return lambda data: prepare(getattr(import_module(module), name), data)

    peers = {k: peer(module) for k, module in PEERS.items() if "intelex" in k or not only_intelex}
    return partial(prepare, getattr(svm, name)), peers


def fit_case(family, name, estimator="SVC", n_rows=None, **parameters):
    def prepare(kind, data):
        return lambda: kind(**parameters).fit(data.X_train, data.y_train)

    small = name in ("generated", "letter", "spam", "dna", "usps") and not (parameters or n_rows)
    settings = [f"{n_rows} rows"] * bool(n_rows) + [f"{k}={v}" for k, v in parameters.items()]
    return Case(
        family,
        " ".join([name, *settings]),
        partial(load, name, n_rows),
        partial(check_fit, parameters),
        *contestants(estimator, prepare, name in LARGE and not n_rows),
        baseline=numpy_smo if small else None,
        numba=small,
    )


@cache
def reference_model(name, estimator, n_rows):
    data = load(name, n_rows)
    return getattr(svm, estimator)(tol=1e-5).fit(data.X_train, data.y_train)


def predict_case(family, name, estimator="SVC", n_rows=None, n_queries=None):
    def prepare(kind, data):
        return partial(kind().fit(data.X_train, data.y_train).predict, data.X_test[:n_queries])

    def check(data, predicted):
        # The suite's fit cases check this model's class against the optimality conditions.
        expected = reference_model(name, estimator, n_rows).predict(data.X_test[:n_queries])
        assert np.mean(np.abs(predicted - expected) < 0.01) >= 0.997

    ours, peers = contestants(estimator, prepare, name in LARGE)
    return Case(family, name, partial(load, name, n_rows), check, ours, peers, numba=False)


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
        *(fit_case("SVC fit", name) for name in (*SHARED, "generated")),
        *(fit_case("SVC fit unseen", name) for name in UNSEEN),
        *(predict_case("SVC predict", name) for name in (*SHARED, "generated")),
        *(predict_case("SVC predict unseen", name) for name in UNSEEN),
        predict_case("SVC one row", "generated", n_rows=2000, n_queries=1),
        *(fit_case("SVR fit", name, "SVR") for name in (*REGRESSION, "generated curve")),
        predict_case("SVR predict", "california", "SVR"),
        *(fit_case("SVC variants", name) for name in SPARSE),
        *(fit_case("SVC variants", name, kernel="poly") for name in ("spam", "pendigits")),
        *(fit_case("SVC variants", name, kernel="linear") for name in ("spam", "htru2")),
        *(fit_case("SVC variants", name, probability=True) for name in ("spam", "pendigits")),
        *(fit_case("SVC variants", name, C=100) for name in ("spam", "covertype")),
        *(fit_case("SVC variants", "generated", n_rows=n) for n in (100, 1000)),
        *(tuning_case(name) for name in ("generated", "letter", "usps")),
    ]
)
