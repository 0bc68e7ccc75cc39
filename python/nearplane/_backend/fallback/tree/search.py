"""Depth-first search of a k-d tree, nearest child first."""

from typing import NamedTuple

import numpy as np

from nearplane._backend.contract.tree import DAMAGED_TREE, FANOUT, INNER, Tree
from nearplane._backend.fallback.collectors import NO_ROW, offer, sort_nearest, start_nearest
from nearplane._backend.fallback.distance import (
    COSINE,
    METRIC_CODES,
    add,
    finish,
    inverse_norm,
    limit,
)
from nearplane._backend.fallback.runtime import jit, jit_inlined, parallel_for, read_only
from nearplane._types import Codes, Doubles, Floats, Indices

_VALUES_PER_CALL = 1 << 21
_SORTED_AT_ONCE = 1 << 14
# A level leaves at most FANOUT - 1 children waiting, and no tree of ours has 129 levels.
_STACK_SIZE = 130 * FANOUT


class _Arrays(NamedTuple):
    """A Tree in the form that compiled code takes."""

    columns: Floats
    rows: Codes
    children: Codes
    boxes: Doubles
    scales: Doubles
    leaf_size: int
    metric: int
    p: float


def nearest(tree: Tree, queries: Floats, distances: Doubles, indices: Indices, threads: int) -> int:
    offsets = np.arange(len(queries) + 1) * indices.shape[1]
    radii = np.full(len(queries), np.inf)
    results = distances.ravel(), indices.ravel()
    _, measured = _search(tree, queries, radii, offsets, *results, threads)
    if (indices[:, -1] == NO_ROW).any():
        raise ValueError(DAMAGED_TREE)
    return measured


def count_within(tree: Tree, queries: Floats, radii: Doubles, threads: int) -> Indices:
    no_room = np.zeros(len(queries) + 1, np.int64)
    return _search(tree, queries, radii, no_room, np.empty(0), np.empty(0, np.int64), threads)[0]


def within(
    tree: Tree, queries: Floats, radii: Doubles, threads: int
) -> tuple[Indices, Indices, Doubles]:
    offsets = np.concatenate([[0], count_within(tree, queries, radii, threads).cumsum()])
    indices, distances = np.empty(offsets[-1], np.int64), np.empty(offsets[-1])
    _search(tree, queries, radii, offsets, distances, indices, threads)
    _sort_each(offsets, indices, distances, by_distance=False)
    return offsets, indices, distances


def sort_by_distance(offsets: Indices, indices: Indices, distances: Doubles, threads: int) -> None:
    _sort_each(offsets, indices, distances, by_distance=True)


def _sort_each(offsets: Indices, indices: Indices, distances: Doubles, by_distance: bool) -> None:
    first = 0
    while first < len(offsets) - 1:
        last = int(offsets.searchsorted(offsets[first] + _SORTED_AT_ONCE))
        last = min(last, len(offsets) - 1)
        part = slice(offsets[first], offsets[last])
        owners = np.repeat(np.arange(last - first), np.diff(offsets[first : last + 1]))
        order = np.lexsort([indices[part], *([distances[part]] if by_distance else []), owners])
        indices[part], distances[part] = indices[part][order], distances[part][order]
        first = last


def _checked(tree: Tree, queries: Floats) -> _Arrays:
    n_features, n_nodes = queries.shape[1], len(tree.children)
    width = tree.columns.shape[-1]
    expected = [
        (tree.columns, (n_features, width), "fd"),
        (tree.rows, (min(len(tree.rows), width),), "i"),
        (tree.children, (max(n_nodes, 1), 2 * FANOUT), "i"),
        (tree.boxes, (n_nodes, n_features * 2 * FANOUT), "d"),
        (tree.scales, (width if tree.metric == "cosine" else 0,), "d"),
    ]
    if tree.metric not in METRIC_CODES or not all(
        isinstance(array, np.ndarray) and array.shape == shape and array.dtype.char in kinds
        for array, shape, kinds in expected
    ):
        raise ValueError(DAMAGED_TREE)
    columns, rows, children, boxes, scales = (read_only(array) for array, _, _ in expected)
    metric = METRIC_CODES[tree.metric]
    return _Arrays(columns, rows, children, boxes, scales, tree.leaf_size, metric, float(tree.p))


