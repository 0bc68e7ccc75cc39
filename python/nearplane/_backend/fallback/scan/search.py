"""Brute-force search: a matrix product excludes most pairs, and the others are measured."""

import numpy as np

from nearplane._backend.contract.arrays import Rows
from nearplane._backend.contract.scan import Probes, Table
from nearplane._backend.fallback.collectors import NO_ROW, offer, sort_nearest, start_nearest
from nearplane._backend.fallback.distance import COSINE, METRIC_CODES, MINKOWSKI, distance, limit
from nearplane._backend.fallback.runtime import jit, jit_inlined, parallel_blocks, read_only
from nearplane._backend.fallback.scan.tiles import Points, Tile, for_each_tile
from nearplane._types import Codes, Doubles, Floats, Indices

_VALUES_PER_CALL = 1 << 24
_SORTED_AT_ONCE = 1 << 18
# In place of the bound of a row that has been measured.
_MEASURED = np.nan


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
        distances, limits = np.full(tile.products.shape, np.nan), radii[tile.queries.numbers]
        done = 0
        while done < len(limits):
            done = _measure_within(*_metric_of(table), tile, done, limits, distances)
        q, r = np.nonzero(distances <= limits[:, None])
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


@jit
def _measure(metric: int, p: float, tile: Tile, q: int, chosen: Indices) -> Doubles:
    """The distances from one query to some rows."""
    values, columns, offsets, _, scales, _, _, is_dense = tile.rows
    stored = slice(tile.queries.offsets[q], tile.queries.offsets[q + 1])
    query, query_columns = tile.queries.values[stored], tile.queries.columns[stored]
    lengths, products = np.ones(len(chosen)), tile.products[q]
    if is_dense:
        rows = values.reshape(-1, len(query))
        for i in range(len(chosen)):
            lengths[i] = distance(metric, p, rows[chosen[i]], scales[chosen[i]], query)
        return lengths
    for i, r in enumerate(chosen):
        if metric == COSINE and products[r] == 0:  # Most documents share no word.
            continue
        stored = slice(offsets[r], offsets[r + 1])
        lined_up = _line_up(values[stored], columns[stored], query, query_columns)
        lengths[i] = distance(metric, p, lined_up[0], scales[r], lined_up[1])
    return lengths


@jit_inlined
def _line_up(row: Floats, row_columns: Codes, query: Floats, query_columns: Codes) -> Doubles:
    """Both rows' values in the columns that either uses. The zeros left over change no sum."""
    lined_up = np.zeros((2, len(row) + len(query)))
    i = j = 0
    for place in range(lined_up.shape[1]):
        in_row = i < len(row) and (j == len(query) or row_columns[i] <= query_columns[j])
        in_query = j < len(query) and (i == len(row) or query_columns[j] <= row_columns[i])
        if in_row:
            lined_up[0, place] = row[i]
            i += 1
        if in_query:
            lined_up[1, place] = query[j]
            j += 1
    return lined_up


@jit
def _fill_bounds(tile: Tile, q: int, bounds: Doubles) -> None:
    sizes, size, products = tile.rows.sizes, tile.queries.sizes[q], tile.products[q]
    for r in range(len(bounds)):
        bound = sizes[r] + size - 2.0 * products[r]
        # A bound that overflowed excludes nothing.
        bounds[r] = bound if bound < np.inf else -np.inf


@jit
def _lowest(bounds: Doubles, k: int) -> Indices:
    lowest, places = np.empty(k), np.empty(k, np.int64)
    start_nearest(lowest, places)
    cutoff = np.inf
    for r in range(len(bounds)):
        if bounds[r] < cutoff:
            offer(lowest, places, bounds[r], r)
            cutoff = lowest[0]
    return places


@jit
def _at_most(bounds: Doubles, most: float) -> Indices:
    places, count = np.empty(len(bounds), np.int64), 0
    for r in range(len(bounds)):
        if bounds[r] <= most:
            places[count] = r
            count += 1
    return places[:count]


@jit
def _offer(
    metric: int, p: float, tile: Tile, q: int, distances: Doubles, indices: Indices
) -> tuple[int, int]:
    """Serve some queries from `q` on. Return the next one, and the pairs measured."""
    numbers, query_numbers, n_cols = tile.rows.numbers, tile.queries.numbers, tile.rows.n_cols
    bounds, measured, enough = np.empty(len(numbers)), 0, _pairs_per_call(metric, tile.rows)
    while q < len(query_numbers) and measured < enough:
        heap, heap_indices = distances[query_numbers[q]], indices[query_numbers[q]]
        _fill_bounds(tile, q, bounds)
        # With no limit yet, measuring the k lowest bounds first spares nearly all the others.
        for turn in range(0 if heap[0] == np.inf else 1, 2):
            if turn == 0:
                chosen = _lowest(bounds, min(len(heap), len(bounds)))
            else:
                chosen = _at_most(bounds, limit(metric, p, n_cols, heap[0]))
            lengths = _measure(metric, p, tile, q, chosen)
            for i in range(len(chosen)):
                bounds[chosen[i]] = _MEASURED
                if lengths[i] <= heap[0]:
                    offer(heap, heap_indices, lengths[i], numbers[chosen[i]])
            measured += len(chosen)
        q += 1
    return q, measured


@jit
def _measure_within(
    metric: int, p: float, tile: Tile, q: int, radii: Doubles, distances: Doubles
) -> int:
    """Write the distances that may be within reach, for some queries from `q` on.

    Return the next query.
    """
    bounds, measured = np.empty(len(tile.rows.numbers)), 0
    while q < len(radii) and measured < _pairs_per_call(metric, tile.rows):
        _fill_bounds(tile, q, bounds)
        chosen = _at_most(bounds, limit(metric, p, tile.rows.n_cols, radii[q]))
        for i, length in enumerate(_measure(metric, p, tile, q, chosen)):
            distances[q, chosen[i]] = length
        measured += len(chosen)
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
