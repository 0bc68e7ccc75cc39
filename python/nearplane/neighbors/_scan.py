"""Exact search that compares each query with every row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Rows, as_rows
from nearplane._backend.contract.scan import RowCodes, Table, Work
from nearplane._types import Doubles, Features, Floats, Indices
from nearplane.neighbors._index import Index, Matches, Metric
from nearplane.neighbors._scan_codes import MIN_CODED_ROWS, with_codes


@dataclass(frozen=True)
class ScanIndex(Index):
    """The fields after `metric` are those of the back ends' `Table`."""

    rows: Features
    metric: Metric
    scales: Doubles | None
    order: Indices | None
    next_copy: Indices | None
    codes: RowCodes | None

    @classmethod
    def from_table(cls, rows: Features, table: Table) -> Self:
        metric = Metric(table.metric, table.p)
        return cls(rows, metric, table.scales, table.order, table.next_copy, table.codes)

    @property
    def table(self) -> Table:
        name, p = self.metric.name, self.metric.p
        rows = as_rows(self.rows)
        return Table(rows, name, p, self.scales, self.order, self.next_copy, self.codes)

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    def training_rows(self) -> Features:
        return self.rows

    def nearest(
        self, queries: Features, distances: Doubles, indices: Indices, threads: int
    ) -> None:
        get_backend().scan.nearest(self.table, _asked(queries), None, distances, indices, threads)

    def within(self, queries: Features, radii: Doubles, threads: int) -> Matches:
        return Matches(*get_backend().scan.within(self.table, _asked(queries), radii, threads))

    def work(self, queries: Floats, k: int) -> Work:
        """What a search of dense rows for k neighbours does for one query, on average."""
        totals = get_backend().scan.count_work(self.table, queries, k)
        return Work(*(total / len(queries) for total in totals))


def build_scan(X: Features, metric: Metric, threads: int) -> ScanIndex:
    """Copy validated rows into an index. Sparse rows take cosine, euclidean or manhattan."""
    dense = isinstance(X, np.ndarray)
    return scan_over(
        get_backend().arrays.copy_to_rows(X, threads) if dense else X.copy(), metric, threads
    )


def scan_over(rows: Features, metric: Metric, threads: int) -> ScanIndex:
    """Build an index that keeps `rows` themselves, so nothing may change them afterwards."""
    table = plain_table(rows, metric, threads)
    if rows.shape[0] >= MIN_CODED_ROWS and (
        copies := get_backend().scan.find_copies(table.rows, threads)
    ):
        table = table._replace(order=copies[0], next_copy=copies[1])
    return ScanIndex.from_table(rows, with_codes(table, threads))


def plain_table(rows: Features, metric: Metric, threads: int) -> Table:
    stored = as_rows(rows)
    scales = get_backend().scan.inverse_norms(stored, threads) if metric.name == "cosine" else None
    return Table(stored, metric.name, metric.p, scales)


def _asked(queries: Features) -> Rows:
    if isinstance(queries, np.ndarray):
        return queries
    return as_rows(queries.astype(np.float64, copy=False))