def _search(
    tree: Tree,
    queries: Floats,
    radii: Doubles,
    offsets: Indices,
    distances: Doubles,
    indices: Indices,
    threads: int,
) -> tuple[Indices, int]:
    """Keep as many rows within each radius as `offsets` leaves room for.

    Returns how many each query met within its radius, and the points and boxes measured.
    """
    arrays, radii = _checked(tree, queries), read_only(radii)
    queries = np.array(queries, dtype=np.float64)
    counts = np.zeros(len(queries), np.int64)
    n_parts = min(threads, len(queries) // 64 + 1)
    edges = np.arange(n_parts + 1) * len(queries) // n_parts
    done, measured = edges[:-1].copy(), np.zeros(n_parts, np.int64)

    def advance(part: int) -> None:
        done[part], work = _search_some(
            arrays, queries, done[part], edges[part + 1], radii, offsets, distances, indices, counts
        )
        measured[part] += work

    # The cost of a query is not known in advance, so each round does a fixed amount of work.
    while (done < edges[1:]).any():
        parallel_for(n_parts, advance, threads)
    return counts, int(measured.sum())


@jit
def _search_some(
    tree: _Arrays,
    queries: Doubles,
    begin: int,
    end: int,
    radii: Doubles,
    offsets: Indices,
    distances: Doubles,
    indices: Indices,
    counts: Indices,
) -> tuple[int, int]:
    stack, floors = np.empty((_STACK_SIZE, 2), np.int64), np.empty(_STACK_SIZE)
    measured = 0
    while begin < end and measured * queries.shape[1] < _VALUES_PER_CALL:
        query = queries[begin]
        scale = inverse_norm(query) if tree.metric == COSINE else 1.0
        for j in range(len(query)):
            query[j] *= scale
        kept = distances[offsets[begin] : offsets[begin + 1]]
        kept_rows = indices[offsets[begin] : offsets[begin + 1]]
        start_nearest(kept, kept_rows)
        counts[begin], work = _walk(tree, query, radii[begin], kept, kept_rows, stack, floors)
        sort_nearest(kept, kept_rows)
        measured += work
        begin += 1
    return begin, measured


@jit
def _walk(
    tree: _Arrays,
    query: Doubles,
    radius: float,
    kept: Doubles,
    kept_rows: Indices,
    stack: Indices,
    floors: Doubles,
) -> tuple[int, int]:
    """`stack` holds the children still to visit, and `floors` the least sum that each can give."""
    columns, metric, p = tree.columns, tree.metric, tree.p
    stack[0, 0], stack[0, 1], floors[0] = 0, INNER, 0
    top, found, measured = 1, 0, 0
    largest_sum = limit(metric, p, len(query), radius)
    while top > 0:
        top -= 1
        first, count = stack[top, 0], stack[top, 1]
        if floors[top] > largest_sum:
            continue
        if count == INNER:
            too_long = measured > len(tree.rows) + FANOUT * len(tree.children)
            if not 0 <= first < len(tree.children) or top + FANOUT > len(floors) or too_long:
                raise ValueError(DAMAGED_TREE)
            top = _push_children(tree, first, query, largest_sum, stack, floors, top)
            measured += FANOUT
            continue
        if first < 0 or first + count > len(tree.rows):
            raise ValueError(DAMAGED_TREE)
        if count > tree.leaf_size and len(kept):
            count = min(count, len(kept))
        for i in range(first, first + count):
            scale = tree.scales[i] if metric == COSINE else 1.0
            total = 0.0
            for j in range(len(query)):
                total = add(metric, p, total, columns[j, i] * scale - query[j])
            if total > largest_sum:
                continue
            if not 0 <= tree.rows[i] < len(tree.rows):
                raise ValueError(DAMAGED_TREE)
            length = finish(metric, p, total, columns[:, i], scale, query)
            found += int(length <= radius)
            if len(kept) and offer(kept, kept_rows, length, int(tree.rows[i])):
                largest_sum = limit(metric, p, len(query), min(radius, kept[0]))
        measured += max(count, 0)
    return found, measured


@jit_inlined
def _push_children(
    tree: _Arrays,
    node: int,
    query: Doubles,
    largest_sum: float,
    stack: Indices,
    floors: Doubles,
    top: int,
) -> int:
    """Push the children that could hold a neighbour, with the nearest on top."""
    bottom = top
    for child in range(FANOUT):
        floor = 0.0
        for j in range(len(query)):
            lower = tree.boxes[node, 2 * FANOUT * j + child]
            upper = tree.boxes[node, 2 * FANOUT * j + FANOUT + child]
            floor = add(tree.metric, tree.p, floor, min(max(query[j], lower), upper) - query[j])
        if floor > largest_sum:
            continue
        place = top
        while place > bottom and floors[place - 1] < floor:
            stack[place, 0], stack[place, 1] = stack[place - 1, 0], stack[place - 1, 1]
            floors[place] = floors[place - 1]
            place -= 1
        stack[place, 0] = tree.children[node, 2 * child]
        stack[place, 1] = tree.children[node, 2 * child + 1]
        floors[place] = floor
        top += 1
    return top
