"""Fast, exact nearest neighbours, support vector machines and linear models.

Names load on first use, because importing scikit-learn takes about a second.
"""

# Imported now so that threadpoolctl knows about us before any limit is set.
from nearplane import _threads as _threads
from nearplane._version import __version__ as __version__
lazy from nearplane import diagnostics as diagnostics
lazy from nearplane import plot as plot
lazy from nearplane._config import show_config
lazy from nearplane._files.models import load, save
lazy from nearplane.batch import predict_file as predict_file
lazy from nearplane.linear_model import (
    LeastSquaresClassifier,
    LinearRegression,
    LogisticRegression,
    Perceptron,
    Ridge,
)
lazy from nearplane.neighbors import (
    KDTree,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    NearestNeighbors,
    NearestPrototypeClassifier,
    NearestPrototypeRegressor,
)
lazy from nearplane.svm import SVC, SVCCV, SVR, LinearSVC

# `plot` and `predict_file` need extras, so `import *` and `help` must not reach for them.
__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "LeastSquaresClassifier",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "NearestNeighbors",
    "NearestPrototypeClassifier",
    "NearestPrototypeRegressor",
    "Perceptron",
    "Ridge",
    "load",
    "save",
    "show_config",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
