"""An interior-point method for the SVM dual when the kernel has low rank.

With the kernel factored as F F', a Newton step needs one weighted Gram matrix of F (Fine and
Scheinberg, JMLR 2, 2001), and the number of steps hardly depends on C or on the scale of the data.
The weights w are variables of their own: F'(signs * alpha) cancels too badly on unscaled data.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from nearplane._threads import single_threaded_blas
from nearplane._types import Array, Doubles, Floats, Indices
from nearplane.linear_model._newton.cholesky import Cholesky
from nearplane.linear_model._newton.design import Design, typical_row

_MAX_STEPS = 200
# The relative gaps at which to try to name the variables that lie on a bound, and to give up.
_FIRST_GUESS_GAP = 1e-6
_FINAL_GAP = 1e-13
_STEP_FRACTION = 0.995
# Margins that are right to this, relative to the linear term, count as exact.
_MARGIN_TOLERANCE = 1e-9


@dataclass(frozen=True)
class LowRankSolution:
    """The optimum; the decision function is `factor @ coef + intercept`."""

    alpha: Doubles
    coef: Doubles
    intercept: float
    n_iter: int
    converged: bool


class _Point(NamedTuple):
    """An iterate or a step. Row 0 of the last two is for the lower bounds, row 1 for the upper."""

    coef: Doubles
    room: Doubles
    multipliers: Doubles


def row_blocks(matrix: Doubles) -> list[slice]:
    """Blocks for filling a large matrix, since Ctrl-C is not seen within one NumPy call."""
    step = 1 + 2**17 // (matrix.shape[1] + 1)
    return [slice(begin, begin + step) for begin in range(0, len(matrix), step)]


class _Dual:
    """The data of the problem, with the intercept as a last, unpenalised column."""

    def __init__(
        self,
        factor: Floats,
        signs: Doubles,
        linear: Doubles,
        upper: Doubles,
        fit_intercept: bool,
        n_threads: int,
    ) -> None:
        n_rows, rank = factor.shape
        # Unlike the mean, a median leaves a constant column exactly zero.
        self.centre = typical_row(factor, fit_intercept)
        self.design = np.empty((n_rows, rank + fit_intercept))
        extent = np.zeros(rank + fit_intercept)
        for block in row_blocks(self.design):
            np.subtract(factor[block], self.centre, out=self.design[block, :rank])
            self.design[block, rank:] = 1
            extent = np.maximum(extent, np.abs(self.design[block]).max(axis=0))
        self.penalised = (np.arange(rank + fit_intercept) < rank).astype(np.float64)
        self.extent = np.where(extent > 0, extent, 1.0)
        self.least_extent = extent[:rank].min(where=extent[:rank] > 0, initial=extent.max())
        self.signs, self.linear, self.upper = signs, linear, upper
        self.margin_scale = float(np.abs(linear).max()) or 1.0
        self.factor = Design(np.ascontiguousarray(factor), self.centre, n_threads)
        self.bounded = bool(np.isfinite(upper[0]))
        # How the room to each bound changes with alpha.
        self.sides = np.array([[1.0], [-1.0]])[: 1 + self.bounded]

    def per_row(self, values: Doubles) -> Doubles:
        n_rows = len(self.design)
        return values if len(values) == n_rows else values.reshape(-1, n_rows).sum(axis=0)

    def margins(self, coef: Doubles) -> Doubles:
        return (self.signs.reshape(-1, len(self.design)) * (self.design @ coef)).ravel()

    def combine(self, alpha: Doubles) -> Doubles:
        return self.per_row(self.signs * alpha) @ self.design

    def imbalance(self, coef: Doubles, alpha: Doubles) -> Doubles:
        """Return what is left of w = F'(signs * alpha) and signs . alpha = 0."""
        return self.combine(alpha) - self.penalised * coef

    def objective(self, coef: Doubles, gradient: Doubles) -> float:
        """Return the primal objective, where `gradient` is the margins plus the linear term."""
        slack = self.upper @ np.maximum(-gradient, 0) if self.bounded else 0.0
        return float(self.penalised @ coef**2 / 2 + slack)

    def factorise(self, weights: Doubles) -> Cholesky:
        matrix = self.factor.gram(self.per_row(weights), None)[
            : len(self.extent), : len(self.extent)
        ]
        matrix.flat[:: len(matrix) + 1] += self.penalised
        return Cholesky(matrix)


