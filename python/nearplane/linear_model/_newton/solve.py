"""The choice of how to find steps, and of where to start."""

from dataclasses import replace

import numpy as np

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
from nearplane.linear_model._newton.loss import RowLoss, RowSampler
from nearplane.linear_model._newton.steps import FactorisedSteps

# Unknowns up to which an unpenalised fit forms the Hessian, and so has standard errors.
MAX_UNPENALISED_BINARY = 1000
MAX_UNPENALISED_SOFTMAX = 250
# A fit on every so many rows gives a large problem its start.
_STRIDE = 17


def precision_for(tol: float, penalty: Penalty) -> float:
    """Return the relative decrease at which to stop: a millionth, for the default `tol`.

    Unpenalised coefficients are read as statistics, and get more digits.
    """
    return max(min(tol, 1.0) ** (2.5 if penalty.absent else 1.5), 1e-26)


def solve(
    loss: RowLoss,
    sampler: RowSampler,
    penalty: Penalty,
    starts: list[Doubles],
    options: Options,
) -> Result:
    """Minimise from the best of `starts`."""
    objective = Objective(loss.evaluate, penalty)
    if len(starts) == 1 and options.max_iter > 10 and _is_tall(loss.design, starts[0].size):
        point = _start_from_subsample(loss, objective, starts[0], options)
    else:
        point = best_start(objective, starts)
    steps = _choose_steps(loss, sampler, penalty, starts[0].shape[1])
    return minimise(objective, steps, point, options)


def best_start(objective: Objective, starts: list[Doubles]) -> Point:
    return min(map(objective.at, starts), key=lambda point: point.value)


def forms_hessian(design: Design, penalty: Penalty, n_scores: int) -> bool:
    size = design.n_columns * n_scores
    if penalty.absent:
        return size <= (MAX_UNPENALISED_BINARY if n_scores == 1 else MAX_UNPENALISED_SOFTMAX)
    limit = 600 if penalty.l1 else 400 if n_scores == 1 else 0
    return size <= 100 or size <= min(limit, design.n_rows / 4)


def _choose_steps(loss: RowLoss, sampler: RowSampler, penalty: Penalty, n_scores: int) -> Steps:
    design = loss.design
    if not forms_hessian(design, penalty, n_scores):
        if penalty.l1:
            return CoordinateSteps(loss, penalty)
        return ConjugateSteps(loss, sampler, penalty, n_scores)

    def hessian(state: Doubles, budget: float) -> Doubles:
        return loss.hessian(state, *loss.sample(loss.curvatures(state), sampler, budget))

    # Thirty rows an unknown, and more while they cost little beside a pass over all rows.
    size = design.n_columns * n_scores
    budget = max(30 * size, min(2e7 / size**2, 4000), design.n_rows / (size + 30))
    return FactorisedSteps(hessian, penalty, budget, design.n_rows)


def _is_tall(design: Design, n_unknowns: int) -> bool:
    return design.n_rows >= _STRIDE * max(20 * n_unknowns, 2000)


def _start_from_subsample(
    loss: RowLoss, objective: Objective, start: Doubles, options: Options
) -> Point:
    """Take the first, rough steps on a few rows, where they are cheap."""
    design, penalty = loss.design, objective.penalty
    rows = np.arange(0, design.n_rows, _STRIDE)
    weights = None if loss.weights is None else loss.weights[rows]
    if weights is not None and not weights.any():
        return objective.at(start)
    part = Design(design.X[rows], design.shift, design.threads)
    part_loss = RowLoss(part, loss.kind, loss.labels[rows], weights)
    part_penalty = penalty._replace(l1=penalty.l1 / 4, l2=penalty.l2 / 4)
    part_objective = Objective(part_loss.evaluate, part_penalty)
    sampler = RowSampler(part, weights, part_penalty.l2)
    steps = _choose_steps(part_loss, sampler, part_penalty, start.shape[1])
    first = part_objective.at(start)
    rough = replace(options, precision=5e-3, max_iter=5, watch=lambda coef: None)
    point = objective.at(minimise(part_objective, steps, first, rough).coef)
    if point.value < 0.9 * _STRIDE * first.value:
        return point
    return min(point, objective.at(start), key=lambda candidate: candidate.value)
