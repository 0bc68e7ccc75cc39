"""A loss summed over the rows of a design."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.loss import Loss
from nearplane._types import Array, Codes, Doubles, Indices
from nearplane.linear_model._newton.design import Design
from nearplane.linear_model._newton.sampling import RowSampler, Sample

# Values in one chunk of the rows that the softmax Hessian is built from.
_CHUNK_SIZE = 1 << 17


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
        result = get_backend().loss.evaluate(
            Z.rows,
            Z.shift,
            coef,
            int(self.kind),
            self.smoothing,
            self.labels,
            self.weights,
            Z.threads,
        )
        Z.check_values(result[1])
        return result

    def curvatures(self, state: Doubles) -> Doubles:
        """Return the second derivative along each score, for each row."""
        if not self.softmax:
            return state
        curvatures = 1 - state
        curvatures *= state
        if self.weights is not None:
            curvatures *= self.weights
        return curvatures

    def sample(self, curvatures: Doubles, sampler: RowSampler, budget: float) -> Sample:
        """Return the rows and weights for `hessian` and `hessian_product`."""
        if not self.softmax:
            return sampler.for_score(curvatures, 0, budget)
        weights = np.ones(self.design.n_rows) if self.weights is None else self.weights
        return sampler.for_all_scores(curvatures, weights, budget)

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
        n_columns, own = self.design.n_columns, np.arange(len(state))
        # A pass for each pair does under half the arithmetic, but needs columns to repay its start.
        many = n_columns >= len(state)
        blocks = (self._blocks_by_pair if many else self._blocks_at_once)(state, rows, weights)
        # Probabilities sum to one, so a class's own block is minus the sum of the others in its
        # row. That spares a pass, and the cancellation in p - p^2.
        blocks[:, own, :, own] = 0
        blocks[:, own, :, own] = -blocks.sum(axis=3).swapaxes(0, 1)
        return blocks.reshape(n_columns * len(state), -1)

    def _blocks_by_pair(self, state: Doubles, rows: Indices | None, weights: Doubles) -> Doubles:
        """Return the Hessian for unequal classes, indexed by column, class, column and class."""
        blocks = np.empty((self.design.n_columns, len(state)) * 2)
        for a, b in combinations(range(len(state)), 2):
            block = self.design.gram(weights * state[a] * state[b], rows)
            blocks[:, a, :, b] = blocks[:, b, :, a] = -block
        return blocks

    def _blocks_at_once(self, state: Doubles, rows: Indices | None, weights: Doubles) -> Doubles:
        size = self.design.n_columns * len(state)
        rows = np.arange(len(weights)) if rows is None else rows
        step = max(_CHUNK_SIZE // size, 256)
        outer = np.zeros((size, size))
        for begin in range(0, len(rows), step):
            part = rows[begin : begin + step]
            products = self.design.take(part)[:, :, None] * state.T[part, None, :]
            chunk = Design(products.reshape(-1, size), np.zeros(size), self.design.threads)
            outer -= chunk.gram(weights[part], None)[:-1, :-1]
        return outer.reshape((self.design.n_columns, len(state)) * 2)
