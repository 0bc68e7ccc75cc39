"""Brute-force search: a matrix product excludes most pairs, and the others are measured."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearplane._backend.contract.arrays import Csr, Rows
from nearplane._backend.contract.scan import Coding, Probes, Table
from nearplane._backend.fallback.collectors import NO_ROW, offer, sort_nearest, start_nearest
from nearplane._backend.fallback.distance import METRIC_CODES, distance, inverse_norm, limit
from nearplane._backend.fallback.runtime import jit, parallel_blocks, parallel_for, read_only
from nearplane._threads import single_threaded_blas
from nearplane._types import Codes, Doubles, Floats, Indices

QUERY_BLOCK = 256
# Values in a chunk of rows. Measuring it against a whole block of queries takes about 0.05 s.
CHUNK_VALUES = 1 << 18
MAX_CHUNK_ROWS = 2048
# In place of a bound.
MEASURED = np.finfo(np.float64).max


class Points(NamedTuple):
    """Some rows, scaled and in float64: a `Csr`, but without columns if they are dense."""

    values: Doubles
    columns: Codes
    offsets: Indices
    n_cols: int


class Tile(NamedTuple):
    """A chunk of rows and a block of queries, with what bounds each pair's sum from below."""

    rows: Points
    row_numbers: Indices
    row_sizes: Doubles
    queries: Points
    query_numbers: Indices
    query_sizes: Doubles
    products: Floats


def inverse_norms(rows: Rows, threads: int) -> Doubles:
    if isinstance(rows, Csr):
        values, offsets = rows.values, rows.offsets
    else:
        values, offsets = rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1]
    scales = np.empty(len(offsets) - 1)

    def fill(begin: int, end: int) -> None:
        block = values[offsets[begin] : offsets[end]].astype(np.float64)
        _inverse_norms(block, offsets[begin : end + 1] - offsets[begin], scales[begin:end])

    parallel_blocks(len(scales), MAX_CHUNK_ROWS, fill, threads)
    return scales


def find_copies(rows: Rows, threads: int) -> tuple[Indices, Indices] | None:
    def link(numbers: Iterable[int]) -> dict[int, int]:
        """From each row that has a later copy to the next one."""
        latest: dict[bytes, int] = {}
        links = {}
        for number in numbers:
            key = _row_bytes(rows, number)
            if key in latest:
                links[latest[key]] = number
            latest[key] = number
        return links

    n_rows = len(rows.offsets) - 1 if isinstance(rows, Csr) else len(rows)
    sample = np.unique(np.random.default_rng(0).integers(n_rows, size=4 * math.isqrt(n_rows)))
    if len(link(sample)) <= len(sample) // 64 + 2:
        return None
    links = link(range(n_rows))
    next_copy = np.full(n_rows, -1, np.int64)
    next_copy[list(links)] = list(links.values())
    return np.setdiff1d(np.arange(n_rows), next_copy), next_copy


def _row_bytes(rows: Rows, number: int) -> bytes:
    if isinstance(rows, np.ndarray):
        return rows[number].tobytes()
    stored = slice(*rows.offsets[number : number + 2])
    return rows.values[stored].tobytes() + rows.columns[stored].tobytes()


def encode(
    table: Table, coding: Coding, origin: Doubles, step: float, threads: int
) -> tuple[Codes, Codes, float] | None:
    return None


def nearest(
    table: Table,
    queries: Rows,
    probes: Probes | None,
    distances: Doubles,
    indices: Indices,
    threads: int,
) -> None:
    metric, p = METRIC_CODES[table.metric], float(table.p)
    distances[:], indices[:] = np.inf, NO_ROW
    _scan(table, queries, probes, lambda tile: _offer(metric, p, tile, distances, indices), threads)
    links = read_only(np.empty(0, np.int64) if table.next_copy is None else table.next_copy)
    step = CHUNK_VALUES // indices.shape[1] + 1
    parallel_blocks(
        len(indices), step, lambda a, b: _finish(distances[a:b], indices[a:b], links), 1
    )
    indices[indices == NO_ROW] = -1


def within(
    table: Table, queries: Rows, radii: Doubles, threads: int
) -> tuple[Indices, Indices, Doubles]:
    metric, p = METRIC_CODES[table.metric], float(table.p)
    parts = []

    def collect(tile: Tile) -> None:
        distances = _measure_within(metric, p, tile, radii[tile.query_numbers])
        q, r = np.nonzero(distances >= 0)
        parts.append((tile.query_numbers[q], tile.row_numbers[r], distances[q, r]))

    _scan(table._replace(order=None), queries, None, collect, threads)
    owners, indices, distances = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(owners, kind="stable")
    return owners[order].searchsorted(np.arange(len(radii) + 1)), indices[order], distances[order]


