"""Approximate search: exact search within the cells whose means are nearest to the query."""

from dataclasses import dataclass

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.scan import Probes, RowCodes
from nearplane._state import Persistent
from nearplane._types import Doubles, Floats, Indices
from nearplane.neighbors._approximate.cells import nearest_in
from nearplane.neighbors._index import Index, Matches
from nearplane.neighbors._scan import ScanIndex

# Probes and neighbours that a block of queries may hold at once.
BLOCK_ENTRIES = 1 << 19


@dataclass(frozen=True)
class Partition(Persistent):
    """One way to cut the rows into cells. `codes` are those of the rows in `order`.

    If the index links copies of a row, only the first of them is in a cell.
    """

    order: Indices
    offsets: Indices
    codes: RowCodes | None
    means: ScanIndex

    def nearest_cells(self, points: Floats, count: int, threads: int) -> Indices:
        return nearest_in(self.means, points, count, threads)[1]


def as_points(X: Floats, commonest: Floats | None) -> Floats:
    """What is partitioned: the rows, or for Hamming data whether each value is the commonest."""
    return X if commonest is None else np.equal(X, commonest).astype(np.float32)


@dataclass(frozen=True)
class CellIndex(Index):
    # It shares its order and codes with the first partition.
    exact: ScanIndex
    partitions: list[Partition]
    # Under the Hamming metric, the commonest value of each column.
    commonest: Floats | None
    # How many cells of each partition to search for 1, 2, ... neighbours. The last entry also
    # serves all larger numbers.
    n_probes: Indices
    # On held-out rows, for the k that the index was built for.
    recall: float

    @property
    def n_rows(self) -> int:
        return self.exact.n_rows

    @property
    def n_cells(self) -> int:
        """As many probes as this find everything."""
        return min(partition.means.n_rows for partition in self.partitions)

    def training_rows(self) -> Floats:
        return self.exact.rows

    def within(self, queries: Floats, radii: Doubles, threads: int) -> Matches:
        return self.exact.within(queries, radii, threads)

    def nearest(self, queries: Floats, distances: Doubles, indices: Indices, threads: int) -> None:
        k = indices.shape[1]
        n_probes = int(self.n_probes[min(k, len(self.n_probes)) - 1])
        if n_probes >= self.n_cells:
            self.exact.nearest(queries, distances, indices, threads)
            return
        step = BLOCK_ENTRIES // (n_probes + k * len(self.partitions)) + 1
        for begin in range(0, len(queries), step):
            block = slice(begin, begin + step)
            distances[block], indices[block] = self._probe(queries[block], k, n_probes, threads)

    def _probe(self, queries: Floats, k: int, count: int, threads: int) -> tuple[Doubles, Indices]:
        points = as_points(queries, self.commonest)
        shape = (len(self.partitions), len(queries), k)
        all_distances, all_indices = np.empty(shape), np.empty(shape, np.int64)
        for i, partition in enumerate(self.partitions):
            cells = partition.nearest_cells(points, count, threads)
            probes = Probes(partition.offsets, np.arange(0, cells.size + 1, count), cells.ravel())
            table = self.exact.table._replace(order=partition.order, codes=partition.codes)
            get_backend().scan.nearest(
                table, queries, probes, all_distances[i], all_indices[i], threads
            )
        distances, indices = _merge(all_distances, all_indices)
        if len(short := np.flatnonzero(indices[:, -1] < 0)):
            distances[short], indices[short] = nearest_in(self.exact, queries[short], k, threads)
        return distances, indices


def _merge(distances: Doubles, indices: Indices) -> tuple[Doubles, Indices]:
    """The k best distinct neighbours of each query, from k in each partition."""
    n_partitions, _, k = indices.shape
    if n_partitions == 1:
        return distances[0], indices[0]
    distances, indices = np.hstack(tuple(distances)), np.hstack(tuple(indices))
    order = np.lexsort((indices, distances))
    ranked = np.take_along_axis(indices, order, axis=1)
    is_useless = (ranked < 0) | (np.diff(ranked, prepend=-1) == 0)
    kept = is_useless.argsort(axis=1, kind="stable")[:, :k]
    return (
        np.take_along_axis(distances, np.take_along_axis(order, kept, axis=1), axis=1),
        np.take_along_axis(np.where(is_useless, -1, ranked), kept, axis=1),
    )