def solve_low_rank_dual(
    factor: Floats,
    signs: Doubles,
    linear: Doubles,
    upper: Doubles,
    *,
    n_threads: int,
    fit_intercept: bool = True,
    max_iter: int = _MAX_STEPS,
) -> LowRankSolution:
    """Minimise |factor' (signs * alpha)|^2 / 2 + linear . alpha over 0 <= alpha <= upper.

    With `fit_intercept`, signs . alpha = 0 too. The vectors may be a whole multiple longer than
    `factor`, whose rows then repeat. `upper` is positive, and either all finite or all infinite.
    """
    with single_threaded_blas():
        dual = _Dual(factor, signs, linear, upper, fit_intercept, n_threads)
        alpha, coef, n_iter, converged = _follow_path(dual, min(max_iter, _MAX_STEPS))
        weights = coef[: factor.shape[1]]
        intercept = _intercept(dual, alpha, coef) - dual.centre @ weights if fit_intercept else 0
    return LowRankSolution(alpha, weights, float(intercept), n_iter, converged)


def _follow_path(dual: _Dual, max_iter: int) -> tuple[Doubles, Doubles, int, bool]:
    """Take Mehrotra's predictor-corrector steps until the optimal face shows."""
    point = _start(dual)
    least_objective = 1e-40 * np.vdot(point.room, point.multipliers)  # The optimum can be zero.
    next_guess = _FIRST_GUESS_GAP
    for n_iter in range(1, max_iter + 1):
        if not dual.bounded:
            _refuse_overlap(dual, point.room[0])
        system = _NewtonSystem(dual, point)
        products = point.room * point.multipliers
        gap = products.sum()
        relative_gap = gap / (dual.objective(point.coef, system.gradient) + least_objective)
        affine = system.solve(-products)
        if relative_gap < next_guess:
            alpha, coef, optimal = _cross_over(dual, point, affine)
            if optimal:
                return alpha, coef, n_iter, True
            if relative_gap < _FINAL_GAP:
                return _snap(dual, point, affine)[0], point.coef, n_iter, True
            next_guess = max(relative_gap / 10, _FINAL_GAP)
        trial = _advance(point, affine, 1.0)
        centring = (np.vdot(trial.room, trial.multipliers) / gap) ** 3 * gap / products.size
        step = system.solve(centring - products - affine.room * affine.multipliers)
        point = _advance(point, step, _STEP_FRACTION)
    return point.room[0], point.coef, max_iter, False


def _start(dual: _Dual) -> _Point:
    if dual.bounded:
        room = np.tile(dual.upper / 2, (2, 1))
    else:
        room = np.full((1, len(dual.signs)), 1 / dual.extent.max() ** 2)
    multipliers = dual.margin_scale + np.maximum(dual.sides * dual.linear, 0)
    return _Point(np.zeros(dual.design.shape[1]), room, multipliers)


def _refuse_overlap(dual: _Dual, alpha: Doubles) -> None:
    """Raise if `alpha` names a point in the convex hulls of both classes, or grows unbounded."""
    shared = np.all(np.abs(dual.combine(alpha)) < 1e-12 * alpha.sum() * dual.extent)
    # The sum of alpha tends to |w|^2, which rounding cannot follow past this.
    if shared or alpha.sum() * dual.least_extent**2 > 1e22:
        raise ValueError(
            "The classes are not separable, so the hard margin (C=inf) has no solution. "
            "Use a finite C."
        )


class _NewtonSystem:
    """The optimality conditions, linearised at a point and reduced to the size of the rank."""

    def __init__(self, dual: _Dual, point: _Point) -> None:
        self.dual, self.point = dual, point
        self.gradient = dual.margins(point.coef) + dual.linear
        self.residual = (dual.sides * point.multipliers).sum(axis=0) - self.gradient
        self.ratios = point.multipliers / point.room
        self.weights = 1 / self.ratios.sum(axis=0)
        self.cholesky = dual.factorise(self.weights)

    def solve(self, change: Doubles) -> _Point:
        """Return the step that changes the products of room and multipliers by `change`."""
        dual, point = self.dual, self.point
        pull = change / point.room
        alpha = self.weights * (self.residual + (dual.sides * pull).sum(axis=0))
        coef = self.cholesky.solve(dual.imbalance(point.coef, point.room[0] + alpha))
        room = dual.sides * (alpha - self.weights * dual.margins(coef))
        return _Point(coef, room, pull - self.ratios * room)


