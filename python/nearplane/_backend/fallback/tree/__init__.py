"""The k-d tree, and the votes of the neighbours that any search finds."""

from nearplane._backend.fallback.tree.builder import build
from nearplane._backend.fallback.tree.search import count_within, nearest, sort_by_distance, within
from nearplane._backend.fallback.tree.votes import class_shares, mean_targets, winning_classes

__all__ = [
    "build",
    "class_shares",
    "count_within",
    "mean_targets",
    "nearest",
    "sort_by_distance",
    "winning_classes",
    "within",
]