def cell_sums(
    rows: Floats, order: Indices, offsets: Indices, factors: Doubles, threads: int
) -> Doubles:
    sums = np.zeros((len(offsets) - 1, rows.shape[1]))
    cells = np.repeat(np.arange(len(sums)), np.diff(offsets))
    step = CHUNK_VALUES // rows.shape[1] + 1
    for begin in range(0, len(order), step):
        chosen = order[begin : begin + step]
        _add_rows(rows[chosen] * factors[chosen, None], cells[begin : begin + step], sums)
    return sums


class _Side:
    """The rows or the queries, read a few at a time."""

    def __init__(self, rows: Rows, scales: Doubles | None) -> None:
        self.matrix: Any = rows
        if isinstance(rows, Csr):
            self.matrix = csr_array(rows[:3], shape=(len(rows.offsets) - 1, rows.n_cols))
            self.matrix.check_format()
        self.scales = scales

    def read(self, numbers: Indices) -> Any:
        block = self.matrix[numbers].astype(np.float64, copy=False)
        if self.scales is not None and isinstance(block, np.ndarray):
            block *= self.scales[numbers, None]
        elif self.scales is not None:
            block.data *= self.scales[numbers].repeat(np.diff(block.indptr))
        return block


class _Block(NamedTuple):
    points: Points
    numbers: Indices
    # Squared norms, less all that rounding could add to a pair's sum.
    sizes: Doubles
    # The rows to multiply, or None under a metric that products do not bound.
    factor: Any


