"""The recall that a number of probes gives, and whether that beats an exact search."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearplane._types import Floats, Indices
from nearplane.neighbors._approximate.cells import Cells
from nearplane.neighbors._approximate.index import BLOCK_ENTRIES, Partition

# Standard errors between the measured recall and the target.
CONFIDENCE = 2.5
MIN_HELD_OUT, MAX_HELD_OUT = 400, 4000


def held_out_count(n_rows: int, target_recall: float) -> int:
    """Enough to see some misses at the target, which the standard error needs."""
    wanted = 15 / max(1 - target_recall, 1e-9)
    return int(min(max(wanted, MIN_HELD_OUT), MAX_HELD_OUT, n_rows // 4))


def probes_needed(
    partition: Partition, points: Floats, neighbors: Indices, threads: int
) -> Indices:
    """For each true neighbour of each point, the number of probes that reaches it."""
    n_cells = partition.means.n_rows
    cells = Cells(partition.order, partition.offsets).labels()[neighbors]
    needed = np.empty_like(cells)
    step = BLOCK_ENTRIES // n_cells + 1
    for begin in range(0, len(points), step):
        block = slice(begin, begin + step)
        ranking = partition.nearest_cells(points[block], n_cells, threads)
        ranks = np.empty_like(ranking)
        np.put_along_axis(ranks, ranking, np.arange(1, n_cells + 1), axis=1)
        needed[block] = np.take_along_axis(ranks, cells[block], axis=1)
    return needed


def fewest_probes(needed: Indices, target_recall: float, n_cells: int) -> Indices:
    """For each k, the fewest whose lower confidence bound reaches the target, or all the cells."""
    n_queries, most_k = needed.shape
    fewest = np.full(most_k, n_cells)
    hits = np.zeros((n_queries + 1, most_k))
    # The last query is an imagined failure, so that a sample with no misses claims no certainty.
    for n_probes in _ladder(n_cells):
        np.cumsum(needed <= n_probes, axis=1, out=hits[:-1])
        margin = CONFIDENCE * hits.std(axis=0) / math.sqrt(len(hits))
        is_enough = hits.mean(axis=0) - margin >= target_recall * np.arange(1, most_k + 1)
        fewest[is_enough] = np.minimum(fewest[is_enough], n_probes)
        if is_enough.all():
            break
    # A training row asks for one neighbour more, since it finds itself.
    fewest[1:] = np.maximum(fewest[1:], fewest[:-1])
    return fewest


def _ladder(n_cells: int) -> Iterator[int]:
    n_probes = 1
    while n_probes < n_cells:
        yield n_probes
        n_probes += n_probes // 16 + 1


class Costs(NamedTuple):
    """Rough processor cycles for a query. Fixed figures give the same choice on every machine."""

    n_rows: int
    n_cols: int
    k: int
    is_packed: bool

    def probing_wins(self, n_cells: int, n_probes: int, cell_size: float, n_tables: int) -> bool:
        comparing = (self.n_cols + 8) / 128
        scanning = comparing / 4 if self.is_packed else comparing
        measuring = self.n_cols / 2 + 200
        ranking = n_cells * comparing + (n_probes + 4) * measuring
        # Few queries share a cell, and the tiles at its ends are partly wasted.
        probing = n_probes * ((1.2 * cell_size + 64) * scanning + 400)
        settling = (self.k + 4) * measuring
        return n_tables * (ranking + probing + settling) < self.n_rows * scanning + settling
