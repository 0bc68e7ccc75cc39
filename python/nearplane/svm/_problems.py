"""Classification and regression as dual problems, and the way back to scikit-learn's layout."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from nearplane._types import Array, Codes, Doubles, Indices


@dataclass(frozen=True)
class Problems:
    """Dual problems at C = 1, end to end, as in the back ends' `Duals`."""

    offsets: Indices
    rows: Indices
    target: Doubles
    lower: Doubles
    upper: Doubles
    epsilon: float = 0.0

    @property
    def sizes(self) -> Indices:
        return self.offsets[1:] - self.offsets[:-1]

    def entries(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.offsets.tolist())]

    def spread(self, values: Array) -> Array:
        """From one value a problem to one an entry."""
        return values.repeat(self.sizes)

    def sum_each(self, values: Doubles) -> Doubles:
        """From one value an entry to one a problem. No problem is empty."""
        return np.add.reduceat(values, self.offsets[:-1])

    def only(self, kept: Indices) -> Self:
        """One problem made of these entries."""
        return replace(
            self,
            offsets=np.array([0, len(kept)]),
            rows=self.rows[kept],
            target=self.target[kept],
            lower=self.lower[kept],
            upper=self.upper[kept],
        )

    def holding_out(self, rows: Array) -> Self:
        """The same problems, trained without the rows that this mask selects."""
        held = rows[self.rows]
        return replace(
            self, lower=np.where(held, 0.0, self.lower), upper=np.where(held, 0.0, self.upper)
        )

    def feasible(self, coef: Doubles, C: float) -> Doubles:
        """A point near `coef` that meets the constraints: clipped, the heavier side scaled down."""
        coef = np.clip(coef, scale_bounds(self.lower, C), scale_bounds(self.upper, C))
        up, down = self.sum_each(np.maximum(coef, 0)), self.sum_each(np.maximum(-coef, 0))
        # A balance that is off by rounding is left, so that coefficients stay on their bounds.
        for heavy, light, side in ((up, down, coef > 0), (down, up, coef < 0)):
            ratio = np.divide(light, heavy, out=np.ones(len(up)), where=light < heavy * (1 - 1e-13))
            coef[side] *= self.spread(ratio)[side]
        return coef


def scale_bounds(bounds: Doubles, C: float) -> Doubles:
    """C times `bounds`, where zero stays zero even if C is infinite."""
    return np.multiply(bounds, C, out=np.zeros(len(bounds)), where=bounds != 0)


def move_scores(
    coef: Doubles, residual: Doubles, lower: Doubles, upper: Doubles, epsilon: float
) -> tuple[Doubles, Doubles]:
    """How fast raising each coefficient lowers the objective, and lowering it raises that.

    At the optimum no score of the first kind is above one of the second.
    """
    up = residual + np.where(coef < 0, epsilon, -epsilon) if epsilon else residual
    down = residual - np.where(coef > 0, epsilon, -epsilon) if epsilon else residual
    return np.where(coef < upper, up, -np.inf), np.where(coef > lower, down, np.inf)


def join(parts: list[Problems]) -> Problems:
    names = ("rows", "target", "lower", "upper")
    rows, target, lower, upper = (np.concatenate([getattr(p, n) for p in parts]) for n in names)
    offsets = np.concatenate([[0], *(part.sizes for part in parts)]).cumsum()
    return Problems(offsets, rows, target, lower, upper, parts[0].epsilon)


@dataclass(frozen=True)
class Task:
    """The problems of one model, and where their coefficients go in `dual_coef_`."""

    problems: Problems
    # For each entry, its row of `dual_coef_`.
    slots: Indices
    # For each training row, its class; a regressor has one.
    groups: Codes
    n_groups: int

    def to_matrix(self, coef: Doubles) -> tuple[Codes, Doubles]:
        """The support vectors' rows, grouped by class, and their coefficients."""
        used = (coef != 0).nonzero()[0]
        rows = self.problems.rows[used]
        support = (np.bincount(rows) > 0).nonzero()[0]
        support = support[_order_by_class(self.groups[support], self.n_groups)]
        matrix = np.zeros((max(self.n_groups - 1, 1), len(support)))
        matrix[self.slots[used], self.columns_of(support)[rows]] = coef[used]
        return support.astype(np.int32), matrix

    def columns_of(self, support: Array) -> Indices:
        """For each training row that is a support vector, its position among them."""
        columns = np.empty(len(self.groups), dtype=np.int64)
        columns[support] = np.arange(len(support))
        return columns

    def from_matrix(self, support: Codes, matrix: Doubles) -> Doubles:
        """The inverse of `to_matrix`. Support vectors beyond the training rows are dropped."""
        present = support < len(self.groups)
        by_row = np.zeros((len(matrix), len(self.groups)))
        by_row[:, support[present]] = matrix[:, present]
        return by_row[self.slots, self.problems.rows]


def _order_by_class(codes: Codes, n_classes: int) -> Indices:
    # NumPy sorts integers of up to 16 bits in linear time.
    return codes.astype(np.min_scalar_type(n_classes)).argsort(kind="stable")


def class_pairs(n_classes: int) -> tuple[Indices, Indices]:
    """The first and second class of each pair, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    classes = np.arange(n_classes)
    first, second = (classes[:, None] < classes).nonzero()
    return first, second


def classification_task(
    codes: Codes, n_classes: int, weights: Doubles, subset: Indices | None = None
) -> Task:
    """One problem for each pair of classes, in which the first class has the target +1."""
    subset = np.arange(len(codes)) if subset is None else subset
    counts = np.bincount(codes[subset], minlength=n_classes)
    members = np.split(subset[_order_by_class(codes[subset], n_classes)], counts.cumsum()[:-1])
    first, second = class_pairs(n_classes)
    halves = np.column_stack([first, second]).ravel()
    sizes = counts[halves]
    rows = np.concatenate([members[half] for half in halves.tolist()])
    target = np.tile([1.0, -1.0], len(first)).repeat(sizes)
    bound = weights[rows]
    bound *= target
    offsets = np.concatenate([[0], sizes.cumsum()[1::2]])
    problems = Problems(offsets, rows, target, np.minimum(bound, 0), np.maximum(bound, 0))
    slots = np.column_stack([second - 1, first]).ravel().repeat(sizes)
    return Task(problems, slots, codes, n_classes)


def regression_task(y: Doubles, epsilon: float, weights: Doubles) -> Task:
    n = len(y)
    problems = Problems(np.array([0, n]), np.arange(n), y, -weights, weights, epsilon)
    return Task(problems, np.zeros(n, dtype=np.int64), np.zeros(n, dtype=np.int32), 1)
