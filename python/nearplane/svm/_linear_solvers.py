"""The choice of method for the two-class problems of a linear SVM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.loss import DualProblem, HingeProblem, Loss
from nearplane._types import Codes, Doubles
from nearplane.linear_model._newton.design import Design
from nearplane.linear_model._newton.driver import Options, Penalty, Result
from nearplane.linear_model._newton.loss import RowLoss
from nearplane.linear_model._newton.sampling import Leverage
from nearplane.linear_model._newton.solve import (
    MAX_RANK,
    forms_hessian,
    is_squat,
    precision_for,
    solve,
    stalls_dual,
)
from nearplane.svm._interior_point import solve_low_rank_dual

# The interior-point method factorises a matrix of this side at each of some 20 steps.
_MAX_FACTOR_RANK = 2000
_MAX_FACTOR_VALUES = 1 << 28
# Descent that needs more epochs than this is ill-conditioned, and Newton's method takes over.
_EPOCHS_BEFORE_NEWTON = 400
# A few epochs find most of the rows that matter, and spare Newton's method its dearest steps.
_EPOCHS_OF_WARM_UP = 3
# Past these, sampled Hessians and a start from a subsample beat the back end's exact steps.
_MAX_FINITE_ROWS, _MAX_FINITE_COLUMNS, _MAX_FINITE_L1_COLUMNS = 30_000, 400, 100
_MAX_FINITE_STEPS = 50
_ROW_SPACE_EPOCHS = 300
# Sparse rows that store this share of their values are quicker there as dense ones.
_FULL_ENOUGH = 1 / 8
_MAX_SMOOTH_STEPS = 70
# With fewer, the forty or so steps on smoothed hinges cost more in Python than they can save.
_MANY_VALUES = 50_000
_STEPS_BEFORE_EASING, _EASING = 25, 4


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
    # The result of an earlier fit, with a column for each problem.
    previous: Doubles | None = None

    @cached_property
    def dual_scales(self) -> tuple[Doubles, float]:
        return self.design.dual_scales(self.penalty.fit_intercept)

    def starts_of(self, k: int, coef: Doubles) -> list[Doubles]:
        return [coef] if self.previous is None else [coef, self.previous[:, [k]]]

    def weights_of(self, k: int) -> Doubles | None:
        if self.positive_weights[k] == 1:
            return self.weights
        factors = np.where(self.labels == self.positives[k], self.positive_weights[k], 1.0)
        return factors if self.weights is None else factors * self.weights

    def loss_of(self, k: int, kind: Loss) -> RowLoss:
        labels = (self.labels == self.positives[k]).astype(np.int32)
        return RowLoss(self.design, kind, labels, self.weights_of(k))

    def costs_of(self, k: int) -> Doubles:
        weights = self.weights_of(k)
        strength = self.penalty.l1 or self.penalty.l2
        return (np.ones(len(self.labels)) if weights is None else weights) / strength

    def all_costs(self) -> Doubles:
        """A row for each problem, or one that they share."""
        shared = (self.positive_weights == 1).all()
        return np.array([self.costs_of(k) for k in range(1 if shared else len(self.positives))])


def solve_squared_hinge(
    problems: OneVsRest, watch: Callable[[int, Doubles], None] | None
) -> Iterator[Plane]:
    """Use Newton's method, after dual coordinate descent if there are many columns.

    With `watch`, which receives each problem's iterates, only Newton's method is used.
    """
    design, penalty = problems.design, problems.penalty
    leverage = Leverage(design, problems.weights, penalty.l2)
    precision = precision_for(problems.tol)
    planes = [Plane(np.zeros(design.n_columns), 0, False)] * len(problems.positives)
    crowded = False
    afresh = problems.previous is None and Options(precision, problems.max_iter).takes_short_cuts
    if penalty.l1:
        if afresh and not watch and _is_small(design, min(_MAX_FINITE_L1_COLUMNS, design.n_rows)):
            planes = _finish_exactly(problems, planes, precision)
    elif not (watch or is_squat(design, penalty)):
        wide = design.n_columns > max(MAX_RANK, design.n_rows / 1.5, 100)
        if wide or not (design.dense or forms_hessian(design, penalty, 1)):
            if not (crowded := _stalls_descent(problems)):
                planes = _descend(problems, True, _EPOCHS_BEFORE_NEWTON)
        elif afresh:
            if design.n_columns > max(100, design.n_rows / 100):
                planes = _descend(problems, True, _EPOCHS_OF_WARM_UP)
            if _is_small(design, _MAX_FINITE_COLUMNS):
                planes = _finish_exactly(problems, planes, precision)
    for k, plane in enumerate(planes):
        if plane.converged:
            yield plane
            continue
        loss = problems.loss_of(k, Loss.SQUARED_HINGE)
        options = Options(
            precision,
            problems.max_iter - plane.n_iter,
            watch=lambda coef, k=k: watch(k, coef[:, 0]) if watch else None,  # type: ignore[misc]
            crowded=crowded,
        )
        minimise = _ease_l1 if penalty.l1 else solve
        starts = problems.starts_of(k, plane.coef[:, None])
        result = minimise(loss, leverage, penalty, starts, options)
        yield Plane(result.coef[:, 0], plane.n_iter + result.n_iter, result.converged)


def _is_small(design: Design, max_columns: int) -> bool:
    fits = design.n_rows <= _MAX_FINITE_ROWS and design.n_columns <= max_columns
    return fits and design.row_size > _FULL_ENOUGH * design.n_columns


def _stalls_descent(problems: OneVsRest) -> bool:
    """Judge by the rarest class, which tends to have the fewest rows near its boundary."""
    k = int(np.bincount(problems.labels)[problems.positives].argmin())
    alone = replace(
        problems, positives=problems.positives[[k]], positive_weights=problems.positive_weights[[k]]
    )
    return stalls_dual(
        problems.loss_of(k, Loss.SQUARED_HINGE),
        2 * problems.costs_of(k),
        problems.dual_scales[0],
        lambda epochs: _descend(alone, True, epochs)[0].coef[:, None],
    )


def _finish_exactly(problems: OneVsRest, starts: list[Plane], precision: float) -> list[Plane]:
    """Leave Newton's method to the back end, where a step on a small table costs far less."""
    design, spent = problems.design, max(start.n_iter for start in starts)
    design.check_values()
    l1, _, fit_intercept = problems.penalty
    hinges = HingeProblem(
        problems.labels, problems.positives, problems.all_costs(), fit_intercept, l1 > 0
    )
    coef = np.array([start.coef for start in starts])
    max_steps = min(_MAX_FINITE_STEPS, problems.max_iter - spent)
    X = design.X if design.dense else design.X.toarray()
    steps, gaps = get_backend().loss.finite_newton(
        X, design.shift, hinges, coef, precision, max_steps, design.threads
    )
    return [
        Plane(row, start.n_iter + int(count), bool(gap <= precision)) if gap < np.inf else start
        for start, row, count, gap in zip(starts, coef, steps, gaps, strict=True)
    ]


