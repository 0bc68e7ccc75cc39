"""Fast, exact nearest neighbours, support vector machines and linear models.

Names load on first use, because importing scikit-learn takes about a second.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Imported now so that threadpoolctl knows about us before any limit is set.
from nearplane import _threads as _threads
from nearplane._version import __version__ as __version__

if TYPE_CHECKING:
    from nearplane._config import show_config as show_config
    from nearplane._files.models import load as load
    from nearplane._files.models import save as save
    from nearplane.batch import predict_file as predict_file
    from nearplane.linear_model import LeastSquaresClassifier as LeastSquaresClassifier
    from nearplane.linear_model import LinearRegression as LinearRegression
    from nearplane.linear_model import LogisticRegression as LogisticRegression
    from nearplane.linear_model import Perceptron as Perceptron
    from nearplane.linear_model import Ridge as Ridge
    from nearplane.neighbors import KDTree as KDTree
    from nearplane.neighbors import KNeighborsClassifier as KNeighborsClassifier
    from nearplane.neighbors import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearplane.neighbors import KNeighborsRegressor as KNeighborsRegressor
    from nearplane.neighbors import KNeighborsRegressorCV as KNeighborsRegressorCV
    from nearplane.neighbors import NearestNeighbors as NearestNeighbors
    from nearplane.neighbors import NearestPrototypeClassifier as NearestPrototypeClassifier
    from nearplane.neighbors import NearestPrototypeRegressor as NearestPrototypeRegressor
    from nearplane.svm import SVC as SVC
    from nearplane.svm import SVCCV as SVCCV
    from nearplane.svm import SVR as SVR
    from nearplane.svm import LinearSVC as LinearSVC

_SUBMODULES = ("batch", "diagnostics", "linear_model", "neighbors", "plot", "svm")
_EXPORTS = {
    "_config": ("show_config",),
    "_files.models": ("load", "save"),
    "batch": ("predict_file",),
    "neighbors": (
        "KDTree",
        "KNeighborsClassifier",
        "KNeighborsClassifierCV",
        "KNeighborsRegressor",
        "KNeighborsRegressorCV",
        "NearestNeighbors",
        "NearestPrototypeClassifier",
        "NearestPrototypeRegressor",
    ),
    "linear_model": (
        "LeastSquaresClassifier",
        "LinearRegression",
        "LogisticRegression",
        "Perceptron",
        "Ridge",
    ),
    "svm": ("LinearSVC", "SVC", "SVCCV", "SVR"),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"nearplane.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'nearplane' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearplane.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES, "__version__"])
