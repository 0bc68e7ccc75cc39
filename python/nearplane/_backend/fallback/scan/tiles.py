"""Cuts the pairs of a search into tiles, with a matrix product that bounds each pair's sum."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from nearplane._backend.contract.arrays import Csr, Rows
from nearplane._backend.contract.scan import Probes, Table
from nearplane._backend.fallback.distance import METRIC_CODES
from nearplane._backend.fallback.runtime import jit, parallel_for, read_only
from nearplane._backend.fallback.scan.rows import inverse_norms
from nearplane._threads import single_threaded_blas
from nearplane._types import Codes, Doubles, Floats, Indices

_QUERY_BLOCK = 256
# A chunk of rows times a block of queries then takes about 0.05 s.
_CHUNK_VALUES = 1 << 22
_MAX_CHUNK_ROWS = 8192
_SCIPY_NAMES = {"manhattan": "cityblock", "chebyshev": "chebyshev", "hamming": "hamming"}


class Points(NamedTuple):
    """Some rows as a `Csr`, but without columns if they are dense."""

    values: Floats
    columns: Codes
    offsets: Indices
    n_cols: int
    # Rows are yet to be multiplied by these. Queries have been, and are float64.
    scales: Doubles
    numbers: Indices
    # Squared norms, less all that rounding could add to a pair's sum.
    sizes: Doubles
    is_dense: bool


class Tile(NamedTuple):
    """A pair's sum is at least its two sizes less twice its product, if that is finite."""

    rows: Points
    queries: Points
    products: Floats


class _Block(NamedTuple):
    points: Points
    # The rows to multiply, or None under a metric that products do not bound.
    factor: Any


