"""Nearest-neighbour search and prediction."""

from nearplane.neighbors._classifier import KNeighborsClassifier
from nearplane.neighbors._cv import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearplane.neighbors._kd_tree import KDTree
from nearplane.neighbors._nearest import NearestNeighbors
from nearplane.neighbors._prototypes import NearestPrototypeClassifier, NearestPrototypeRegressor
from nearplane.neighbors._regressor import KNeighborsRegressor

__all__ = [
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "NearestNeighbors",
    "NearestPrototypeClassifier",
    "NearestPrototypeRegressor",
]