def _advance(point: _Point, step: _Point, fraction: float) -> _Point:
    """Take the whole step, or `fraction` of the way to the nearest bound."""
    shrinkage = -min((step.room / point.room).min(), (step.multipliers / point.multipliers).min())
    length = fraction / max(shrinkage, fraction)
    return _Point(*(value + length * change for value, change in zip(point, step, strict=True)))


def _snap(dual: _Dual, point: _Point, affine: _Point) -> tuple[Doubles, Array, Array]:
    """Return alpha with variables put on their bounds, and masks of the lower and upper ones."""
    # The affine step removes nearly all the room of a variable that is heading for its bound
    # (El-Bakry, Tapia and Zhang, SIAM Review 36, 1994), whatever its scale.
    closing = affine.room < -0.5 * point.room
    at_lower, at_upper = closing[0], closing[-1] & ~closing[0]
    inside = np.minimum(point.room[0], dual.upper)
    return np.where(at_lower, 0.0, np.where(at_upper, dual.upper, inside)), at_lower, at_upper


def _cross_over(dual: _Dual, point: _Point, affine: _Point) -> tuple[Doubles, Doubles, bool]:
    """Put variables on their bounds and solve for the rest; say whether that is the optimum."""
    alpha, at_lower, at_upper = _snap(dual, point, affine)
    free = np.flatnonzero(~(at_lower | at_upper))
    coef, alpha[free] = _solve_face(dual, point.coef, alpha, free)

    inside = np.clip(alpha, 0, dual.upper)
    gradient = dual.margins(coef) + dual.linear
    violation = np.where(at_lower, -gradient, np.where(at_upper, gradient, np.abs(gradient)))
    rounding = 1e-11 * (inside.sum() * dual.extent + np.abs(coef))
    optimal = violation.max() <= _MARGIN_TOLERANCE * dual.margin_scale and bool(
        np.all(np.abs(dual.imbalance(coef, inside)) <= rounding)
    )
    return inside, coef, optimal


def _solve_face(
    dual: _Dual, coef: Doubles, alpha: Doubles, free: Indices
) -> tuple[Doubles, Doubles]:
    """Return the nearest weights and free variables that put the free rows on the margin."""
    if not len(free):
        return coef + dual.penalised * dual.imbalance(coef, alpha), alpha[free]
    rows = dual.signs[free, None] * dual.design[free % len(dual.design)] / dual.extent
    inverse, right = _pseudoinverse_factors(rows)
    across, along = np.split(right / dual.extent, [inverse.shape[1]])
    coef = coef - (rows @ (coef * dual.extent) + dual.linear[free]) @ inverse @ across
    if len(along):
        curvature = Cholesky((along * dual.penalised) @ along.T)
        coef += curvature.solve(along @ dual.imbalance(coef, alpha)) @ along
    return coef, alpha[free] - inverse @ (across @ dual.imbalance(coef, alpha))


def _pseudoinverse_factors(rows: Doubles) -> tuple[Doubles, Doubles]:
    """Return L and an orthogonal V, such that the pseudoinverse is (L @ V[:rank]).T.

    Two QR factorisations take a fraction of the time of an SVD, during which Ctrl-C would wait.
    """
    left, upper, order = qr(rows, mode="economic", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(upper.diagonal()) > 1e-11 * abs(upper[0, 0]))
    right, core = qr(upper[:rank, order.argsort()].T, check_finite=False)
    inverse = solve_triangular(core[:rank], left[:, :rank].T, trans="T", check_finite=False)
    return inverse.T, right.T


def _intercept(dual: _Dual, alpha: Doubles, coef: Doubles) -> float:
    """Return the intercept, or the middle of the optimal ones if no row fixes it."""
    at_lower = alpha == 0
    if not np.all(at_lower | (alpha == dual.upper)):
        return float(coef[-1])
    limits = coef[-1] - dual.signs * (dual.margins(coef) + dual.linear)
    from_below = at_lower == (dual.signs > 0)
    if from_below.all() or not from_below.any():
        return float(coef[-1])
    return float(limits[from_below].max() + limits[~from_below].min()) / 2
