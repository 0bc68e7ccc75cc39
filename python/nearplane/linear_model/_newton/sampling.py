"""Samples of the rows that give a loss its curvature."""

from functools import cache, cached_property

import numpy as np

from nearplane._types import Doubles, Indices
from nearplane.linear_model._newton.design import Design

# The rows to visit, or None for all, and weights that are set for those rows.
Sample = tuple[Indices | None, Doubles]

_DRAWS = 16381  # A prime, so that no period in the data lines up with it.
# Past this share of the rows, reading all of them in order is as quick.
_NEARLY_ALL = 0.75


@cache
def _uniform_draws() -> Doubles:
    """Evenly spread numbers in (0, 1), in a fixed random order, twice over."""
    return np.tile((np.random.default_rng(0).permutation(_DRAWS) + 0.5) / _DRAWS, 2)


class Leverage:
    """How far each row stands out, in units of the Hessian's diagonal.

    The properties take all rows to have the same curvature, so they serve any point and any class.
    """

    def __init__(self, design: Design, weights: Doubles | None, l2: float) -> None:
        self._design, self._weights, self._l2 = design, weights, l2

    @cached_property
    def column_squares(self) -> Doubles:
        weights = np.ones(self._design.n_rows) if self._weights is None else self._weights
        return self._design.column_sums(weights[None], None, squared=True)[:, 0]

    @cached_property
    def typical(self) -> Doubles:
        # A tenth is a typical curvature; it matters only beside the penalty.
        return self._against(self.column_squares[:, None] / 10)[0]

    def under(self, curvatures: Doubles) -> Doubles:
        """Return the leverage of each row for each score, given their curvatures."""
        return self._against(self._design.column_sums(curvatures, None, squared=True))

    def _against(self, diagonal: Doubles) -> Doubles:
        diagonal[:-1] += self._l2
        return self._design.row_norms(1 / np.where(diagonal > 1e-300, diagonal, np.inf))


class RowSampler:
    """Picks rows in proportion to their share of the Hessian, and weights them to be unbiased.

    A row's share is its curvature times its leverage (Xu, Yang, Roosta, Re and Mahoney, NIPS
    2016), so that outliers and rare columns are not missed. Leverage takes two passes over the
    data. Rows that are thought to be `alike` go without, until `refocus` is called.
    """

    def __init__(self, leverage: Leverage, *, alike: bool = False) -> None:
        self.leverage, self._alike = leverage, alike
        self._focus: Doubles | None = None
        self._unfocused = False
        self._turn = 0

    def refocus(self) -> None:
        """Measure leverage under the curvatures that come next, as a sample has misled."""
        self._unfocused, self._alike = True, False

    def for_all_scores(self, curvatures: Doubles, weights: Doubles, budget: float) -> Sample:
        """Return about `budget` rows, with what to use in place of their `weights`."""
        if budget == np.inf:
            return _nonzero(weights)
        if (focus := self._focus_for(curvatures)) is not None:
            return self._draw(np.einsum("ki,ki->i", curvatures, focus), weights, budget)
        # Each class gets the same share of the sample, however rare it is.
        shares = 1 / (curvatures.sum(axis=1) + 1e-100) @ curvatures
        return self._draw(self._times_leverage(shares), weights, budget)

    def for_score(self, curvatures: Doubles, k: int, budget: float) -> Sample:
        """Return about `budget` rows, with what to use in place of their curvature for score k."""
        own = curvatures[k]
        if budget == np.inf:
            return _nonzero(own)
        focus = self._focus_for(curvatures)
        shares = self._times_leverage(own) if focus is None else own * focus[k]
        return self._draw(shares, own, budget)

    def _focus_for(self, curvatures: Doubles) -> Doubles | None:
        if self._unfocused:
            self._focus, self._unfocused = self.leverage.under(curvatures), False
        return self._focus

    def _times_leverage(self, curvature: Doubles) -> Doubles:
        return curvature if self._alike else curvature * self.leverage.typical

    def _draw(self, shares: Doubles, values: Doubles, budget: float) -> Sample:
        self._turn = (self._turn + 997) % _DRAWS
        stride = _stride_for(shares, budget) if self._alike else 1
        first = self._turn % stride
        shares = shares[first::stride]
        chances = shares * (budget / (shares.sum() + 1e-300))
        draws = _uniform_draws()[self._turn : self._turn + _DRAWS]
        draws = draws[: len(shares)] if len(shares) <= _DRAWS else np.resize(draws, len(shares))
        picked = (chances > draws).nonzero()[0]
        if len(picked) > _NEARLY_ALL * len(values):
            return None, values
        rows = picked if stride == 1 else first + stride * picked
        weights = np.empty(len(values))
        weights[rows] = values[rows] * stride / np.minimum(chances[picked], 1)
        return rows, weights


def _nonzero(weights: Doubles) -> Sample:
    return None if weights.min() > 0 else (weights > 0).nonzero()[0], weights


def _stride_for(shares: Doubles, budget: float) -> int:
    """Return how many rows may be passed over, leaving twice `budget` that have a real share."""
    probe = shares[:: len(shares) // 2000 + 1]
    return int(probe.mean() / (probe.max() + 1e-300) * len(shares) / (2 * budget)) or 1
