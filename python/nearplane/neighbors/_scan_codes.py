"""The choice of grid on which a scan encodes its rows.

Any grid gives exact answers. A good one is fine enough to tell near rows apart, and wide enough
that few rows lie outside it.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.scan import MAX_ROUNDED_COLUMNS, Coding, RowCodes, Table
from nearplane._types import Doubles, Floats, Indices
from nearplane.neighbors._sampling import spread_rows

# Below this the padding of the codes would outweigh them, and the plain scan is as fast.
MIN_CODED_ROWS = 128
SAMPLE_ROWS = 256
# A row outlies if it strays further than this many times as far as 19 rows in 20 do.
OUTLIER_FACTOR = 2.0

Grid = tuple[Coding, Doubles, float]


def with_codes(table: Table, threads: int) -> Table:
    """Return the table with the first coding that suits its rows, if one does."""
    rows = table.rows
    n_listed = len(rows if table.order is None else table.order)
    if not isinstance(rows, np.ndarray) or n_listed < MIN_CODED_ROWS:
        return table
    grids: Iterable[Grid] = []
    with np.errstate(all="ignore"):  # A grid that overflows is passed over below.
        if table.metric == "hamming":
            grids = _exact_grids(_sample(table, rows, n_listed), rows)
        elif table.metric in ("euclidean", "cosine") and rows.shape[1] <= MAX_ROUNDED_COLUMNS:
            grids = [_rounding_grid(_sample(table, rows, n_listed), table.metric != "cosine")]
    for grid in grids:
        usable = 1e-300 <= grid[2] <= 1e300 and np.isfinite(grid[1]).all()
        if usable and (encoded := get_backend().scan.encode(table, *grid, threads)):
            return table._replace(codes=RowCodes(*grid, *encoded))
    return table


def scaled_rows(rows: Floats, scales: Doubles | None, chosen: Indices | slice) -> Floats:
    return rows[chosen] if scales is None else rows[chosen] * scales[chosen, None]


def _exact_grids(sample: Floats, rows: Floats) -> Iterator[Grid]:
    """For two values, and for whole numbers within 256 of each other."""
    for seen in (sample, rows):
        low, high = float(seen.min()), float(seen.max())
        origin = np.full(rows.shape[1], low)
        yield "bits", origin, high - low
    yield "bytes", origin, 1.0


def _sample(table: Table, rows: Floats, n_listed: int) -> Floats:
    chosen = spread_rows(n_listed, min(n_listed // 8, SAMPLE_ROWS))
    if table.order is not None:
        chosen = table.order[chosen]
    return scaled_rows(rows, table.scales, chosen)


def _rounding_grid(sample: Floats, may_share_range: bool) -> Grid:
    centre = np.sort(sample[:9], axis=0)[4]
    strays = np.abs(sample - centre).max(axis=1)
    usual = strays <= OUTLIER_FACTOR * np.sort(strays)[-len(strays) // 20]
    if not usual.all():
        sample = sample[usual]
    lows, highs = sample.min(axis=0).astype(np.float64), sample.max(axis=0).astype(np.float64)
    width = float((highs - lows).max())
    if 0 < width <= 255 and np.array_equal(sample[:9], np.rint(sample[:9])):
        # Whole numbers then fall on the grid, as far as it reaches.
        width = 255 / 2 ** math.floor(math.log2(255 / width))
    # Each column is centred, but not so as to reach past the values of all columns. Pixels, which
    # share one range however rarely they fill it, then get just that range.
    step = width / 255
    lowest = lows.min()
    origins = (lows + highs - width) / 2
    if may_share_range:
        origins = np.maximum(np.minimum(origins, highs.max() - width), lowest)
    return "rounded", lowest + np.rint((origins - lowest) / step) * step, step
