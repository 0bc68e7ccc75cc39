"""Whether probing some cells would answer a query sooner than an exact scan.

The prices are nanoseconds with AVX-512, where scans are cheapest, so cells that win there win
everywhere. Nothing is timed, so a seed fixes the choice.
"""

from typing import NamedTuple, Self

import numpy as np

from nearplane._types import Array, Doubles, Indices
from nearplane.neighbors._approximate.index import CellIndex

# An exact answer is worth a little time, and the prices are rough.
LEAST_SPEED_UP = 1.3


class Costs(NamedTuple):
    n_rows: int
    n_cols: int
    is_packed: bool
    n_cells: int
    # That of a row's cell, on average.
    cell_size: float

    @classmethod
    def of(cls, index: CellIndex) -> Self:
        sizes = np.diff(index.partitions[0].offsets)
        n_cols, is_packed = index.exact.rows.shape[1], index.commonest is not None
        return cls(sizes.sum(), n_cols, is_packed, len(sizes), np.average(sizes, weights=sizes))

    def probing(self, n_probes: Indices | int, k: Indices | int) -> Doubles:
        ranking = self.n_cells * self._comparing + self._settling(n_probes)
        # Few queries share a cell, and the tiles at its ends are partly wasted.
        visiting = np.multiply(n_probes, (1.5 * self.cell_size + 64) * self._scanning + 150)
        return ranking + visiting + self._settling(k)

    def probing_wins(self, n_probes: Indices | int, k: Indices | int) -> Array:
        exact = self.n_rows * self._scanning + self._settling(k)
        return LEAST_SPEED_UP * self.probing(n_probes, k) < exact

    @property
    def _comparing(self) -> float:
        return (self.n_cols + 8) * 0.0036

    @property
    def _scanning(self) -> float:
        return self._comparing / 4 if self.is_packed else self._comparing

    def _settling(self, k: Indices | int) -> Doubles:
        return np.add(k, 3) * (self.n_cols * 0.38 + 190)


def time_to_beat(index: CellIndex, k: int) -> float:
    """An exact search that finds k neighbours in fewer nanoseconds than this is to be preferred."""
    return float(LEAST_SPEED_UP * Costs.of(index).probing(index.n_probes[k - 1], k))
