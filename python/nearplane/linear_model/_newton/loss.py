"""A loss summed over the rows of a design, and samples of the rows that give it its curvature."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.loss import Loss
from nearplane._types import Array, Codes, Doubles, Floats, Indices
from nearplane.linear_model._newton.design import Design

# Values in one chunk of the rows that the softmax Hessian is built from.
_CHUNK_SIZE = 1 << 17
_DRAWS = 16381  # A prime, so that no period in the data lines up with it.


def require_two_classes(classes: Array, labels: Codes, weights: Doubles | None) -> Doubles:
    """Return the total weight of each class, of which two must have some."""
    if weights is None and len(classes) == 2:
        positives = np.count_nonzero(labels)
        return np.array([len(labels) - positives, positives], np.float64)
    totals = np.bincount(labels, weights, len(classes)).astype(np.float64)
    if np.count_nonzero(totals) < 2:
        raise ValueError(
            "This model needs samples of at least 2 classes with positive weight, but the data "
            f"contains only one class: {classes.tolist()[totals.argmax()]!r}."
        )
    return totals


@cache
def _uniform_draws() -> Floats:
    """Evenly spread numbers in (0, 1), in a fixed random order."""
    return (np.random.default_rng(0).permutation(_DRAWS) + 0.5) / _DRAWS


class RowSampler:
    """Picks rows in proportion to their share of the Hessian, and weights them to be unbiased.

    A row's share is its curvature times its leverage, here that of the Hessian's diagonal (Xu,
    Yang, Roosta, Re and Mahoney, NIPS 2016), so that outliers and rare columns are never missed.
    """

    def __init__(self, design: Design, weights: Doubles | None, l2: float) -> None:
        self._design, self._weights, self._l2 = design, weights, l2
        self._turn = 0

    @cached_property
    def column_squares(self) -> Doubles:
        weights = np.ones(self._design.n_rows) if self._weights is None else self._weights
        return self._design.column_sums(weights[None], None, squared=True)[:, 0]

    @cached_property
    def _leverage(self) -> Doubles:
        # A tenth is a typical curvature; it matters only beside the penalty.
        diagonal = self.column_squares / 10
        diagonal[:-1] += self._l2
        return self._design.row_norms(1 / np.where(diagonal > 1e-300, diagonal, np.inf))

    @cached_property
    def _draws(self) -> Floats:
        return np.resize(_uniform_draws(), self._design.n_rows + _DRAWS)

    def sample(self, curvature: Doubles, budget: float) -> tuple[Indices | None, Doubles]:
        """Return at most about `budget` rows (None for all) and weights to replace `curvature`."""
        if budget == np.inf:
            return None if curvature.min() > 0 else curvature.nonzero()[0], curvature
        chance = curvature * self._leverage
        chance *= budget / (chance.sum() + 1e-300)
        self._turn = (self._turn + 997) % _DRAWS
        rows = (chance > self._draws[self._turn : self._turn + len(chance)]).nonzero()[0]
        weights = np.zeros(len(chance))
        weights[rows] = curvature[rows] / np.minimum(chance[rows], 1)
        return rows, weights


@dataclass(frozen=True)
class RowLoss:
    """The weighted sum of one loss over the rows of a design.

    A `state` is what `evaluate` learnt about each row, from which the Hessian there follows.
    """

    design: Design
    kind: Loss
    labels: Codes
    weights: Doubles | None
    smoothing: float = 0.0

    @property
    def softmax(self) -> bool:
        return self.kind == Loss.SOFTMAX

    def evaluate(self, coef: Doubles) -> tuple[float, Doubles, Doubles]:
        """Return the value, the gradient and the state."""
        Z = self.design
        return get_backend().loss.evaluate(
            Z.rows,
            Z.shift,
            coef,
            int(self.kind),
            self.smoothing,
            self.labels,
            self.weights,
            Z.threads,
        )

    def curvatures(self, state: Doubles) -> Doubles:
        """Return the second derivative along each score, for each row."""
        if not self.softmax:
            return state
        curvatures = 1 - state
        curvatures *= state
        if self.weights is not None:
            curvatures *= self.weights
        return curvatures

    def sample(
        self, curvatures: Doubles, sampler: RowSampler, budget: float
    ) -> tuple[Indices | None, Doubles]:
        """Return the rows and weights for `hessian` and `hessian_product`."""
        if not self.softmax:
            return sampler.sample(curvatures[0], budget)
        # Each class gets the same share of the sample, however rare it is.
        total = 1 / (curvatures.sum(axis=1) + 1e-100) @ curvatures
        rows, weights = sampler.sample(total, budget)
        weights = weights / (total + 1e-300)
        return rows, weights if self.weights is None else weights * self.weights

    def hessian_product(
        self, state: Doubles, rows: Indices | None, weights: Doubles, vector: Doubles
    ) -> Doubles:
        Z, probabilities = self.design, state if self.softmax else None
        return get_backend().loss.hessian_product(
            Z.rows, Z.shift, vector, rows, weights, probabilities, Z.threads
        )

    def hessian(self, state: Doubles, rows: Indices | None, weights: Doubles) -> Doubles:
        """Return the Hessian with respect to the flattened coefficients."""
        if not self.softmax:
            return self.design.gram(weights, rows)
        n_columns, n_classes = self.design.n_columns, len(state)
        size = n_columns * n_classes
        rows = np.arange(len(weights)) if rows is None else rows
        step = max(_CHUNK_SIZE // size, 256)
        outer = np.zeros((size, size))
        for begin in range(0, len(rows), step):
            part = rows[begin : begin + step]
            products = self.design.take(part)[:, :, None] * state.T[part, None, :]
            chunk = Design(products.reshape(-1, size), np.zeros(size), self.design.threads)
            outer -= chunk.gram(weights[part], None)[:-1, :-1]
        # Probabilities sum to one, so a class's own block is minus the sum of the others in its
        # row. That spares a pass, and the cancellation in p - p^2.
        blocks, own = outer.reshape((n_columns, n_classes) * 2), np.arange(n_classes)
        blocks[:, own, :, own] = 0
        blocks[:, own, :, own] = -blocks.sum(axis=3).swapaxes(0, 1)
        return outer
