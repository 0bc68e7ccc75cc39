"""Brute-force search: a matrix product excludes most pairs, and the others are measured."""

import numpy as np

from nearplane._backend.contract.arrays import Rows
from nearplane._backend.contract.scan import Probes, Table
from nearplane._backend.fallback.collectors import NO_ROW, offer, sort_nearest, start_nearest
from nearplane._backend.fallback.distance import METRIC_CODES, MINKOWSKI, distance, limit
from nearplane._backend.fallback.runtime import jit, jit_inlined, parallel_blocks, read_only
from nearplane._backend.fallback.scan.tiles import Points, Tile, for_each_tile
from nearplane._types import Doubles, Floats, Indices

_VALUES_PER_CALL = 1 << 24
_SORTED_AT_ONCE = 1 << 18
# In place of the bound of a row that has been measured.
_MEASURED = np.inf


def nearest(
    table: Table,
    queries: Rows,
    probes: Probes | None,
    distances: Doubles,
    indices: Indices,
    threads: int,
) -> None:
    _fill_heaps(table, queries, probes, distances, indices, threads)
    links = read_only(np.empty(0, np.int64) if table.next_copy is None else table.next_copy)
    step = _SORTED_AT_ONCE // indices.shape[1] + 1
    parallel_blocks(
        len(indices), step, lambda a, b: _finish(distances[a:b], indices[a:b], links), 1
    )
    indices[indices == NO_ROW] = -1


def count_work(table: Table, queries: Floats, k: int) -> tuple[int, int, int, int, int]:
    shape = (len(queries), k)
    measured = _fill_heaps(table, queries, None, np.empty(shape), np.empty(shape, np.int64), 1)
    pairs = len(queries) * len(table.rows if table.order is None else table.order)
    is_single = queries.dtype == np.float32
    return 0, pairs * is_single, pairs * (not is_single), measured, measured


def within(
    table: Table, queries: Rows, radii: Doubles, threads: int
) -> tuple[Indices, Indices, Doubles]:
    parts = []

    def collect(tile: Tile) -> None:
        distances, limits = np.full(tile.products.shape, -1.0), radii[tile.queries.numbers]
        done = 0
        while done < len(limits):
            done = _measure_within(*_metric_of(table), tile, done, limits, distances)
        q, r = np.nonzero(distances >= 0)
        parts.append((tile.queries.numbers[q], tile.rows.numbers[r], distances[q, r]))

    for_each_tile(table._replace(order=None), queries, None, collect, threads)
    owners, indices, distances = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(owners, kind="stable")
    return owners[order].searchsorted(np.arange(len(radii) + 1)), indices[order], distances[order]


def _metric_of(table: Table) -> tuple[int, float]:
    return METRIC_CODES[table.metric], float(table.p)


def _fill_heaps(
    table: Table,
    queries: Rows,
    probes: Probes | None,
    distances: Doubles,
    indices: Indices,
    threads: int,
) -> int:
    """Return the number of pairs that were measured."""
    distances[:], indices[:] = np.inf, NO_ROW
    counts = []

    def offer_tile(tile: Tile) -> None:
        done = 0
        while done < len(tile.products):
            done, measured = _offer(*_metric_of(table), tile, done, distances, indices)
            counts.append(measured)

    for_each_tile(table, queries, probes, offer_tile, threads)
    return sum(counts)


@jit
def _pairs_per_call(metric: int, rows: Points) -> int:
    width = len(rows.values) // len(rows.numbers) + 32
    return _VALUES_PER_CALL // (width * (32 if metric == MINKOWSKI else 1)) + 1


