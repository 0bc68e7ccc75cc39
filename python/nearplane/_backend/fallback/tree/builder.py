"""Building a k-d tree a level at a time, cutting each cell's widest feature at its mean."""

from collections.abc import Callable

import numpy as np

from nearplane._backend.contract.tree import FANOUT, INNER
from nearplane._backend.fallback.runtime import jit, parallel_blocks
from nearplane._types import Codes, Doubles, Floats, Indices

# On one-hot data every cut peels off a few points. Past this level cells are halved as they lie,
# which is still correct because searches go by the boxes.
_DEEPEST_CUT_LEVEL = 32
_VALUES_PER_CALL = 1 << 20


def build(
    X: Floats, leaf_size: int, columns: Floats, rows: Codes, threads: int
) -> tuple[Codes, Doubles]:
    columns[:, : len(X)], columns[:, len(X) :] = X.T, 0
    rows[:] = np.arange(len(X))
    children: list[Indices] = []
    boxes: list[Doubles] = []
    cells, n_nodes = np.array([[0, len(X)]]), 1
    while len(cells):
        for _ in range(3):
            cells = _halves(columns, rows, cells, leaf_size, len(boxes), threads)
        sides = _boxes(columns, cells, threads)
        first, count = cells[:, 0], cells[:, 1] - cells[:, 0]
        is_inner = (count > leaf_size) & (sides[:, :, 0] < sides[:, :, 1]).any(axis=1)
        for begin, end in cells[(count > leaf_size) & ~is_inner]:
            rows[begin:end].sort()
        pairs = np.stack([first, count], axis=1)
        pairs[is_inner, 0], pairs[is_inner, 1] = n_nodes + np.arange(is_inner.sum()), INNER
        children.append(pairs.reshape(-1, 2 * FANOUT))
        boxes.append(sides.reshape(-1, FANOUT, 2 * len(columns)).transpose(0, 2, 1))
        cells = cells[is_inner]
        n_nodes += len(cells)
    return np.concatenate(children).astype(np.int32), np.concatenate(boxes).reshape(n_nodes, -1)


def _for_cells(
    columns: Floats, cells: Indices, task: Callable[[int, int], object], threads: int
) -> None:
    largest = len(columns) * int((cells[:, 1] - cells[:, 0]).max())
    parallel_blocks(len(cells), _VALUES_PER_CALL // largest + 1, task, threads)


def _halves(
    columns: Floats, rows: Codes, cells: Indices, leaf_size: int, level: int, threads: int
) -> Indices:
    """Split each (begin, end) in two. A cell that is to be a leaf gets an empty second half."""
    middles = np.empty(len(cells), np.int64)
    as_they_lie = level >= _DEEPEST_CUT_LEVEL

    def task(a: int, b: int) -> None:
        _split_cells(columns, rows, cells[a:b], leaf_size, as_they_lie, middles[a:b])

    _for_cells(columns, cells, task, threads)
    return np.stack([cells[:, 0], middles, middles, cells[:, 1]], axis=1).reshape(-1, 2)


def _boxes(columns: Floats, cells: Indices, threads: int) -> Doubles:
    sides = np.empty((len(cells), len(columns), 2))
    _for_cells(columns, cells, lambda a, b: _bound_cells(columns, cells[a:b], sides[a:b]), threads)
    return sides


@jit
def _extent(columns: Floats, feature: int, begin: int, end: int) -> tuple[float, float]:
    lower, upper = np.inf, -np.inf
    for i in range(begin, end):
        lower, upper = min(lower, columns[feature, i]), max(upper, columns[feature, i])
    return lower, upper


@jit
def _bound_cells(columns: Floats, cells: Indices, sides: Doubles) -> None:
    for c in range(len(cells)):
        for j in range(len(columns)):
            sides[c, j, 0], sides[c, j, 1] = _extent(columns, j, cells[c, 0], cells[c, 1])


@jit
def _split_cells(
    columns: Floats,
    rows: Codes,
    cells: Indices,
    leaf_size: int,
    as_they_lie: bool,
    middles: Indices,
) -> None:
    for c in range(len(cells)):
        begin, end = cells[c, 0], cells[c, 1]
        widest, low, high = -1, 0.0, 0.0
        for j in range(len(columns) if end - begin > leaf_size else 0):
            lower, upper = _extent(columns, j, begin, end)
            if upper - lower > high - low:
                widest, low, high = j, lower, upper
        if widest < 0:
            middles[c] = end
        elif as_they_lie:
            middles[c] = (begin + end) // 2
        else:
            mean = 0.0
            for i in range(begin, end):
                mean += columns[widest, i]
            mean /= end - begin
            # Rounding or overflow must not leave one side empty.
            threshold = mean if low < mean <= high else high
            middles[c] = _partition(columns, rows, begin, end, widest, threshold)


@jit
def _partition(
    columns: Floats, rows: Codes, begin: int, end: int, feature: int, threshold: float
) -> int:
    middle = begin
    for i in range(begin, end):
        # Swapping always, and advancing sometimes, leaves no branch to mispredict.
        is_below = columns[feature, i] < threshold
        for j in range(len(columns)):
            columns[j, i], columns[j, middle] = columns[j, middle], columns[j, i]
        rows[i], rows[middle] = rows[middle], rows[i]
        middle += int(is_below)
    return middle
