"""Newton steps by conjugate gradients, for when the Hessian is too large to form."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy

from nearplane._backend import get_backend
from nearplane._backend.contract.loss import Loss
from nearplane._types import Doubles, Indices
from nearplane.linear_model._newton.cholesky import Cholesky
from nearplane.linear_model._newton.damping import DampedSteps
from nearplane.linear_model._newton.driver import Penalty, Point
from nearplane.linear_model._newton.loss import RowLoss
from nearplane.linear_model._newton.sampling import RowSampler
from nearplane.linear_model._newton.steps import add_penalty

Operator = Callable[[Doubles], Doubles]

_MAX_PRODUCTS = 250
# Stop when a product gains less than this share of the average so far (Nash and Sofer,
# Operations Research Letters 9, 1990).
_LEAST_GAIN = 0.3
# Limits of the block preconditioner: one factorisation must not keep Ctrl-C waiting.
_MAX_BLOCK_COLUMNS = 2000
_MAX_BLOCK_VALUES = 1 << 25


class ConjugateSteps(DampedSteps):
    """Preconditioned by the diagonal, or by one block of the Hessian for each class.

    Blocks undo correlated columns, and leave two to five products a step. They are built, and
    rebuilt, whenever the products since the last time have cost as much as that does.
    """

    def __init__(self, loss: RowLoss, sampler: RowSampler, penalty: Penalty, n_scores: int) -> None:
        super().__init__(sampler.leverage, 0.03 if penalty.absent else 0.0)
        self._loss, self._sampler, self._penalty = loss, sampler, penalty
        design = loss.design
        self._budget = min(30.0 * design.n_columns * n_scores, 4.0 * design.n_rows)
        self._block_budget = max(10.0 * design.n_columns, 1000.0)
        self._blocks: list[Cholesky] = []
        self._products_since_blocks = 8
        self._roughness = 1.0

    def review(self, length: float, slow: bool) -> None:
        if self._loss.kind == Loss.SQUARED_HINGE:
            # Near a hard margin, slacks are so small that a rough step scrambles their signs.
            self._roughness = max(self._roughness / 10, 1e-8) if length < 0.7 else self._roughness
            return
        super().review(length, slow)
        if length < 0.5 or slow:
            self._sampler.refocus()
        if length < 0.2 or slow:
            self._budget *= 2

    def _find_damped(self, point: Point, target: float) -> tuple[Doubles, float]:
        loss, l2 = self._loss, self._penalty.l2
        curvatures = loss.curvatures(point.state)
        damping = np.reshape(self._damping(curvatures), (-1, 1))
        small = loss.design.n_rows * loss.design.row_size < 20_000
        # A hinge has few rows with any curvature, and each of them matters.
        exact = small or loss.kind == Loss.SQUARED_HINGE
        rows, weights = loss.sample(curvatures, self._sampler, np.inf if exact else self._budget)
        price = self._price_of_blocks(len(weights if rows is None else rows), len(curvatures))
        if self._products_since_blocks >= price:
            self._blocks = [
                self._block(curvatures, k, damping[:, 0]) for k in range(len(curvatures))
            ]
            self._products_since_blocks = 0

        damped = damping.any()

        def product(vector: Doubles) -> Doubles:
            result = loss.hessian_product(point.state, rows, weights, vector)
            daxpy(vector[:-1].ravel(), result[:-1].ravel(), a=l2)
            if damped:
                result += damping * vector
            if not self._penalty.fit_intercept:
                result[-1] = 0
            self._products_since_blocks += 1
            return result

        def settled(residual: Doubles, shrinkage: float) -> bool:
            """Whether a flat direction that holds a large gain can no longer be hiding."""
            bound = np.vdot(residual, residual) <= 200 * l2 * target
            return bool(bound or shrinkage < (0.1 if self._blocks else 1e-10 if l2 else 1e-3))

        precondition = (
            self._solve_blocks if self._blocks else self._diagonal(curvatures, rows, damping)
        )
        step = _solve(product, precondition, -point.gradient, self._roughness, 2 * target, settled)
        return step, -float(np.vdot(point.gradient, step)) / 2

    def _price_of_blocks(self, n_sampled: int, n_scores: int) -> float:
        """Return their cost in products, from rough times in nanoseconds."""
        design = self._loss.design
        width, row_size = design.n_columns, design.row_size
        if width > _MAX_BLOCK_COLUMNS or n_scores * width**2 > _MAX_BLOCK_VALUES:
            return np.inf
        value_time, pair_time = (0.04, 0.012) if design.dense else (0.2, 0.5)
        product = 30e3 + n_sampled * (row_size + 16) * (n_scores + 3) * value_time
        gram = min(n_sampled * 2 / (n_scores + 1), self._block_budget) * row_size**2 * pair_time
        block = 40e3 + 2 * design.n_rows + gram + width**2 * (3 + width / 150)
        return n_scores * block / product

    def _block(self, curvatures: Doubles, k: int, damping: Doubles) -> Cholesky:
        rows, weights = self._sampler.for_score(curvatures, k, self._block_budget)
        block = self._loss.design.gram(weights, rows)
        block.flat[:: len(block) + 1] += damping
        return Cholesky(add_penalty(block, self._penalty, 1))

    def _solve_blocks(self, residual: Doubles) -> Doubles:
        result = np.array(list(map(Cholesky.solve, self._blocks, residual.T, strict=True)))
        if self._loss.softmax:
            result -= result.sum(axis=0) / len(result)
        return result.T.copy()

    def _diagonal(self, curvatures: Doubles, rows: Indices | None, damping: Doubles) -> Operator:
        """Return the inverse of the diagonal, for columns centred with the curvature as weight."""
        design = self._loss.design
        self._products_since_blocks += 3  # Its passes, and the steps that it wastes.
        diagonal = design.column_sums(curvatures, rows, squared=True)
        diagonal[-1] += 1e-12 * diagonal[-1].max() or 1.0
        if self._penalty.fit_intercept:
            sums = design.column_sums(curvatures, rows, squared=False)
            means = sums / diagonal[-1]
            sums *= means
            sums *= 1 - 1e-10
            diagonal[:-1] -= sums[:-1]
        else:
            means = np.zeros_like(diagonal)
        # For wide data the Hessian is the penalty plus a low rank, which the diagonal would smear.
        diagonal *= 0.1
        diagonal[:-1] += self._penalty.l2 or 1e-100
        diagonal[-1] *= 10
        diagonal += damping
        inverse = np.reciprocal(diagonal, out=diagonal)
        passes = get_backend().loss
        return lambda residual: passes.precondition(residual, means, inverse, design.threads)


def _solve(
    product: Operator,
    precondition: Operator,
    residual: Doubles,
    roughness: float,
    negligible: float,
    settled: Callable[[Doubles, float], bool],
) -> Doubles:
    """Solve roughly, or until `settled` if the gain so far is `negligible`."""
    solution = np.zeros_like(residual)
    direction = precondition(residual)
    size = first_size = float(np.vdot(residual, direction))
    total = 0.0
    for count in range(1, _MAX_PRODUCTS + 1):
        image = product(direction)
        curvature = float(np.vdot(direction, image))
        if not (size > 0 and curvature > 0):
            return solution if total else direction
        length = size / curvature
        daxpy(direction.ravel(), solution.ravel(), a=length)
        daxpy(image.ravel(), residual.ravel(), a=-length)
        gain = length * size
        total += gain
        slowing = count * gain < _LEAST_GAIN * roughness * total
        if slowing and total > negligible:
            break
        fresh = precondition(residual)
        previous, size = size, float(np.vdot(residual, fresh))
        if size < 1e-4 * roughness * first_size and total > negligible:
            break
        if slowing and settled(residual, size / first_size):
            break
        daxpy(direction.ravel(), fresh.ravel(), a=size / previous)
        direction = fresh
    return solution
