"""The choice of method for the two-class problems of a linear SVM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from nearplane._backend import get_backend
from nearplane._backend.contract.loss import DualProblem, Loss
from nearplane._types import Codes, Doubles
from nearplane.linear_model._newton.design import Design
from nearplane.linear_model._newton.driver import Options, Penalty
from nearplane.linear_model._newton.loss import RowLoss, RowSampler
from nearplane.linear_model._newton.solve import forms_hessian, precision_for, solve
from nearplane.svm._interior_point import solve_low_rank_dual

# The interior-point method factorises a matrix of this side at each of some 20 steps.
_MAX_RANK = 2000
_MAX_FACTOR_VALUES = 1 << 28
# Descent that needs more epochs than this is ill-conditioned, and Newton's method takes over.
_EPOCHS_BEFORE_NEWTON = 60


class Plane(NamedTuple):
    """The solution of one problem: weights for the design, with the intercept last."""

    coef: Doubles
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class OneVsRest:
    """Problems that each set one class of `positives` against the others."""

    design: Design
    labels: Codes
    positives: Codes
    weights: Doubles | None
    # Each problem's extra weight on its positive rows.
    positive_weights: Doubles
    penalty: Penalty
    tol: float
    max_iter: int

    def weights_of(self, k: int) -> Doubles | None:
        if self.positive_weights[k] == 1:
            return self.weights
        factors = np.where(self.labels == self.positives[k], self.positive_weights[k], 1.0)
        return factors if self.weights is None else factors * self.weights

    def costs_of(self, k: int) -> Doubles:
        weights = self.weights_of(k)
        return (np.ones(len(self.labels)) if weights is None else weights) / self.penalty.l2


def solve_squared_hinge(
    problems: OneVsRest, watch: Callable[[int, Doubles], None] | None
) -> Iterator[Plane]:
    """Use Newton's method, after dual coordinate descent if there are many columns.

    With `watch`, which receives each problem's iterates, only Newton's method is used.
    """
    design, penalty = problems.design, problems.penalty
    sampler = RowSampler(design, problems.weights, penalty.l2)
    precision = precision_for(problems.tol, penalty)
    planes = [Plane(np.zeros(design.n_columns), 0, False)] * len(problems.positives)
    if not (watch or penalty.l1 or forms_hessian(design, penalty, 1)):
        planes = _descend(problems, True, _EPOCHS_BEFORE_NEWTON)
    for k, plane in enumerate(planes):
        if plane.converged:
            yield plane
            continue
        labels = (problems.labels == problems.positives[k]).astype(np.int32)
        loss = RowLoss(design, Loss.SQUARED_HINGE, labels, problems.weights_of(k))
        options = Options(
            precision,
            problems.max_iter - plane.n_iter,
            watch=lambda coef, k=k: watch(k, coef[:, 0]) if watch else None,  # type: ignore[misc]
        )
        result = solve(loss, sampler, penalty, [plane.coef[:, None]], options)
        yield Plane(result.coef[:, 0], plane.n_iter + result.n_iter, result.converged)


def solve_hinge(problems: OneVsRest) -> Iterator[Plane]:
    """Try dual coordinate descent for as long as the interior-point method would take."""
    design = problems.design
    rank = min(design.n_rows, design.n_columns)
    if rank > _MAX_RANK or design.n_rows * rank > _MAX_FACTOR_VALUES:
        yield from _descend(problems, False, problems.max_iter)
        return
    # Rough times for a row, in nanoseconds.
    epochs = 10 * (100 + 2 * rank + rank**2 / 50) / (15 + design.row_size / 2)
    tiny = design.n_rows * rank < 10_000
    planes = _descend(problems, False, 0 if tiny else min(int(epochs), problems.max_iter // 2))
    factor = None
    for k, plane in enumerate(planes):
        if not plane.converged:
            factor = _factor(design) if factor is None else factor
            plane = _follow_central_path(problems, k, factor, plane.n_iter)
        yield plane


def _descend(problems: OneVsRest, squared: bool, max_epochs: int) -> list[Plane]:
    design, count = problems.design, len(problems.positives)
    shared = bool(np.all(problems.positive_weights == 1))
    costs = np.array([problems.costs_of(k) for k in range(1 if shared else count)])
    norms = design.row_norms(np.append(np.ones(design.n_columns - 1), 0))
    # As if the intercept were a column with a tenth of a row's squared norm.
    step = (norms.mean() / 10 or 1.0) * problems.penalty.fit_intercept
    dual = DualProblem(problems.labels, problems.positives, costs, norms, squared, float(step))
    max_epochs = min(max_epochs, problems.max_iter)
    coef, epochs, gaps = get_backend().loss.descend_dual(
        design.rows, design.shift, dual, problems.tol, max_epochs, design.threads
    )
    return [
        Plane(coef[k], min(int(epochs[k]), max_epochs), bool(gaps[k] <= problems.tol))
        for k in range(count)
    ]


def _factor(design: Design) -> Doubles:
    """Return a matrix with no more columns than rows, and the inner products of the rows of X."""
    if design.n_columns <= design.n_rows + 1:
        return design.take(slice(None))[:, :-1]
    rows = design.X - design.shift if design.dense else design.X.astype(np.float64)
    blocks = (rows @ rows[begin : begin + 64].T for begin in range(0, design.n_rows, 64))
    kernel = np.hstack([block if design.dense else block.toarray() for block in blocks])
    lower, pivots, rank, _ = dpstrf(kernel, lower=True)
    return np.tril(lower)[np.argsort(pivots), : max(rank, 1)]


def _follow_central_path(problems: OneVsRest, k: int, factor: Doubles, spent: int) -> Plane:
    design, costs = problems.design, problems.costs_of(k)
    signs = np.where(problems.labels == problems.positives[k], 1.0, -1.0)
    rows = slice(None) if costs.all() else np.flatnonzero(costs)
    solution = solve_low_rank_dual(
        factor[rows],
        signs[rows],
        -np.ones_like(costs[rows]),
        costs[rows],
        n_threads=design.threads,
        fit_intercept=problems.penalty.fit_intercept,
        max_iter=problems.max_iter - spent,
    )
    weights = solution.coef
    if design.n_columns > design.n_rows + 1:
        multipliers = np.zeros((1, design.n_rows))
        multipliers[0, rows] = signs[rows] * solution.alpha
        weights = design.column_sums(multipliers, None, squared=False)[:-1, 0]
    coef = np.append(weights, solution.intercept)
    return Plane(coef, spent + solution.n_iter, solution.converged)
