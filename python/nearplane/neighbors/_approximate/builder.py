"""From an algorithm's name and a target recall to a calibrated index."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nearplane._backend import get_backend
from nearplane._types import Floats, Indices
from nearplane._validation.parameters import Rule, integer
from nearplane.neighbors._approximate import calibration
from nearplane.neighbors._approximate.cells import Cells, Points
from nearplane.neighbors._approximate.index import CellIndex, Partition, as_points
from nearplane.neighbors._approximate.partitioners import (
    MAX_HYPERPLANES,
    hash_buckets,
    k_means,
    new_generator,
    truncated_tree,
)
from nearplane.neighbors._embedding import Embedding
from nearplane.neighbors._index import Metric
from nearplane.neighbors._scan import ScanIndex, plain_table, scan_over
from nearplane.neighbors._scan_codes import with_codes
from nearplane.neighbors._searcher import Block, Searcher

SETTINGS: Mapping[str, Mapping[str, Rule]] = {
    "lsh": {
        "n_bits": integer(1, MAX_HYPERPLANES),
        "n_tables": integer(1, 64),
        "n_probes": integer(1),
    },
    "prototypes": {"n_cells": integer(1), "n_probes": integer(1)},
    "truncated_tree": {"depth": integer(0, 62), "n_probes": integer(1)},
}
APPROXIMATE_ALGORITHMS = tuple(SETTINGS)
APPROXIMATE_METRICS = ("cosine", "euclidean", "hamming")

# Up to this width the exact k-d tree beats any partition.
MOST_TREE_COLUMNS = 8
# The effort is measured for up to this many neighbours, or `n_neighbors` if that is more.
CALIBRATED_NEIGHBORS = 16
# So small that a held-out row only decides the mean of a cell that holds nothing else.
HELD_OUT_WEIGHT = 1e-12


class Approximation(NamedTuple):
    algorithm: str
    target_recall: float
    settings: Mapping[str, int]
    random_state: Any


def check_settings(algorithm: str, settings: Mapping[str, Any] | None) -> dict[str, int]:
    rules, settings = SETTINGS.get(algorithm, {}), settings or {}
    for name, value in settings.items():
        if name not in rules:
            raise ValueError(
                f"algorithm_params has the key {name!r}, but algorithm={algorithm!r} takes "
                f"{', '.join(rules) or 'none'}."
            )
        rules[name].check(value, name, "algorithm_params")
    return {name: int(value) for name, value in settings.items()}


def build_cell_index(
    X: Floats, metric: Metric, k: int, wanted: Approximation, threads: int
) -> CellIndex | None:
    """Index a copy of `X`, unless an exact search would be faster and no effort is prescribed."""
    n_rows, n_cols = X.shape
    n_held_out = calibration.held_out_count(n_rows, wanted.target_recall)
    n_cells, n_tables = _cell_count(n_rows, wanted.settings), wanted.settings.get("n_tables", 1)
    costs = calibration.Costs(n_rows, n_cols, k, metric.name == "hamming")
    prescribed = wanted.settings.get("n_probes")
    could_win = (
        wanted.target_recall < 1
        and (n_cols > MOST_TREE_COLUMNS or metric.name == "hamming")
        and costs.probing_wins(n_cells, 1, n_rows / n_cells, n_tables)
    )
    if n_held_out == 0 or k >= n_rows or not (prescribed or could_win):
        return None

    rng = new_generator(wanted.random_state)
    held_out = np.sort(rng.choice(n_rows, n_held_out, replace=False))
    table = plain_table(get_backend().arrays.copy_to_rows(X, threads), metric, threads)
    assert isinstance(table.rows, np.ndarray)
    commonest = _commonest(X[rng.integers(n_rows, size=63)]) if metric.name == "hamming" else None
    space = metric if commonest is None else Metric("euclidean")
    points = Points(as_points(table.rows, commonest), space, table.scales, threads)
    weights = np.ones(n_rows)
    weights[held_out] = HELD_OUT_WEIGHT

    partitions = []
    for _ in range(n_tables):
        cells = Cells.from_labels(_labels(points, n_cells, wanted, rng, held_out))
        codes = with_codes(table._replace(order=cells.order), threads).codes
        means = scan_over(points.means(cells, weights), space, threads)
        partitions.append(Partition(*cells, codes, means))
    first = partitions[0]
    exact = ScanIndex.from_table(table.rows, table._replace(order=first.order, codes=first.codes))

    depth = min(max(k + 1, CALIBRATED_NEIGHBORS), n_rows - 1)
    needed, cell_size = _measure(exact, partitions, points, held_out, depth)
    n_cells = min(partition.means.n_rows for partition in partitions)
    n_probes = _probes_by_k(needed, wanted, n_cells)
    if not (prescribed or costs.probing_wins(n_cells, n_probes[k - 1], cell_size, n_tables)):
        return None
    recall = float((needed[:, :k] <= n_probes[k - 1]).mean())
    return CellIndex(exact, partitions, commonest, n_probes, recall)


def _cell_count(n_rows: int, settings: Mapping[str, int]) -> int:
    bits = settings.get("depth", settings.get("n_bits"))
    usual = round(2 * math.sqrt(n_rows))
    return min(settings.get("n_cells", usual) if bits is None else 2**bits, n_rows)


def _commonest(sample: Floats) -> Floats:
    counts = np.stack([(sample == row).sum(axis=0) for row in sample])
    return sample[counts.argmax(axis=0), np.arange(sample.shape[1])]


def _labels(
    points: Points, n_cells: int, wanted: Approximation, rng: np.random.Generator, held_out: Indices
) -> Indices:
    if wanted.algorithm == "lsh":
        return hash_buckets(points, n_cells, rng, wanted.settings.get("n_bits"))
    if wanted.algorithm == "prototypes":
        return k_means(points, n_cells, rng, held_out)
    return truncated_tree(points, n_cells, rng)


def _measure(
    exact: ScanIndex, partitions: list[Partition], points: Points, held_out: Indices, k: int
) -> tuple[Indices, float]:
    """The probes that each neighbour of each held-out row needs, and the size of a row's cell."""
    block = Block(slice(0, len(held_out)), exact.rows[held_out], held_out)
    _, neighbors = Searcher(exact, Embedding(), "dense").nearest_to_block(block, k, points.threads)
    needed = [
        calibration.probes_needed(partition, points.rows[held_out], neighbors, points.threads)
        for partition in partitions
    ]
    sizes = np.diff(partitions[0].offsets)
    return np.min(needed, axis=0), np.average(sizes, weights=sizes)


def _probes_by_k(needed: Indices, wanted: Approximation, n_cells: int) -> Indices:
    if prescribed := wanted.settings.get("n_probes"):
        return np.full(needed.shape[1], min(prescribed, n_cells))
    return calibration.fewest_probes(needed, wanted.target_recall, n_cells)
