"""Search through the distance matrix, a few of its rows at a time."""

from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from nearplane._backend import get_backend
from nearplane._types import Array, Doubles, Features, Indices
from nearplane.neighbors._index import Index, Matches

# Distances held at once by each thread, unless a single query has more.
_TILE_DISTANCES = 1 << 18


class MatrixIndex(Index):
    @abstractmethod
    def _distances(self, queries: Features, threads: int) -> Array: ...

    def _tiles(self, queries: Features, threads: int) -> list[slice]:
        step = max(_TILE_DISTANCES * threads // self.n_rows, 1)
        return [slice(begin, begin + step) for begin in range(0, queries.shape[0], step)]

    def nearest(
        self, queries: Features, distances: Doubles, indices: Indices, threads: int
    ) -> None:
        for tile in self._tiles(queries, threads):
            matrix = self._distances(queries[tile], threads)
            get_backend().scan.select_nearest(matrix, distances[tile], indices[tile], threads)

    def within(self, queries: Features, radii: Doubles, threads: int) -> Matches:
        return Matches.concatenate(
            [
                _at_most(self._distances(queries[tile], threads), radii[tile])
                for tile in self._tiles(queries, threads)
            ]
        )


def _at_most(matrix: Array, limits: Array) -> Matches:
    found = np.flatnonzero(matrix <= limits[:, None])
    offsets = found.searchsorted(np.arange(len(matrix) + 1) * matrix.shape[1])
    return Matches(offsets, found % matrix.shape[1], matrix.ravel()[found].astype(np.float64))


def fill_by_tiles(
    between: Callable[[slice, slice], Array],
    shape: tuple[int, int],
    tile: tuple[int, int],
    threads: int,
) -> Doubles:
    """A matrix of distances, from a function of some of the queries and some of the rows."""
    cuts = (
        [slice(begin, begin + step) for begin in range(0, size, step)]
        for size, step in zip(shape, tile, strict=True)
    )
    tiles = list(product(*cuts))
    if len(tiles) == 1:
        return np.ascontiguousarray(between(*tiles[0]), dtype=np.float64)
    matrix = np.empty(shape)

    def fill(place: tuple[slice, ...]) -> None:
        matrix[place] = between(*place)

    if threads == 1:
        for place in tiles:
            fill(place)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, tiles))
    return matrix
