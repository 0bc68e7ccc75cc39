"""The choice of how to find steps, and of where to start."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Csr
from nearplane._backend.contract.loss import LogisticProblem, Loss
from nearplane._types import Doubles
from nearplane.linear_model._newton.conjugate import ConjugateSteps
from nearplane.linear_model._newton.design import Design
from nearplane.linear_model._newton.driver import (
    Objective,
    Options,
    Penalty,
    Point,
    Result,
    Steps,
    minimise,
)
from nearplane.linear_model._newton.lasso import CoordinateSteps
from nearplane.linear_model._newton.loss import RowLoss
from nearplane.linear_model._newton.sampling import Leverage, RowSampler
from nearplane.linear_model._newton.steps import SampledSteps

# Unknowns up to which an unpenalised fit forms the Hessian, and so has standard errors.
MAX_UNPENALISED_BINARY = 1000
MAX_UNPENALISED_SOFTMAX = 250
# The largest side of a matrix that is worth factorising at every step.
MAX_RANK = 1000
# A fit on every so many rows gives a large problem its start.
_STRIDE = 17
# Ascent that needs more epochs than this is ill-conditioned, and Newton's method takes over.
_EPOCHS = 40
# Dual methods crawl if a row's curvature times its squared norm is this many times the penalty,
_STIFF = 6
# and there are also this many such rows for each column. A short run is enough to count them.
_CROWDED, _PROBE_EPOCHS = 2, 2


def precision_for(tol: float) -> float:
    """Return the decrease at which to stop: a millionth, for the default `tol`."""
    return max(min(tol, 1.0) ** 1.5, 1e-26)


def solve(
    loss: RowLoss,
    leverage: Leverage,
    penalty: Penalty,
    starts: list[Doubles],
    options: Options,
) -> Result:
    """Minimise from the best of `starts`."""
    objective, point, alike = Objective(loss.evaluate, penalty), None, False
    if options.takes_short_cuts and len(starts) == 1 and not starts[0][:-1].any():
        if _is_tall(loss.design, starts[0].size):
            point = _start_from_subsample(loss, objective, starts[0])
            alike = point is not None
        elif is_squat(loss.design, penalty):
            point = _start_in_row_space(loss, objective, starts[0], options)
    point = point or best_start(objective, starts)
    if options.takes_short_cuts and _gap_bound(point, penalty) < options.precision * point.value:
        options.watch(point.coef)
        return Result(point.coef, 1, True, point.value)
    sampler = RowSampler(leverage, alike=alike)
    steps = _choose_steps(loss, sampler, penalty, starts[0].shape[1], options.crowded)
    if penalty.absent and not isinstance(steps, SampledSteps):
        # This fit has no standard errors to be exact for, and with few rows no optimum either.
        slack = 1e3 if loss.design.n_columns < loss.design.n_rows else 5e4
        options = replace(options, precision=options.precision * slack, patience=2)
    return minimise(objective, steps, point, options)


def solve_logistic(
    loss: RowLoss, leverage: Leverage, penalty: Penalty, starts: list[Doubles], options: Options
) -> Result:
    """As `solve`, after dual coordinate ascent where that suits: L2 on wide, sparse rows."""
    design, n_scores = loss.design, starts[0].shape[1]
    wide = not (design.dense or forms_hessian(design, penalty, 1))
    suits = wide and penalty.l2 and not penalty.l1 and options.takes_short_cuts
    # Ascent cannot use a warm start, but is quicker than Newton's method from all but a close one.
    if suits and not any(_is_close(loss, penalty, start) for start in starts[1:]):
        assert isinstance(design.rows, Csr)
        costs = (np.ones(design.n_rows) if loss.weights is None else loss.weights) / penalty.l2
        scales = design.dual_scales(penalty.fit_intercept)
        problem = LogisticProblem(loss.labels, max(n_scores, 2), costs, *scales)
        # The gap is a bound, and a loose one; `precision` is for an estimate.
        goal = 60 * options.precision
        ascend = partial(get_backend().loss.ascend_logistic, design.rows, problem, goal)
        if not stalls_dual(loss, costs / 4, scales[0], lambda epochs: ascend(epochs)[0]):
            coef, epochs, gap = ascend(_EPOCHS)
            if gap <= goal:
                options.watch(coef)
                return Result(coef, min(epochs, options.max_iter), True, np.nan)
            starts = [*starts, coef]
    return solve(loss, leverage, penalty, starts, options)


def _is_close(loss: RowLoss, penalty: Penalty, start: Doubles) -> bool:
    point = Objective(loss.evaluate, penalty).at(start)
    return _gap_bound(point, penalty) < point.value / 20


def stalls_dual(
    loss: RowLoss, curvatures: Doubles, squared_norms: Doubles, run: Callable[[int], Doubles]
) -> bool:
    """Whether a dual method would crawl, where Newton's needs only a few rough steps.

    With more rows in play than columns, only the loss gives the dual any curvature. `curvatures`
    are the most that each row can have, over the penalty; `run` gives the coefficients after
    some epochs.
    """
    many = _CROWDED * loss.design.n_columns
    if loss.design.n_rows < 2 * many or curvatures @ squared_norms < _STIFF * len(curvatures):
        return False
    found = loss.curvatures(loss.evaluate(run(_PROBE_EPOCHS))[2])
    return bool(np.mean(found.sum(axis=1) ** 2 / np.vecdot(found, found)) > many)


def best_start(objective: Objective, starts: list[Doubles]) -> Point:
    return min(map(objective.at, starts), key=lambda point: point.value)


def forms_hessian(design: Design, penalty: Penalty, n_scores: int) -> bool:
    size = design.n_columns * n_scores
    if penalty.absent:
        if design.n_columns > max(design.n_rows, 100):
            return False  # The Hessian is singular, so there are no standard errors.
        return size <= (MAX_UNPENALISED_BINARY if n_scores == 1 else MAX_UNPENALISED_SOFTMAX)
    if n_scores > 1 and not penalty.l1:
        return size <= 100 and size * design.n_rows <= 50_000
    return size <= (200 if penalty.l1 else 100) or size <= min(
        600 if penalty.l1 else 400, design.n_rows / 4
    )


def _choose_steps(
    loss: RowLoss, sampler: RowSampler, penalty: Penalty, n_scores: int, crowded: bool = False
) -> Steps:
    design = loss.design
    # Near a hard margin, rough steps keep changing which rows are inside it and never settle.
    hinged = loss.kind == Loss.SQUARED_HINGE and not penalty.l1 and design.n_columns <= MAX_RANK + 1
    # A crowded margin is far from hard, and a squat problem's row space has settled its rows.
    hinged = hinged and not (crowded or is_squat(design, penalty))
    if not (hinged or forms_hessian(design, penalty, n_scores)):
        if penalty.l1:
            return CoordinateSteps(loss, sampler.leverage, penalty)
        return ConjugateSteps(loss, sampler, penalty, n_scores)
    return SampledSteps(loss, sampler, penalty, n_scores)


def _is_tall(design: Design, n_unknowns: int) -> bool:
    return design.n_rows >= _STRIDE * max(20 * n_unknowns, 2000)


def is_squat(design: Design, penalty: Penalty) -> bool:
    """Whether the problem is best solved in the span of its few, dense rows."""
    few_rows = design.n_rows <= min(MAX_RANK, design.n_columns / 3) and design.n_columns > 100
    return few_rows and design.dense and penalty.l2 > 0 and not penalty.l1


def _start_in_row_space(
    loss: RowLoss, objective: Objective, start: Doubles, options: Options
) -> Point | None:
    """Solve a problem of one column a row. Inner products lose digits, so it needs a check."""
    design, penalty = loss.design.in_row_space(), objective.penalty
    leverage = Leverage(design, loss.weights, penalty.l2)
    quiet = Options(options.precision / 30, options.max_iter)
    result = solve(
        replace(loss, design=design), leverage, penalty, [start[-design.n_columns :]], quiet
    )
    point = objective.at(loss.design.from_row_space(result.coef))
    return point if point.value < 2 * result.value else None


def _gap_bound(point: Point, penalty: Penalty) -> float:
    """Return the most that the weights can gain under L2, plus the slopes along the intercepts."""
    if penalty.l1 or not penalty.l2:
        return np.inf
    slopes = point.gradient[:-1]
    return float(np.vdot(slopes, slopes) / (2 * penalty.l2) + np.abs(point.gradient[-1]).sum())


def _start_from_subsample(loss: RowLoss, objective: Objective, start: Doubles) -> Point | None:
    """Take the first, rough steps on a few rows, where they are cheap."""
    design, penalty = loss.design, objective.penalty
    rows = np.arange(0, design.n_rows, _STRIDE)
    weights = None if loss.weights is None else loss.weights[rows]
    if weights is not None and not weights.any():
        return None
    part = design.subset(rows)
    part_loss = replace(loss, design=part, labels=loss.labels[rows], weights=weights)
    part_penalty = penalty._replace(l1=penalty.l1 / 4, l2=penalty.l2 / 4)
    part_objective = Objective(part_loss.evaluate, part_penalty)
    sampler = RowSampler(Leverage(part, weights, part_penalty.l2))
    steps = _choose_steps(part_loss, sampler, part_penalty, start.shape[1])
    rough = Options(precision=5e-3, max_iter=6, patience=2)
    result = minimise(part_objective, steps, part_objective.at(start), rough)
    # Outliers and rare columns show as a struggle here, or as a poor fit to the other rows.
    if result.converged:
        point = objective.at(result.coef)
        if point.value < 1.5 * _STRIDE * result.value:
            return point
    return None
