"""Finishing a problem on which SMO crawls, if the kernel's features are too many to write out.

SMO is the faster method with many free coefficients, and the active-set method with few or
ill-conditioned ones. They take ever longer turns until one of them ends.
"""

import math

import numpy as np

from nearplane._types import Doubles, Indices
from nearplane.svm._active_set import EPSILON, ActiveSet
from nearplane.svm._kernels import TrainingRows
from nearplane.svm._problems import Problems, scale_bounds
from nearplane.svm._smo import INSEPARABLE_MESSAGE, Settings, Solution, run_smo

# The most free coefficients for the active-set method, whose memory grows as their square.
MAX_FREE = 2048
# The interpreter's share of a pivot, and the usual number of pivots for each free coefficient.
PIVOT_NANOSECONDS = 80_000
PIVOTS_EACH = 5
# A hard margin is refused once rounding would move the decision values by this share.
HARD_MARGIN_ROUNDING = 1e-3
NEIGHBOURHOOD_ROWS = 300


def first_turn(sizes: Indices, C: float) -> Indices:
    """SMO's steps until the first look at a problem. Nearly all problems need far fewer."""
    return 2 * sizes + 1000 if math.inf == C else 50 * sizes + 50_000


def take_turns(
    data: TrainingRows, problem: Problems, C: float, solution: Solution, settings: Settings
) -> Solution:
    """Go on from `solution`, where SMO's first turn ended."""
    spent, capacity, size = int(solution.n_iter[0]), 0, len(problem.rows)
    lower, upper = scale_bounds(problem.lower, C), scale_bounds(problem.upper, C)
    allowed = int(first_turn(problem.sizes, C)[0])
    if math.inf == C:
        _require_local_margin(data, problem, np.abs(solution.coef).argmax(), settings)
    while solution.gap[0] > settings.tol and spent < settings.max_iter:
        coef = solution.coef
        if math.inf == C:
            _require_margin(data, problem, coef, problem.target - solution.fitted)
        if spent < allowed:  # Rounding has stopped SMO.
            break
        nanoseconds = _time_left_for_smo(problem, spent, solution.gap[0], settings.tol)
        n_free = np.count_nonzero((coef != 0) & (lower < coef) & (coef < upper))
        steps, last = 2 * spent, False
        if capacity < MAX_FREE and nanoseconds > PIVOTS_EACH * n_free * PIVOT_NANOSECONDS:
            # The algebra for f free coefficients adds up to about 2 f^3 nanoseconds.
            capacity = min(max(int((nanoseconds / 2) ** (1 / 3)), 2 * capacity), MAX_FREE)
            descent = _descend(
                data, problem, C, coef, capacity, settings.max_iter - spent, settings
            )
            coef, spent = problem.feasible(descent.coef, C), spent + descent.n_iter
            # Unless it ran out of room, only rounding can keep SMO from finishing soon.
            steps, last = (steps, False) if descent.is_full else (100_000 + 20 * size, True)
        allowed = min(spent + steps, settings.max_iter)
        (solution,) = run_smo(data, problem, [C], coef, np.array([allowed - spent]), settings)
        spent += int(solution.n_iter[0])
        if last:
            break
    solution.n_iter[0] = spent
    return solution


def _time_left_for_smo(problem: Problems, spent: int, gap: float, tol: float) -> float:
    """In nanoseconds, roughly, if the gap goes on shrinking at the same rate."""
    ahead, behind = math.log(gap / tol), math.log(max(np.ptp(problem.target) / gap, 1))
    return spent * (200 + min(len(problem.rows), 2048)) * ahead / max(behind, ahead / 10)


def _descend(
    data: TrainingRows,
    problem: Problems,
    C: float,
    coef: Doubles,
    capacity: int,
    max_steps: int,
    settings: Settings,
) -> ActiveSet:
    descent = ActiveSet(data, problem, C, coef, capacity, settings.threads)
    # Several times what any descent needs, unless rounding makes it go round in circles.
    max_steps = min(max_steps, 1000 + 50 * len(coef))
    while descent.n_iter < max_steps:
        unfinished = descent.advance(settings.tol, max_steps - descent.n_iter)
        if math.inf == C:
            _require_margin(data, problem, descent.coef, descent.residual)
        if not unfinished:
            break
    return descent


def _require_margin(
    data: TrainingRows, problem: Problems, coef: Doubles, residual: Doubles
) -> None:
    """Raise if these coefficients prove that any hard margin is too thin for float64.

    By duality, the squared length of w is at least twice their gain over zero.
    """
    sizes = np.abs(coef)
    least_squared_norm = coef @ (problem.target + residual) - 2 * problem.epsilon * sizes.sum()
    squared_radius = sizes @ np.abs(data.diagonal()[problem.rows]) / (sizes.sum() or 1)
    limit = HARD_MARGIN_ROUNDING * (np.ptp(problem.target) / 2) ** 2
    if not abs(least_squared_norm) * squared_radius * EPSILON <= limit:
        raise ValueError(INSEPARABLE_MESSAGE)


def _require_local_margin(
    data: TrainingRows, problem: Problems, entry: int | np.intp, settings: Settings
) -> None:
    """Try the rows nearest to a contested one, which show an overlap far sooner than all do."""
    rows = problem.rows
    if len(rows) > 2 * NEIGHBOURHOOD_ROWS:
        values = data.values(rows[entry : entry + 1], rows, settings.threads)[0]
        order = np.argsort(data.diagonal()[rows] - 2 * values, kind="stable")
        near = problem.only(order[:NEIGHBOURHOOD_ROWS])
        start = np.zeros(NEIGHBOURHOOD_ROWS)
        _descend(data, near, math.inf, start, len(start), 4 * len(start), settings)
