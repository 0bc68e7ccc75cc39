"""Levenberg-Marquardt damping, for models that are flat where the loss is not."""

from abc import abstractmethod

from nearplane._types import Doubles
from nearplane.linear_model._newton.driver import Point, Steps
from nearplane.linear_model._newton.sampling import Leverage

# Damping this weak cannot make a large decrease look negligible.
_HARMLESS = 1e-3


class DampedSteps(Steps):
    """Adds a share of each column's typical curvature for as long as steps overshoot.

    A rare column whose few rows are all far from the boundary has almost no curvature. Its step
    is then huge, and the line search has to cut the step of every other column along with it.
    """

    def __init__(self, leverage: Leverage, share: float) -> None:
        self._leverage, self._share = leverage, share

    def find(self, point: Point, target: float) -> Doubles:
        while True:
            step, gain = self._find_damped(point, target)
            if gain > target or self._share <= _HARMLESS:
                return step
            self._share /= 30

    def review(self, length: float, slow: bool) -> None:
        if length < 0.4:
            self._share = max(8 * self._share, _HARMLESS)
        elif length > 0.8:
            self._share /= 4

    def _damping(self, curvatures: Doubles) -> Doubles | float:
        """Return what to add to the diagonal of the Hessian, for each column."""
        if not self._share:
            return 0.0
        squares = self._leverage.column_squares
        return squares * (self._share * curvatures.sum() / len(curvatures) / squares[-1])

    @abstractmethod
    def _find_damped(self, point: Point, target: float) -> tuple[Doubles, float]:
        """Return a step, and the decrease that the damped model predicts for it."""
