"""The outer loop: a Newton step, a line search and a stopping rule that ignores column scales."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearplane._types import Doubles
from nearplane.linear_model._newton.cholesky import require_representable

# From coefficients to the loss, its gradient, and an array of its curvatures, for the steps.
Evaluate = Callable[[Doubles], tuple[float, Doubles, Any]]

# Relative changes of the objective below this may be rounding error.
_NOISE = 1e-13
# A line search ends when this share of the slope is left.
_SLOPE_LEFT = 0.2
_MAX_TRIALS = 30
# Under L1, gradients that miss the penalty by less than this share need no second look.
_BALANCED = 1e-3


class Penalty(NamedTuple):
    """l1 |w| + l2 |w|^2 / 2, on all rows of the coefficients but the last, the intercept."""

    l1: float
    l2: float
    fit_intercept: bool

    @property
    def absent(self) -> bool:
        return self.l1 == self.l2 == 0


class Point(NamedTuple):
    """The whole objective at `coef`, and the gradient of its smooth part."""

    coef: Doubles
    value: float
    gradient: Doubles
    state: Any


class Steps(Protocol):
    # The last Hessian of the loss, if it was formed.
    hessian: Doubles | None = None

    def find(self, point: Point, target: float) -> Doubles:
        """Return a step towards the minimum of a quadratic model.

        It may be rough, but must not promise a decrease below `target` if much more is possible.
        """

    def review(self, length: float, slow: bool) -> None:
        """Learn what multiple of the last step was best, and if the end game is going slowly."""
        return


@dataclass(frozen=True)
class Options:
    # The predicted decrease, as a share of the objective, at which to take one last step.
    precision: float
    max_iter: int
    # If given, `precision` is a share of this instead.
    unit: float | None = None
    # A value to stop below, for an objective that can fall to zero without having a minimum.
    low_enough: float = -math.inf
    # Receives the coefficients after each iteration.
    watch: Callable[[Doubles], None] = lambda coef: None
    # How far below `precision` to go on while the objective falls beyond the last step.
    patience: float = 1e-5
    # Whether the rows near the boundary are known to outnumber the columns by far.
    crowded: bool = False

    @property
    def takes_short_cuts(self) -> bool:
        """A run of a few iterations is plain Newton steps, so that it can be resumed exactly."""
        return self.max_iter > 10


class Result(NamedTuple):
    coef: Doubles
    n_iter: int
    converged: bool
    # The objective, the step and the Hessian of the last iteration.
    value: float
    step: Doubles | None = None
    hessian: Doubles | None = None


class _Trial(NamedTuple):
    length: float
    value: float
    slope: float


class Objective:
    """A loss plus a penalty."""

    def __init__(self, evaluate: Evaluate, penalty: Penalty) -> None:
        self._evaluate, self.penalty = evaluate, penalty

    def at(self, coef: Doubles) -> Point:
        l1, l2, fit_intercept = self.penalty
        value, gradient, state = self._evaluate(coef)
        weights = coef[:-1]
        if not fit_intercept:
            gradient[-1] = 0
        if l2:
            gradient[:-1] += l2 * weights
            value += l2 * float(np.vdot(weights, weights)) / 2
        if l1:
            value += l1 * float(np.abs(weights).sum())
        return Point(coef, value, gradient, state)

    def slope(self, point: Point, step: Doubles) -> float:
        """Return the derivative along `step`, on arriving at `point`."""
        slope = float(np.vdot(point.gradient, step))
        if l1 := self.penalty.l1:
            moving = np.flatnonzero(step[:-1] != 0)
            weights, moves = point.coef.take(moving), step.take(moving)
            slope += l1 * float(np.vdot(np.sign(np.where(weights, weights, -moves)), moves))
        return slope

    def decrement(self, point: Point, step: Doubles) -> float:
        """Return the decrease that `step` would give if the smooth part were linear."""
        change = float(np.vdot(point.gradient, step))
        if l1 := self.penalty.l1:
            weights = point.coef[:-1]
            change += l1 * float((np.abs(weights + step[:-1]) - np.abs(weights)).sum())
        return -change


def imbalance(point: Point, l1: float) -> float:
    """Return the most by which the gradient along a weight misses what the L1 penalty balances."""
    weights, slopes = point.coef[:-1], point.gradient[:-1]
    misses = np.where(weights, np.abs(slopes + l1 * np.sign(weights)), np.abs(slopes) - l1)
    return float(misses.max())


def minimise(objective: Objective, steps: Steps, point: Point, options: Options) -> Result:
    """Iterate from `point` until the decrease that Newton's method predicts is negligible."""
    previous, length = math.inf, 1.0
    for n_iter in range(1, options.max_iter + 1):
        target = options.precision * (options.unit or point.value)
        step = steps.find(point, target)
        decrement = objective.decrement(point, step)
        require_representable(decrement + point.value)
        final = reached = None
        if abs(decrement) <= 2 * target or previous / 2 < decrement < _NOISE * point.value:
            reached = objective.at(point.coef + step)
            final = _last_point(objective, point, reached, step, options.patience * target)
        if final:
            point, finished = final, True
        else:
            # While rows are still leaving the boundary in numbers, each step falls short alike.
            early = options.takes_short_cuts and length > 1.5 and decrement > 0.07 * point.value
            guess = min(length, 2.0) if early else 1.0
            point, length = _search_line(objective, point, step, decrement, guess, reached)
            steps.review(length, previous / 4 < decrement < 1e-3 * point.value)
            # Far from the origin, rounding in the scores can hide a decrease well above _NOISE.
            stalled = not length and abs(decrement) < max(1e-8 * point.value, 2 * target)
            finished = stalled or point.value < options.low_enough
        options.watch(point.coef)
        if finished:
            return Result(point.coef, n_iter, True, point.value, step, steps.hessian)
        previous = decrement
    return Result(point.coef, options.max_iter, False, point.value)


