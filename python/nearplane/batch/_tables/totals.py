"""Noticing a row of totals at the end of a table. As data it would swamp all other rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nearplane._types import Doubles
from nearplane.batch._tables.table import Block

# A sheet adds up its exact values, but exports them rounded.
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Totals:
    """The last of some rows, and for each column the sum and the largest size above it."""

    last: Doubles
    place: Callable[[], str]
    sums: Doubles
    peaks: Doubles

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(block: Block) -> Totals | None:
        if not block.n_rows:
            return None
        above = np.nan_to_num(block.numbers[:-1]) if block.has_missing else block.numbers[:-1]
        peaks = np.maximum(above.max(axis=0, initial=0), -above.min(axis=0, initial=0))
        place = partial(block.place, block.n_rows - 1)
        return Totals(block.numbers[-1].copy(), place, above.sum(axis=0), peaks)

    @np.errstate(over="ignore", invalid="ignore")
    def then(self, later: Totals) -> Totals:
        last = np.nan_to_num(self.last)
        peaks = np.max([self.peaks, np.abs(last), later.peaks], axis=0)
        return Totals(later.last, later.place, self.sums + last + later.sums, peaks)

    @np.errstate(over="ignore", invalid="ignore")
    def check(self) -> None:
        is_sum = np.abs(self.last - self.sums) <= _TOLERANCE * np.fmax(abs(self.last), self.peaks)
        # Small whole numbers add up by chance, but then the last does not tower over the others.
        towers = np.abs(self.last) > 3 * self.peaks
        if (is_sum & towers).any() and 2 * is_sum.sum() > np.count_nonzero(~np.isnan(self.last)):
            raise ValueError(f"{self.place()} holds the totals of the rows above it. Remove it.")
