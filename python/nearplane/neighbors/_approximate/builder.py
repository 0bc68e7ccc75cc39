"""From an algorithm's name and a target recall to a calibrated index."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearplane._backend import get_backend
from nearplane._types import Floats, Indices
from nearplane._validation.parameters import Rule, integer
from nearplane.neighbors._approximate.calibration import (
    fewest_probes,
    held_out_count,
    probes_needed,
    without_own_copies,
)
from nearplane.neighbors._approximate.cells import Cells, Points, nearest_in
from nearplane.neighbors._approximate.costs import Costs
from nearplane.neighbors._approximate.index import CellIndex, Partition, as_points
from nearplane.neighbors._approximate.partitioners import (
    MAX_HYPERPLANES,
    hash_buckets,
    k_means,
    new_generator,
    truncated_tree,
)
from nearplane.neighbors._index import Metric
from nearplane.neighbors._scan import ScanIndex, plain_table, scan_over
from nearplane.neighbors._scan_codes import with_codes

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
# The effort is measured for up to this many neighbours, or `n_neighbors` if that is more. A
# training row asks for one more than its caller, since it finds itself.
CALIBRATED_NEIGHBORS = 101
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
    """Index a copy of `X`, unless an exact search would be faster and no setting is given."""
    if not _is_worth_trying(len(X), X.shape[1], metric, k, wanted):
        return None
    backend = get_backend()
    rows = backend.arrays.copy_to_rows(X, threads)
    # Cells list the distinct rows only, and each of those leads to its copies.
    distinct, next_copy = backend.scan.find_copies(rows, threads) or (None, None)
    if distinct is not None and not _is_worth_trying(len(distinct), X.shape[1], metric, k, wanted):
        return None
    table = plain_table(rows, metric, threads)._replace(next_copy=next_copy)

    rng = new_generator(wanted.random_state)
    numbers = np.arange(len(rows)) if distinct is None else distinct
    held_out = np.sort(
        rng.choice(len(numbers), held_out_count(len(numbers), wanted.target_recall), replace=False)
    )
    commonest = _commonest(rows[rng.choice(numbers, 63)]) if metric.name == "hamming" else None
    space = metric if commonest is None else Metric("euclidean")
    points = Points(as_points(rows, commonest), space, table.scales, threads)
    points = points if distinct is None else points.take(distinct)
    weights = np.ones(len(numbers))
    weights[held_out] = HELD_OUT_WEIGHT

    partitions = []
    for _ in range(wanted.settings.get("n_tables", 1)):
        cells = Cells.from_labels(_labels(points, wanted, rng, held_out))
        order = numbers[cells.order]
        codes = with_codes(table._replace(order=order), threads).codes
        means = scan_over(points.means(cells, weights), space, threads)
        partitions.append(Partition(order, cells.offsets, codes, means))
    first = partitions[0]
    exact = ScanIndex.from_table(rows, table._replace(order=first.order, codes=first.codes))
    index = CellIndex(exact, partitions, commonest, np.ones(1, np.int64), 0.0)
    return _calibrated(index, numbers[held_out], k, wanted, rng, threads)


def _is_worth_trying(
    n_rows: int, n_cols: int, metric: Metric, k: int, wanted: Approximation
) -> bool:
    if k >= n_rows or held_out_count(n_rows, wanted.target_recall) == 0:
        return False
    n_cells, is_packed = _cell_count(n_rows, wanted.settings), metric.name == "hamming"
    return bool(wanted.settings) or (
        wanted.target_recall < 1
        and (n_cols > MOST_TREE_COLUMNS or is_packed)
        and bool(Costs(n_rows, n_cols, is_packed, n_cells, n_rows / n_cells).probing_wins(1, k))
    )


def _cell_count(n_rows: int, settings: Mapping[str, int]) -> int:
    bits = settings.get("depth", settings.get("n_bits"))
    usual = round(2 * math.sqrt(n_rows))
    return min(settings.get("n_cells", usual) if bits is None else 2**bits, n_rows)


def _commonest(sample: Floats) -> Floats:
    counts = np.stack([(sample == row).sum(axis=0) for row in sample])
    return sample[counts.argmax(axis=0), np.arange(sample.shape[1])]


def _labels(
    points: Points, wanted: Approximation, rng: np.random.Generator, held_out: Indices
) -> Indices:
    n_cells = _cell_count(len(points.rows), wanted.settings)
    if wanted.algorithm == "lsh":
        return hash_buckets(points, n_cells, rng, wanted.settings.get("n_bits"))
    if wanted.algorithm == "prototypes":
        return k_means(points, n_cells, rng, held_out)
    return truncated_tree(points, n_cells, rng)


def _calibrated(
    index: CellIndex,
    held_out: Indices,
    k: int,
    wanted: Approximation,
    rng: np.random.Generator,
    threads: int,
) -> CellIndex | None:
    """The index with its probes and its recall filled in, if it is still wanted."""
    prescribed = wanted.settings.get("n_probes")
    distinct = replace(index.exact, next_copy=None)
    n_distinct = len(index.partitions[0].order)
    most_k = k if prescribed else min(max(k + 1, CALIBRATED_NEIGHBORS), n_distinct - 1)

    queries = distinct.rows[held_out]
    neighbors = without_own_copies(*nearest_in(distinct, queries, most_k + 1, threads))
    needed = probes_needed(index, queries, neighbors, threads)
    if prescribed:
        n_probes = np.array([min(prescribed, index.n_cells)])
        return replace(index, n_probes=n_probes, recall=float(np.mean(needed <= n_probes)))

    n_probes = fewest_probes(needed, wanted.target_recall, index.n_cells)
    if n_distinct < index.n_rows:
        # A row with many copies will be asked about often, so it must not be one of the misses.
        queries = distinct.rows[rng.integers(index.n_rows, size=len(held_out))]
        common = probes_needed(
            index, queries, nearest_in(distinct, queries, most_k, threads)[1], threads
        )
        n_probes = np.maximum(n_probes, fewest_probes(common, wanted.target_recall, index.n_cells))
    if not wanted.settings:
        n_probes[~_costs(index).probing_wins(n_probes, np.arange(1, most_k + 1))] = index.n_cells
        if n_probes[k - 1] == index.n_cells:
            return None
    recall = float(np.mean(needed[:, :k] <= n_probes[k - 1]))
    # What was not measured is searched exactly.
    return replace(index, n_probes=np.append(n_probes, index.n_cells), recall=recall)


def _costs(index: CellIndex) -> Costs:
    sizes = np.diff(index.partitions[0].offsets)
    n_cols, is_packed = index.exact.rows.shape[1], index.commonest is not None
    return Costs(sizes.sum(), n_cols, is_packed, len(sizes), np.average(sizes, weights=sizes))
