"""The passes over the training rows that building a table takes."""

import math
from collections.abc import Iterable

import numpy as np

from nearplane._backend.contract.arrays import Csr, Rows
from nearplane._backend.contract.scan import Coding, Table
from nearplane._backend.fallback.distance import inverse_norm
from nearplane._backend.fallback.runtime import jit, parallel_blocks
from nearplane._types import Codes, Doubles, Floats, Indices

_VALUES_PER_CALL = 1 << 18


def inverse_norms(rows: Rows, threads: int) -> Doubles:
    if isinstance(rows, Csr):
        values, offsets = rows.values, rows.offsets
    else:
        values, offsets = rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1]
    scales = np.empty(len(offsets) - 1)

    def fill(begin: int, end: int) -> None:
        block = values[offsets[begin] : offsets[end]].astype(np.float64)
        _inverse_norms(block, offsets[begin : end + 1] - offsets[begin], scales[begin:end])

    parallel_blocks(
        len(scales), _VALUES_PER_CALL * len(scales) // (len(values) + 1) + 1, fill, threads
    )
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


def cell_sums(
    rows: Floats, order: Indices, offsets: Indices, factors: Doubles, threads: int
) -> Doubles:
    sums = np.zeros((len(offsets) - 1, rows.shape[1]))
    cells = np.repeat(np.arange(len(sums)), np.diff(offsets))
    step = _VALUES_PER_CALL // rows.shape[1] + 1
    for begin in range(0, len(order), step):
        chosen = order[begin : begin + step]
        _add_rows(rows[chosen] * factors[chosen, None], cells[begin : begin + step], sums)
    return sums


@jit
def _add_rows(rows: Doubles, cells: Indices, sums: Doubles) -> None:
    for i, cell in enumerate(cells):
        for j in range(rows.shape[1]):
            sums[cell, j] += rows[i, j]


@jit
def _inverse_norms(values: Doubles, offsets: Indices, scales: Doubles) -> None:
    for i in range(len(scales)):
        scales[i] = inverse_norm(values[offsets[i] : offsets[i + 1]])
