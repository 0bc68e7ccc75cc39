"""The base of the estimators that cross-validate a grid of parameters with shared work."""

from nearplane._tuning.base import SearchClassifier, SearchEstimator, SearchRegressor, grid_of
from nearplane._tuning.search import Fold, Predictions, Search

__all__ = [
    "Fold",
    "Predictions",
    "Search",
    "SearchClassifier",
    "SearchEstimator",
    "SearchRegressor",
    "grid_of",
]
