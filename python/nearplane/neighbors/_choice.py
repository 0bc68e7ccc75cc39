"""The choice of an index for the data, the metric and the `algorithm` asked for."""

import warnings
from typing import NamedTuple

from scipy.sparse import issparse

from nearplane._types import Features
from nearplane.neighbors._approximate.builder import build_cell_index
from nearplane.neighbors._approximate.costs import time_to_beat
from nearplane.neighbors._approximate.settings import APPROXIMATE_METRICS, Approximation
from nearplane.neighbors._boolean import BOOLEAN_METRICS, BooleanIndex
from nearplane.neighbors._costs import faster_index, tree_faster_than
from nearplane.neighbors._embedding import Embedding, embed
from nearplane.neighbors._index import Index, Metric
from nearplane.neighbors._metrics import SPARSE_METRICS, TREE_METRICS, EffectiveMetric
from nearplane.neighbors._pairwise import PairwiseIndex, PrecomputedIndex
from nearplane.neighbors._scan import build_scan
from nearplane.neighbors._searcher import Searcher
from nearplane.neighbors._tree import MAX_TREE_ROWS, TreeIndex

ALGORITHMS = ("auto", "ball_tree", "brute", "kd_tree")


class IndexOptions(NamedTuple):
    algorithm: str
    leaf_size: int
    # The number of neighbours that queries are expected to ask for.
    k: int
    threads: int
    # If not None, `algorithm` is for the case where an exact search is faster.
    approximation: Approximation | None = None


def build_searcher(X: Features, metric: EffectiveMetric, options: IndexOptions) -> Searcher:
    """Index a copy of `X`, which has been validated."""
    if issparse(X) and metric.name != "precomputed":
        _check_sparse_search(metric, options.algorithm)
        options = options._replace(algorithm="brute")
    embedding, fast_metric = embed(metric, X)
    if options.algorithm == "kd_tree" and not (fast_metric and fast_metric.name in TREE_METRICS):
        raise ValueError(
            f"Metric {metric.metric!r} not valid for algorithm='kd_tree'. Use algorithm='auto'."
        )
    if options.approximation and not (fast_metric and fast_metric.name in APPROXIMATE_METRICS):
        raise ValueError(
            f"Metric {metric.metric!r} not valid for algorithm={options.approximation.algorithm!r},"
            f" which takes {', '.join(APPROXIMATE_METRICS)}. Use algorithm='auto'."
        )
    if metric.name == "precomputed":
        return Searcher(PrecomputedIndex.build(X), Embedding(), "any")
    if metric.name in BOOLEAN_METRICS and not metric.params:
        index: Index = BooleanIndex.build(X, metric.name)
    elif fast_metric is None:
        index = PairwiseIndex.build(X, metric)
    else:
        rows = embedding.rows(X)
        index = _cell_index(rows, fast_metric, options) or build_index(rows, fast_metric, options)
    allows_nan = metric.name == "nan_euclidean"
    return Searcher(index, embedding, "sparse" if issparse(X) else "dense", allows_nan)


def _check_sparse_search(metric: EffectiveMetric, algorithm: str) -> None:
    if metric.name != "callable" and (metric.name not in SPARSE_METRICS or metric.params):
        raise ValueError(
            f"Metric {metric.metric!r} not valid for sparse input. Use a callable or, with no "
            f"metric_params, one of {', '.join(SPARSE_METRICS)}; or make X dense."
        )
    if algorithm.endswith("_tree"):
        warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=6)


def _cell_index(X: Features, metric: Metric, options: IndexOptions) -> Index | None:
    if options.approximation is None or issparse(X):
        return None
    k, threads = options.k, options.threads
    index = build_cell_index(X, metric, k, options.approximation, threads)
    if index is None or options.approximation.settings or not _suits_tree(X, metric):
        return index
    tree = tree_faster_than(time_to_beat(index, k), X, metric, options.leaf_size, k, threads)
    return tree or index


def _suits_tree(X: Features, metric: Metric) -> bool:
    return metric.name in TREE_METRICS and X.shape[0] <= MAX_TREE_ROWS


def build_index(X: Features, metric: Metric, options: IndexOptions) -> Index:
    """An exact index."""
    algorithm = options.algorithm
    if metric.p < 1:
        if algorithm.endswith("_tree"):
            raise ValueError(
                f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
                'To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        algorithm = "brute"
    if algorithm == "kd_tree":
        return TreeIndex.build(X, metric, options.leaf_size, options.threads)
    if algorithm != "brute" and _suits_tree(X, metric):
        return faster_index(X, metric, options.leaf_size, options.k, options.threads)
    return build_scan(X, metric, options.threads)