def _last_point(
    objective: Objective, start: Point, point: Point, step: Doubles, least: float
) -> Point | None:
    """Return where to end, or None if the objective at `point`, after `step`, belies the model.

    An outlier on its own side makes the model stiff and its promise small, until it is further
    out: then the other rows get their say.
    """
    decrement, noise = objective.decrement(start, step), _NOISE * start.value
    l1, l2, _ = objective.penalty
    miss = l1 and imbalance(point, l1)
    # The weights' sizes add up to less than value / l1, so a small miss bounds the gap by itself.
    if decrement > max(least, noise) and not miss < _BALANCED * l1:
        if not -0.15 < objective.slope(point, step) / decrement < 3:
            return None
        # Under L1, weights can slide far along a valley in which no one step gains much.
        if l1 and miss * np.abs(point.coef[:-1]).sum() > 0.02 * point.value:
            return None
        # Under L2, |gradient|^2 / (2 l2) bounds the gap. If that says too little, look for a row
        # that lost much of its curvature over so small a step: it may be holding the others back.
        steep = not l1 and 0 < 1e-4 * l2 * point.value < np.vdot(point.gradient, point.gradient)
        if steep and np.any((0.85 * start.state > point.state) & (point.state > 1e-20)):
            return None
    return point if point.value <= start.value + max(decrement, 10 * noise) else start


def _search_line(
    objective: Objective,
    start: Point,
    step: Doubles,
    decrement: float,
    guess: float,
    reached: Point | None,
) -> tuple[Point, float]:
    """Return a point near the minimum along `step`, and the multiple of `step` that reaches it.

    It also looks beyond the step: on nearly separable classes that halves the iterations.
    It tries the multiple `guess` first. `reached` is the end of the step, if that is known.
    """
    best, best_length = start, 0.0
    low, high = _Trial(0.0, start.value, -decrement), None
    # The objective cannot go below zero, so a step that promises far more is far too long.
    length = min(guess, 4 * start.value / decrement) if decrement > 0 else 0.0
    # Late steps under an L1 penalty gain too little from going further to repay the trial.
    sparing = objective.penalty.l1 and decrement < 0.1 * start.value and reached is None
    longest = 1.0 if sparing else math.inf
    length = min(length, longest)
    for trial in range(_MAX_TRIALS if decrement > 0 else 0):
        coef, heading = start.coef + length * step, step
        if length > 1 and objective.penalty.l1:
            # Weights that the step takes to zero stay there.
            heading = step.copy()
            zeroed = start.coef[:-1] == -step[:-1]
            coef[:-1][zeroed] = heading[:-1][zeroed] = 0
        point = reached if reached and length == 1 else objective.at(coef)
        slope = objective.slope(point, heading)
        if point.value <= best.value + _NOISE * start.value:
            best, best_length = point, length
            if abs(slope) <= _SLOPE_LEFT * decrement or (slope < 0 and length >= longest):
                break
        if best_length and trial >= 7:
            break
        if slope < 0:
            low = _Trial(length, point.value, slope)
        else:
            high = _Trial(length, point.value, slope)
        if high is None:
            length = min(length * 1.25 / max(1 + slope / decrement, 0.3), longest)
        else:
            length = _interpolate(low, high)
    return best, best_length


def _interpolate(low: _Trial, high: _Trial) -> float:
    """Guess the minimum between a falling point and a rising one.

    The slope is taken to change along one ramp, centred where the tangents meet. That is exact
    for a parabola, and for the sudden wall that a hinge puts in a step's way.
    """
    width, rise = high.length - low.length, high.slope - low.slope
    if not math.isfinite(rise + high.value):
        return low.length + width / 100
    centre = 0.5
    if width * rise > 1e3 * _NOISE * low.value:
        centre = min(max((high.slope - (high.value - low.value) / width) / rise, 0), 1)
    reach = min(centre, 1 - centre)
    share = centre - reach - 2 * reach * low.slope / rise
    return low.length + width * min(max(share, 0.003), 0.95)