@jit_inlined
def _pair_distance(metric: int, p: float, rows: Points, r: int, queries: Points, q: int) -> float:
    i, row_end = rows.offsets[r], rows.offsets[r + 1]
    j, query_end = queries.offsets[q], queries.offsets[q + 1]
    scale = rows.scales[r]
    if len(rows.columns) == len(queries.columns) == 0:
        return distance(metric, p, rows.values[i:row_end], scale, queries.values[j:query_end])
    # Line up the columns that either uses. The zeros left over change no sum.
    merged = np.zeros((2, row_end - i + query_end - j))
    for place in range(merged.shape[1]):
        row_column = rows.columns[i] if i < row_end else rows.n_cols
        query_column = queries.columns[j] if j < query_end else rows.n_cols
        if i < row_end and row_column <= query_column:
            merged[0, place] = rows.values[i]
            i += 1
        if j < query_end and query_column <= row_column:
            merged[1, place] = queries.values[j]
            j += 1
    return distance(metric, p, merged[0], scale, merged[1])


@jit_inlined
def _fill_bounds(tile: Tile, q: int, bounds: Doubles) -> None:
    sizes, size, products = tile.rows.sizes, tile.queries.sizes[q], tile.products[q]
    for r in range(len(bounds)):
        bound = sizes[r] + size - 2.0 * products[r]
        # A bound that overflowed excludes nothing.
        bounds[r] = bound if bound < np.inf else -np.inf


@jit
def _offer(
    metric: int, p: float, tile: Tile, q: int, distances: Doubles, indices: Indices
) -> tuple[int, int]:
    """Serve some queries from `q` on. Return the next one, and the pairs measured."""
    rows, queries, _ = tile
    bounds, measured = np.empty(len(rows.numbers)), 0
    k = min(indices.shape[1], len(bounds))
    lowest, likeliest = np.empty(k), np.empty(k, np.int64)
    while q < len(queries.numbers) and measured < _pairs_per_call(metric, rows):
        heap, heap_indices = distances[queries.numbers[q]], indices[queries.numbers[q]]
        _fill_bounds(tile, q, bounds)
        if heap[0] == np.inf:
            # Measuring the k lowest bounds first spares nearly all the others.
            start_nearest(lowest, likeliest)
            cutoff = np.inf
            for r in range(len(bounds)):
                if bounds[r] < cutoff:
                    offer(lowest, likeliest, bounds[r], r)
                    cutoff = lowest[0]
            for place in range(k):
                r = likeliest[place]
                length = _pair_distance(metric, p, rows, r, queries, q)
                offer(heap, heap_indices, length, rows.numbers[r])
                bounds[r] = _MEASURED
            measured += k
        most = limit(metric, p, rows.n_cols, heap[0])
        for r in range(len(bounds)):
            if bounds[r] <= most and bounds[r] != _MEASURED:
                length = _pair_distance(metric, p, rows, r, queries, q)
                if length <= heap[0] and offer(heap, heap_indices, length, rows.numbers[r]):
                    most = limit(metric, p, rows.n_cols, heap[0])
                measured += 1
        q += 1
    return q, measured


@jit
def _measure_within(
    metric: int, p: float, tile: Tile, q: int, radii: Doubles, distances: Doubles
) -> int:
    """Write the distances within their radius for some queries from `q` on; return the next."""
    rows, queries, _ = tile
    bounds, measured = np.empty(len(rows.numbers)), 0
    while q < len(radii) and measured < _pairs_per_call(metric, rows):
        _fill_bounds(tile, q, bounds)
        most = limit(metric, p, rows.n_cols, radii[q])
        for r in range(len(bounds)):
            if bounds[r] <= most:
                length = _pair_distance(metric, p, rows, r, queries, q)
                if length <= radii[q]:
                    distances[q, r] = length
                measured += 1
        q += 1
    return q


@jit
def _finish(distances: Doubles, indices: Indices, next_copy: Indices) -> None:
    """Add the copies of the rows found, and sort."""
    for i in range(len(distances)):
        heap, heap_indices = distances[i], indices[i]
        sort_nearest(heap, heap_indices)
        if len(next_copy) == 0:
            continue
        lengths, rows = heap.copy(), heap_indices.copy()
        start_nearest(heap, heap_indices)
        for place in range(len(rows)):
            row = rows[place]
            while 0 <= row < len(next_copy) and offer(heap, heap_indices, lengths[place], row):
                row = next_copy[row]
        sort_nearest(heap, heap_indices)
