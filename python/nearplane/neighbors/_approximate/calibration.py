"""The recall that a number of probes gives, and the fewest probes that reach a target."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from nearplane._types import Doubles, Floats, Indices
from nearplane.neighbors._approximate.cells import nearest_in
from nearplane.neighbors._approximate.costs import Costs
from nearplane.neighbors._approximate.index import BLOCK_ENTRIES, CellIndex, Partition, as_points
from nearplane.neighbors._approximate.settings import Approximation

# Standard errors between the measured recall and the target.
CONFIDENCE = 2.5
MIN_HELD_OUT, MAX_HELD_OUT = 400, 4000
# The effort is measured for up to this many neighbours, or `n_neighbors` if that is more. A
# training row asks for one more than its caller, since it finds itself.
CALIBRATED_NEIGHBORS = 101


def held_out_count(n_rows: int, target_recall: float) -> int:
    """Enough to see some misses at the target, which the standard error needs."""
    wanted = 15 / max(1 - target_recall, 1e-9)
    return int(min(max(wanted, MIN_HELD_OUT), MAX_HELD_OUT, n_rows // 4))


def calibrated(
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
    neighbors = _without_own_copies(*nearest_in(distinct, queries, most_k + 1, threads))
    needed = _probes_needed(index, queries, neighbors, threads)
    if prescribed:
        n_probes = np.array([min(prescribed, index.n_cells)])
        return replace(index, n_probes=n_probes, recall=float(np.mean(needed <= n_probes)))

    n_probes = _fewest_probes(needed, wanted.target_recall, index.n_cells)
    if n_distinct < index.n_rows:
        # A row with many copies will be asked about often, so it must not be one of the misses.
        queries = distinct.rows[rng.integers(index.n_rows, size=len(held_out))]
        common = _probes_needed(
            index, queries, nearest_in(distinct, queries, most_k, threads)[1], threads
        )
        n_probes = np.maximum(n_probes, _fewest_probes(common, wanted.target_recall, index.n_cells))
    if not wanted.settings:
        n_probes[~Costs.of(index).probing_wins(n_probes, np.arange(1, most_k + 1))] = index.n_cells
        if n_probes[k - 1] == index.n_cells:
            return None
    recall = float(np.mean(needed[:, :k] <= n_probes[k - 1]))
    # What was not measured is searched exactly.
    return replace(index, n_probes=np.append(n_probes, index.n_cells), recall=recall)


def _without_own_copies(distances: Doubles, neighbors: Indices) -> Indices:
    """The neighbours that training rows would have as new queries, which is one fewer.

    Copies always share a cell, so counting them would promise a recall that only copies get.
    """
    last = neighbors.shape[1] - 1
    places = np.count_nonzero(distances == 0, axis=1, keepdims=True) + np.arange(last)
    return np.take_along_axis(neighbors, np.minimum(places, last), axis=1)


def _probes_needed(index: CellIndex, queries: Floats, neighbors: Indices, threads: int) -> Indices:
    """For each true neighbour of each query, the number of probes that reaches it."""
    points = as_points(queries, index.commonest)
    ranks = (_cell_ranks(part, points, neighbors, threads) for part in index.partitions)
    return reduce(np.minimum, ranks)


def _cell_ranks(partition: Partition, points: Floats, neighbors: Indices, threads: int) -> Indices:
    n_cells = partition.means.n_rows
    labels = np.zeros(max(partition.order.max(), neighbors.max()) + 1, np.int64)
    labels[partition.order] = np.repeat(np.arange(n_cells), np.diff(partition.offsets))
    needed = labels[neighbors]
    step = BLOCK_ENTRIES // n_cells + 1
    for begin in range(0, len(points), step):
        block = slice(begin, begin + step)
        ranking = partition.nearest_cells(points[block], n_cells, threads)
        ranks = np.empty_like(ranking)
        np.put_along_axis(ranks, ranking, np.arange(1, n_cells + 1), axis=1)
        needed[block] = np.take_along_axis(ranks, needed[block], axis=1)
    return needed


def _fewest_probes(needed: Indices, target_recall: float, n_cells: int) -> Indices:
    """For each k, the fewest whose lower confidence bound reaches the target, or all the cells."""
    n_queries, most_k = needed.shape
    fewest = np.full(most_k, n_cells)
    # The last query is an imagined failure, so that a sample with no misses claims no certainty.
    hits = np.zeros((n_queries + 1, most_k))
    k_met = 0
    for n_probes in _ladder(n_cells):
        np.cumsum(needed <= n_probes, axis=1, out=hits[:-1])
        means = hits.mean(axis=0)
        variances = np.einsum("ij,ij->j", hits, hits) / len(hits) - means**2
        bounds = means - CONFIDENCE * np.sqrt(variances.clip(0) / n_queries)
        is_enough = bounds >= target_recall * np.arange(1, most_k + 1)
        # More neighbours never get fewer probes: copies of a row, the query among them, may
        # take up some of the places.
        while k_met < most_k and is_enough[k_met]:
            fewest[k_met] = n_probes
            k_met += 1
        if k_met == most_k:
            break
    return fewest


def _ladder(n_cells: int) -> Iterator[int]:
    n_probes = 1
    while n_probes < n_cells:
        yield n_probes
        n_probes += n_probes // 16 + 1
