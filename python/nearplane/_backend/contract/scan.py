"""Brute-force neighbour search.

Codes only make a search faster. A back end may decline to make them, and may ignore those that
another has made.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from nearplane._backend.contract.arrays import Rows
from nearplane._state import Persistent
from nearplane._types import Codes, Doubles, Floats, Indices

# "rounded" bounds Euclidean and cosine distances. The others hold Hamming data exactly.
type Coding = Literal["rounded", "bits", "bytes"]

# Beyond this width the sums of rounded codes could overflow 32 bits.
MAX_ROUNDED_COLUMNS = 16384


@dataclass(frozen=True)
class RowCodes(Persistent):
    """Rows as points of the grid `origin + step * code`, in the layout of code_kernels.hpp."""

    coding: Coding
    origin: Doubles
    step: float
    words: Codes
    squared_norms: Codes
    error: float


class Table(NamedTuple):
    """The training rows, and what helps to search them."""

    rows: Rows
    metric: str
    p: float
    # Under the cosine metric, from `inverse_norms`.
    scales: Doubles | None = None
    # The rows to visit: the distinct ones, in increasing order, or all of them cell by cell.
    order: Indices | None = None
    # With the distinct rows: for each row the next equal one, or -1.
    next_copy: Indices | None = None
    # Of the rows to visit.
    codes: RowCodes | None = None


class Probes(NamedTuple):
    """Confines query i to `cells[query_offsets[i]:query_offsets[i + 1]]`, likeliest first.

    Cell c holds the rows `order[cell_offsets[c]:cell_offsets[c + 1]]`.
    """

    cell_offsets: Indices
    query_offsets: Indices
    cells: Indices


class Work(NamedTuple):
    """Pairs of a query and a row, by what a search did with them."""

    # Compared by their codes, in float32 and in float64.
    coded: float
    single: float
    full: float
    # Not excluded at once.
    listed: float
    measured: float


class ScanBackend(Protocol):
    def inverse_norms(self, rows: Rows, threads: int) -> Doubles:
        """The factor that scales each row to unit length, or zero for a zero row."""

    def find_copies(self, rows: Rows, threads: int) -> tuple[Indices, Indices] | None:
        """A table's `order` and `next_copy`, or None if the rows have few copies."""

    def encode(
        self, table: Table, coding: Coding, origin: Doubles, step: float, threads: int
    ) -> tuple[Codes, Codes, float] | None:
        """The last three fields of `RowCodes`, or None if an exact coding cannot hold the rows."""

    def nearest(
        self,
        table: Table,
        queries: Rows,
        probes: Probes | None,
        distances: Doubles,
        indices: Indices,
        threads: int,
    ) -> None:
        """Fill each query's row of `distances` and `indices`, in (distance, index) order.

        Sparse rows take sparse float64 queries and no probes. If a query's cells hold too few
        rows, its last indices are -1.
        """

    def within(
        self, table: Table, queries: Rows, radii: Doubles, threads: int
    ) -> tuple[Indices, Indices, Doubles]:
        """Offsets, indices and distances of the rows within each radius, in the order of index."""

    def count_work(self, table: Table, queries: Floats, k: int) -> tuple[int, int, int, int, int]:
        """The fields of `Work`, for a search of dense rows for k neighbours."""

    def select_nearest(
        self, matrix: Floats, distances: Doubles, indices: Indices, threads: int
    ) -> None:
        """As `nearest`, given each query's row of the distance matrix."""

    def nan_squares(self, queries: Doubles, rows: Doubles) -> Doubles:
        """Squared distances over the columns where neither has NaN, scaled up to all columns.

        A pair with no such column is infinitely far apart. The call cannot be interrupted.
        """

    def cell_sums(
        self, rows: Floats, order: Indices, offsets: Indices, factors: Doubles, threads: int
    ) -> Doubles:
        """For each cell, the sum of its rows times their factors, added in `order`."""
