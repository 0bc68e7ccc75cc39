"""Newton steps from a Hessian that is formed and factorised."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearplane._types import Doubles
from nearplane.linear_model._newton.cholesky import Cholesky
from nearplane.linear_model._newton.driver import Penalty, Point, Steps
from nearplane.linear_model._newton.lasso import minimise_quadratic

# From a point's state and a number of rows to sample, which may be infinite, to a new matrix.
Hessian = Callable[[Any, float], Doubles]


def add_penalty(hessian: Doubles, penalty: Penalty, n_scores: int) -> Doubles:
    """Add the L2 term, and cut loose an intercept that is not fitted; in place."""
    hessian.reshape(-1)[:: len(hessian) + 1][:-n_scores] += penalty.l2
    if not penalty.fit_intercept:
        hessian[-n_scores:] = hessian[:, -n_scores:] = 0
    return hessian


class FactorisedSteps(Steps):
    """With m sampled rows and p unknowns, each step leaves about p / m of the gap."""

    def __init__(self, form: Hessian, penalty: Penalty, budget: float, n_rows: int) -> None:
        self._form, self._penalty = form, penalty
        self._budget, self._n_rows = budget, n_rows

    def review(self, length: float, slow: bool) -> None:
        if length < 0.2 or slow:
            self._budget *= 4

    def find(self, point: Point, target: float) -> Doubles:
        exact = 2 * self._budget >= self._n_rows
        self.hessian = self._form(point.state, np.inf if exact else self._budget)
        n_scores = point.coef.shape[1]
        hessian = add_penalty(self.hessian.copy(), self._penalty, n_scores)
        if n_scores > 1:
            self._hold_class_sums(hessian, n_scores)
        if self._penalty.l1:
            coef, l1 = point.coef.copy(), np.full(len(hessian), self._penalty.l1)
            l1[-n_scores:] = 0
            minimise_quadratic(hessian, point.gradient.ravel(), l1, coef.ravel())
            return coef - point.coef
        step = Cholesky(hessian).solve(-point.gradient.ravel()).reshape(point.coef.shape)
        if (
            self._penalty.absent
            and not exact
            and -np.vdot(point.gradient, step) < 1e-5 * point.value
        ):
            self._budget = np.inf  # Standard errors need the last Hessian to be exact.
            return self.find(point, target)
        return step

    def _hold_class_sums(self, hessian: Doubles, n_classes: int) -> None:
        """Give curvature to adding one number to all classes, which softmax cannot see.

        The sums are zero at the optimum and stay so, unless an L1 penalty has a say.
        """
        n_columns = len(hessian) // n_classes
        held = np.arange(n_columns - 1 if self._penalty.l1 else 0, n_columns)
        scales = hessian.diagonal().reshape(n_columns, n_classes).sum(axis=1)[held] / n_classes**2
        hessian.reshape((n_columns, n_classes) * 2)[held, :, held, :] += scales[:, None, None]
