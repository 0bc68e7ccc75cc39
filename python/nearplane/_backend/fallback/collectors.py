"""The k nearest neighbours of one query, as a heap in its rows of the two result arrays."""

import numpy as np

from nearplane._backend.fallback.runtime import jit, jit_inlined
from nearplane._types import Floats, Indices

NO_ROW = np.iinfo(np.int64).max


@jit
def start_nearest(distances: Floats, indices: Indices) -> None:
    """Fill the heap with places that any row precedes. The worst place is always the first."""
    distances[:] = np.inf
    indices[:] = NO_ROW


@jit_inlined
def precedes(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    return distance < other_distance or (distance == other_distance and index < other_index)


@jit_inlined
def _replace_worst(distances: Floats, indices: Indices, size: int, new: float, index: int) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and precedes(
            distances[child], indices[child], distances[child + 1], indices[child + 1]
        ):
            child += 1
        if not precedes(new, index, distances[child], indices[child]):
            break
        distances[hole], indices[hole] = distances[child], indices[child]
        hole = child
    distances[hole], indices[hole] = new, index


@jit_inlined
def offer(distances: Floats, indices: Indices, distance: float, index: int) -> bool:
    """Keep the neighbour if it precedes the worst one, and return whether it did."""
    accepted = precedes(distance, index, distances[0], indices[0])
    if accepted:
        _replace_worst(distances, indices, len(distances), distance, index)
    return accepted


@jit
def sort_nearest(distances: Floats, indices: Indices) -> None:
    """Turn the heap into (distance, index) order."""
    for size in range(len(distances) - 1, 0, -1):
        distance, index = distances[size], indices[size]
        distances[size], indices[size] = distances[0], indices[0]
        _replace_worst(distances, indices, size, distance, index)