def _scan(
    table: Table,
    queries: Rows,
    probes: Probes | None,
    visit: Callable[[Tile], object],
    threads: int,
) -> None:
    """Call `visit` on every tile. A query meets its chunks one at a time, in order."""
    cosine = table.metric == "cosine"
    rows = _Side(table.rows, table.scales if cosine else None)
    asked = _Side(queries, inverse_norms(queries, threads) if cosine else None)
    n_rows, n_cols = rows.matrix.shape
    if asked.matrix.shape[1] != n_cols:
        raise ValueError("queries has the wrong shape.")
    # Products lose the fewest digits near the origin.
    dense = isinstance(queries, np.ndarray)
    centre = np.median(rows.read(np.arange(0, n_rows, n_rows // 15 + 1)), axis=0) if dense else None
    dtype = np.result_type(rows.matrix.dtype, asked.matrix.dtype)
    step = (
        CHUNK_VALUES
        * n_rows
        // (max(rows.matrix.size, 1) * (1 + 31 * (table.metric == "minkowski")))
    )
    step = min(max(step, 1), MAX_CHUNK_ROWS)

    def prepare(side: _Side, numbers: Indices) -> _Block:
        return _prepare(side.read(numbers), numbers, table.metric, centre, dtype)

    def scan_chunk(chunk: _Block, blocks: list[_Block], threads: int) -> None:
        parallel_for(len(blocks), lambda i: visit(_tile(chunk, blocks[i])), threads)

    def scan_cell(members: Indices, visitors: Indices, threads: int) -> None:
        size = min(QUERY_BLOCK, -(-len(visitors) // threads))
        blocks = [prepare(asked, visitors[i : i + size]) for i in range(0, len(visitors), size)]
        for begin in range(0, len(members), step):
            scan_chunk(prepare(rows, members[begin : begin + step]), blocks, threads)

    with single_threaded_blas():
        if probes is None:
            members = np.arange(n_rows) if table.order is None else table.order
            scan_cell(members, np.arange(asked.matrix.shape[0]), threads)
        else:
            for members, visitors in _cells(table, probes):
                scan_cell(members, visitors, threads if len(visitors) > QUERY_BLOCK else 1)


def _cells(table: Table, probes: Probes) -> Iterator[tuple[Indices, Indices]]:
    """The rows of each probed cell, and the queries that probe it."""
    assert table.order is not None
    by_cell = np.argsort(probes.cells)
    visitors = probes.query_offsets.searchsorted(by_cell, side="right") - 1
    starts = probes.cells[by_cell].searchsorted(np.arange(len(probes.cell_offsets)))
    for (begin, end), (first, last) in zip(
        pairwise(probes.cell_offsets), pairwise(starts), strict=True
    ):
        if first < last:
            yield table.order[begin:end], visitors[first:last]


@np.errstate(all="ignore")
def _prepare(block: Any, numbers: Indices, metric: str, centre: Any, dtype: Any) -> _Block:
    n_rows, n_cols = block.shape
    if centre is None:
        columns, offsets = block.indices.astype(np.int32), block.indptr.astype(np.int64)
        points = Points(block.data, columns, offsets, n_cols)
    else:
        points = Points(
            block.ravel(), np.empty(0, np.int32), np.arange(n_rows + 1) * n_cols, n_cols
        )
    # Between zeros and ones, the number of differences is the sum of their squares.
    binary = metric == "hamming" and ((block == 0) | (block == 1)).all()
    if not (binary or metric in ("euclidean", "cosine")):
        return _Block(points, numbers, np.zeros(n_rows), None)
    if centre is None:
        factor, squares = block, block.power(2).sum(axis=1)
    else:
        factor = np.subtract(block, centre, out=np.empty(block.shape, dtype), casting="same_kind")
        squares = np.vecdot(factor, factor).astype(np.float64)
    precision = np.finfo(factor.dtype)
    sizes = squares * (1 - (2 * n_cols + 8) * precision.eps) - precision.tiny / precision.eps
    return _Block(points, numbers, sizes, factor)


@np.errstate(all="ignore")
def _tile(rows: _Block, queries: _Block) -> Tile:
    if rows.factor is None or queries.factor is None:
        # An infinite product leaves no bound.
        products = np.full((len(queries.numbers), len(rows.numbers)), np.inf)
    else:
        products = queries.factor @ rows.factor.T
    if not isinstance(products, np.ndarray):
        products = products.toarray()
    return Tile(*rows[:3], *queries[:3], read_only(np.ascontiguousarray(products)))


@jit
def _add_rows(rows: Doubles, cells: Indices, sums: Doubles) -> None:
    for i, cell in enumerate(cells):
        for j in range(rows.shape[1]):
            sums[cell, j] += rows[i, j]


@jit
def _inverse_norms(values: Doubles, offsets: Indices, scales: Doubles) -> None:
    for i in range(len(scales)):
        scales[i] = inverse_norm(values[offsets[i] : offsets[i + 1]])


@jit
def _pair_distance(metric: int, p: float, rows: Points, r: int, queries: Points, q: int) -> float:
    i, row_end = rows.offsets[r], rows.offsets[r + 1]
    j, query_end = queries.offsets[q], queries.offsets[q + 1]
    if len(rows.columns) == len(queries.columns) == 0:
        return distance(metric, p, rows.values[i:row_end], 1.0, queries.values[j:query_end])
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
    return distance(metric, p, merged[0], 1.0, merged[1])


@jit
def _offer(metric: int, p: float, tile: Tile, distances: Doubles, indices: Indices) -> None:
    rows, row_numbers, row_sizes, queries, query_numbers, query_sizes, products = tile
    bounds = np.empty(len(row_numbers))
    for q, number in enumerate(query_numbers):
        heap, heap_indices = distances[number], indices[number]
        for r in range(len(bounds)):
            bounds[r] = row_sizes[r] + query_sizes[q] - 2 * products[q, r]
        most = limit(metric, p, rows.n_cols, heap[0])
        if most == np.inf:
            # Measuring the lowest bound of each of k runs first spares most of the others.
            for place in range(min(len(heap), len(bounds))):
                r = place + len(heap) * int(bounds[place :: len(heap)].argmin())
                offer(
                    heap,
                    heap_indices,
                    _pair_distance(metric, p, rows, r, queries, q),
                    row_numbers[r],
                )
                bounds[r] = MEASURED
        for r in range(len(bounds)):
            # A bound that overflowed excludes nothing.
            if most < bounds[r] < np.inf or bounds[r] == MEASURED:
                continue
            offer(
                heap, heap_indices, _pair_distance(metric, p, rows, r, queries, q), row_numbers[r]
            )
            most = limit(metric, p, rows.n_cols, heap[0])


@jit
def _measure_within(metric: int, p: float, tile: Tile, radii: Doubles) -> Doubles:
    """The distance of each pair within its radius, and -1 for the others."""
    rows, row_numbers, row_sizes, queries, _, query_sizes, products = tile
    distances = np.full(products.shape, -1.0)
    for q, radius in enumerate(radii):
        most = limit(metric, p, rows.n_cols, radius)
        for r in range(len(row_numbers)):
            if most < row_sizes[r] + query_sizes[q] - 2 * products[q, r] < np.inf:
                continue
            found = _pair_distance(metric, p, rows, r, queries, q)
            if found <= radius:
                distances[q, r] = found
    return distances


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
