"""From an algorithm's name and a target recall to a calibrated index."""

import numpy as np

from nearplane._backend import get_backend
from nearplane._types import Floats, Indices
from nearplane.neighbors._approximate.calibration import calibrated, held_out_count
from nearplane.neighbors._approximate.cells import Cells, Points
from nearplane.neighbors._approximate.costs import Costs
from nearplane.neighbors._approximate.index import CellIndex, Partition, as_points
from nearplane.neighbors._approximate.partitioners import (
    hash_buckets,
    k_means,
    new_generator,
    truncated_tree,
)
from nearplane.neighbors._approximate.settings import Approximation
from nearplane.neighbors._index import Metric
from nearplane.neighbors._scan import ScanIndex, plain_table, scan_over
from nearplane.neighbors._scan_codes import with_codes

# Up to this width the exact k-d tree beats any partition.
MOST_TREE_COLUMNS = 8
# So small that a held-out row only decides the mean of a cell that holds nothing else.
HELD_OUT_WEIGHT = 1e-12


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
    return calibrated(index, numbers[held_out], k, wanted, rng, threads)


def _is_worth_trying(
    n_rows: int, n_cols: int, metric: Metric, k: int, wanted: Approximation
) -> bool:
    if k >= n_rows or held_out_count(n_rows, wanted.target_recall) == 0:
        return False
    n_cells, is_packed = wanted.cell_count(n_rows), metric.name == "hamming"
    return bool(wanted.settings) or (
        wanted.target_recall < 1
        and (n_cols > MOST_TREE_COLUMNS or is_packed)
        and bool(Costs(n_rows, n_cols, is_packed, n_cells, n_rows / n_cells).probing_wins(1, k))
    )


def _commonest(sample: Floats) -> Floats:
    counts = np.stack([(sample == row).sum(axis=0) for row in sample])
    return sample[counts.argmax(axis=0), np.arange(sample.shape[1])]


def _labels(
    points: Points, wanted: Approximation, rng: np.random.Generator, held_out: Indices
) -> Indices:
    n_cells = wanted.cell_count(len(points.rows))
    if wanted.algorithm == "lsh":
        return hash_buckets(points, n_cells, rng, wanted.settings.get("n_bits"))
    if wanted.algorithm == "prototypes":
        return k_means(points, n_cells, rng, held_out)
    return truncated_tree(points, n_cells, rng)