def _ease_l1(
    loss: RowLoss, leverage: Leverage, penalty: Penalty, starts: list[Doubles], options: Options
) -> Result:
    """As `solve`; but if that struggles, come down to the penalty from a much stronger one.

    Near a hard margin each step is cut short by a row that it had not reckoned with. From one
    penalty to the next, the rows on the margin change little.
    """
    first = replace(options, max_iter=min(options.max_iter, _STEPS_BEFORE_EASING))
    result = solve(loss, leverage, penalty, starts, first)
    spent, coef = result.n_iter, np.zeros_like(result.coef)
    if result.converged or spent == options.max_iter:
        return result
    strength = float(np.abs(loss.evaluate(coef)[1][:-1]).max())
    while (strength := strength / _EASING) > penalty.l1:
        rough = Options(
            1e-3, min(_STEPS_BEFORE_EASING, (options.max_iter - spent) // 2), patience=2
        )
        stage = solve(loss, leverage, penalty._replace(l1=strength), [coef], rough)
        spent, coef = spent + stage.n_iter, stage.coef
    last = solve(
        loss, leverage, penalty, [coef], replace(options, max_iter=options.max_iter - spent)
    )
    best = last if last.converged or last.value < result.value else result
    return best._replace(n_iter=spent + last.n_iter)


def solve_hinge(problems: OneVsRest) -> Iterator[Plane]:
    """Try a method that is usually quick, and the interior-point method where it falls short."""
    design, count = problems.design, len(problems.positives)
    design.check_values()
    rank = min(design.n_rows, design.n_columns)
    if is_squat(design, problems.penalty):
        planes = _descend_in_row_space(problems)
    elif _suits_smoothing(problems):
        leverage = Leverage(design, problems.weights, problems.penalty.l2)
        planes = [_sharpen(problems, k, leverage) for k in range(count)]
    elif not _can_factorise(design):
        yield from _descend(problems, False, problems.max_iter)
        return
    else:
        # As long as the interior-point method would take, from rough times in nanoseconds a row.
        step_time = 100 + 2 * rank + rank**2 / 50 + 1e5 / design.n_rows
        epochs = min(int(10 * step_time / (15 + design.row_size / 2)), problems.max_iter // 2)
        # A tiny problem can be checked by hand, and all its digits cost next to nothing.
        tol = min(problems.tol, 1e-12) if design.n_rows * rank < 1000 else problems.tol
        planes = _descend(replace(problems, tol=tol), False, epochs)
    for k, plane in enumerate(planes):
        if not plane.converged and plane.n_iter < problems.max_iter:
            plane = _follow_central_path(problems, k, plane.n_iter)
        yield plane


def _suits_smoothing(problems: OneVsRest) -> bool:
    """Whether the rows are very many, or fairly many and crowded near the margin."""
    design = problems.design
    rank = min(design.n_rows, design.n_columns)
    if design.n_rows >= max(150 * rank, 10_000 / rank) and forms_hessian(
        design, problems.penalty, 1
    ):
        return True
    large = design.n_rows >= 20 * design.row_size and design.X.size > _MANY_VALUES
    return large and _can_factorise(design) and _stalls_descent(problems)


def _can_factorise(design: Design) -> bool:
    rank = min(design.n_rows, design.n_columns)
    return rank <= _MAX_FACTOR_RANK and design.n_rows * rank <= _MAX_FACTOR_VALUES


def _sharpen(problems: OneVsRest, k: int, leverage: Leverage) -> Plane:
    """Use Newton's method on ever less smoothed hinges, which suits many rows near the margin."""
    loss = problems.loss_of(k, Loss.SMOOTH_HINGE)
    coef, n_iter, width = np.zeros((problems.design.n_columns, 1)), 0, 3.0
    starts = problems.starts_of(k, coef)
    while width > 1e-6:
        loss = replace(loss, smoothing=width)
        options = Options(
            max(problems.tol / 4, width**2 / 100),
            min(_MAX_SMOOTH_STEPS, problems.max_iter) - n_iter,
        )
        result = solve(loss, leverage, problems.penalty, starts, replace(options, patience=2))
        # The solution is piecewise linear in the width.
        starts = [result.coef, result.coef + (result.coef - coef) / 4]
        coef, n_iter = result.coef, n_iter + result.n_iter
        if not result.converged:
            break
        # Smoothing lifts the minimum by at most width / 8 for each row under the parabola.
        lift = width**2 / 8 * loss.evaluate(coef)[2].sum()
        if lift <= problems.tol * result.value and options.precision < problems.tol:
            return Plane(coef[:, 0], n_iter, True)
        width /= 4
    return Plane(coef[:, 0], n_iter, False)


def _descend(problems: OneVsRest, squared: bool, max_epochs: int) -> list[Plane]:
    design, count, costs = problems.design, len(problems.positives), problems.all_costs()
    norms, step = problems.dual_scales
    dual = DualProblem(problems.labels, problems.positives, costs, norms, squared, step)
    max_epochs = min(max_epochs, problems.max_iter)
    coef, epochs, gaps = get_backend().loss.descend_dual(
        design.rows, design.shift, dual, problems.tol, max_epochs, design.threads
    )
    return [
        Plane(coef[k], min(int(epochs[k]), max_epochs), bool(gaps[k] <= problems.tol))
        for k in range(count)
    ]


def _descend_in_row_space(problems: OneVsRest) -> list[Plane]:
    design = problems.design
    # These epochs are cheap, so two more digits cost little.
    small = replace(problems, design=design.in_row_space(), tol=problems.tol / 100)
    planes = _descend(small, False, min(_ROW_SPACE_EPOCHS, problems.max_iter // 2))
    coef = design.from_row_space(np.column_stack([plane.coef for plane in planes]))
    return [plane._replace(coef=column) for plane, column in zip(planes, coef.T, strict=True)]


def _follow_central_path(problems: OneVsRest, k: int, spent: int) -> Plane:
    design, costs = problems.design, problems.costs_of(k)
    signs = np.where(problems.labels == problems.positives[k], 1.0, -1.0)
    rows = slice(None) if costs.all() else np.flatnonzero(costs)
    wide = design.n_columns > design.n_rows + 1
    factor = design.row_space.factor if wide else design.take(slice(None))[:, :-1]
    solution = solve_low_rank_dual(
        factor[rows],
        signs[rows],
        -np.ones_like(costs[rows]),
        costs[rows],
        n_threads=design.threads,
        fit_intercept=problems.penalty.fit_intercept,
        max_iter=problems.max_iter - spent,
    )
    coef = np.append(solution.coef, solution.intercept)
    if wide:
        coef = design.from_row_space(coef[:, None])[:, 0]
    return Plane(coef, spent + solution.n_iter, solution.converged)