def for_each_tile(
    table: Table,
    queries: Rows,
    probes: Probes | None,
    visit: Callable[[Tile], object],
    threads: int,
) -> None:
    """A query meets its chunks of rows one at a time, in order."""
    rows, asked = _as_matrix(table.rows), _as_matrix(queries)
    _check(table, rows, asked)
    n_rows, cosine = rows.shape[0], table.metric == "cosine"
    row_scales = table.scales if cosine and table.scales is not None else np.ones(n_rows)
    query_scales = inverse_norms(queries, threads) if cosine else np.ones(asked.shape[0])
    # Products lose the fewest digits near the origin.
    sample = slice(0, n_rows, n_rows // 15 + 1)
    is_dense = isinstance(rows, np.ndarray)
    centre = np.median(rows[sample] * row_scales[sample, None], axis=0) if is_dense else None
    dtype = np.result_type(rows.dtype, asked.dtype)
    # Without a matrix product, a pair takes some thirty times as long.
    values = _CHUNK_VALUES // (1 if table.metric in ("euclidean", "cosine") else 32)
    step = min(values * n_rows // max(rows.size, 1) + 1, _MAX_CHUNK_ROWS)

    def read_queries(numbers: Indices) -> _Block:
        block = _scaled(asked[numbers], query_scales[numbers])
        return _prepare(block, np.ones(len(numbers)), numbers, table.metric, centre, dtype)

    def scan_chunk(numbers: Indices, blocks: list[_Block], threads: int) -> None:
        is_run = table.order is None
        block = rows[numbers[0] : numbers[-1] + 1] if is_run else rows[numbers]
        points, factor = _prepare(block, row_scales[numbers], numbers, table.metric, centre, dtype)
        if factor is not None:
            factor = factor.T if is_dense else factor.T.tocsr()
        tile_of = partial(_tile, table.metric, points, factor)
        parallel_for(len(blocks), lambda i: visit(tile_of(blocks[i])), threads)

    def scan_cell(members: Indices, visitors: Indices, threads: int) -> None:
        n_blocks = min(-(-len(visitors) // (_QUERY_BLOCK * threads)) * threads, len(visitors))
        blocks = [read_queries(part) for part in np.array_split(visitors, n_blocks)]
        for begin in range(0, len(members), step):
            scan_chunk(members[begin : begin + step], blocks, threads)

    with single_threaded_blas():
        if probes is None:
            members = np.arange(n_rows) if table.order is None else table.order
            scan_cell(members, np.arange(asked.shape[0]), threads)
        else:
            for members, visitors in _cells(table, probes):
                scan_cell(members, visitors, threads if len(visitors) > _QUERY_BLOCK else 1)


def _as_matrix(rows: Rows) -> Any:
    if not isinstance(rows, Csr):
        return rows
    matrix = csr_array(rows[:3], shape=(len(rows.offsets) - 1, rows.n_cols))
    matrix.check_format()
    # SciPy leaves this unchecked if the last offset is zero.
    if np.diff(rows.offsets).min(initial=0) < 0:
        raise ValueError("rows holds an offset that is out of range.")
    return matrix


def _check(table: Table, rows: Any, queries: Any) -> None:
    """Compiled code checks no index, so a damaged table must be refused here."""
    if table.metric not in METRIC_CODES:
        raise ValueError("The metric is not supported.")
    if type(rows) is not type(queries) or rows.ndim != 2 or rows.dtype.char not in "fd":
        raise ValueError("rows has the wrong type or shape.")
    n_rows, n_cols = rows.shape
    if n_rows == 0 or n_cols != queries.shape[1]:
        raise ValueError("rows has the wrong shape.")
    for name, dtype in [("scales", np.float64), ("order", np.int64), ("next_copy", np.int64)]:
        array = getattr(table, name)
        if array is None and (name, table.metric) != ("scales", "cosine"):
            continue
        size = np.size(array) if name == "order" else n_rows
        if not isinstance(array, np.ndarray) or (array.dtype, array.shape) != (dtype, (size,)):
            raise ValueError(f"{name} has the wrong type or shape.")
    if table.order is not None and not 0 <= table.order.min() <= table.order.max() < n_rows:
        raise ValueError("order holds an index that is out of range.")
    if table.next_copy is not None:
        is_later = (np.arange(n_rows) < table.next_copy) & (table.next_copy < n_rows)
        if not (is_later | (table.next_copy < 0)).all():
            raise ValueError("next_copy holds an index that is out of range.")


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


def _scaled(block: Any, scales: Doubles) -> Any:
    if isinstance(block, np.ndarray):
        return block * scales[:, None]
    values = block.data * scales.repeat(np.diff(block.indptr))
    return csr_array((values, block.indices, block.indptr), shape=block.shape)


@np.errstate(all="ignore")
def _prepare(
    block: Any, scales: Doubles, numbers: Indices, metric: str, centre: Any, dtype: Any
) -> _Block:
    n_rows, n_cols = block.shape
    if centre is None:
        stored = block.data, block.indices.astype(np.int32), block.indptr.astype(np.int64)
    else:
        stored = block.ravel(), np.empty(0, np.int32), np.arange(n_rows + 1) * n_cols
    values, columns, offsets = stored
    values, numbers = read_only(values), read_only(numbers)
    is_dense = centre is not None
    points = Points(values, columns, offsets, n_cols, scales, numbers, np.zeros(n_rows), is_dense)
    # Between zeros and ones, the number of differences is the sum of their squares.
    is_binary = metric == "hamming" and ((values == 0) | (values == 1)).all()
    if not (is_binary or metric in ("euclidean", "cosine")):
        return _Block(points, None)
    if centre is None:
        factor = _scaled(block, scales)
        # Under the cosine metric even a zero row is as far off as a unit vector.
        squares = np.ones(n_rows) if metric == "cosine" else factor.power(2).sum(axis=1)
    else:
        factor = np.empty(block.shape, dtype)
        _subtract_centre(points.values.reshape(block.shape), scales, centre, factor)
        squares = np.vecdot(factor, factor).astype(np.float64)
    precision = np.finfo(factor.dtype)
    sizes = squares * (1 - (2 * n_cols + 8) * precision.eps) - precision.tiny / precision.eps
    return _Block(points._replace(sizes=sizes), factor)


@jit
def _subtract_centre(rows: Floats, scales: Doubles, centre: Doubles, centred: Floats) -> None:
    for i in range(len(rows)):
        scale = scales[i]
        for j in range(len(centre)):
            centred[i, j] = rows[i, j] * scale - centre[j]


@np.errstate(all="ignore")
def _tile(metric: str, rows: Points, columns: Any, queries: _Block) -> Tile:
    asked = queries.points
    if columns is not None and queries.factor is not None:
        products = queries.factor @ columns
        is_dense = isinstance(products, np.ndarray)
        return Tile(rows, asked, products if is_dense else products.toarray(order="C"))
    # Otherwise the sizes are zero, and a product is minus half of a bound.
    rows, asked = (side._replace(sizes=np.zeros_like(side.sizes)) for side in (rows, asked))
    if metric not in _SCIPY_NAMES or not rows.is_dense:
        return Tile(rows, asked, np.zeros((len(asked.numbers), len(rows.numbers))))
    matrices = (side.values.reshape(-1, side.n_cols) for side in (asked, rows))
    sums = cdist(*matrices, _SCIPY_NAMES[metric]) * (rows.n_cols if metric == "hamming" else 1)
    return Tile(rows, asked, sums * (2 * rows.n_cols * np.finfo(np.float64).eps - 0.5))
