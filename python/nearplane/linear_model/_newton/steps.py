"""Newton steps from a Hessian that is formed and factorised."""

import numpy as np

from nearplane._types import Doubles
from nearplane.linear_model._newton.cholesky import Cholesky
from nearplane.linear_model._newton.driver import Penalty, Point, Steps
from nearplane.linear_model._newton.lasso import minimise_quadratic
from nearplane.linear_model._newton.loss import RowLoss
from nearplane.linear_model._newton.sampling import RowSampler


def add_penalty(hessian: Doubles, penalty: Penalty, n_scores: int) -> Doubles:
    """Add the L2 term, and cut loose an intercept that is not fitted; in place."""
    hessian.reshape(-1)[:: len(hessian) + 1][:-n_scores] += penalty.l2
    if not penalty.fit_intercept:
        hessian[-n_scores:] = hessian[:, -n_scores:] = 0
    return hessian


class FactorisedSteps(Steps):
    """For points whose state is the Hessian of the loss."""

    def __init__(self, penalty: Penalty) -> None:
        self._penalty = penalty

    def find(self, point: Point, target: float) -> Doubles:
        return self._step(point, point.state)

    def _step(self, point: Point, of_loss: Doubles) -> Doubles:
        self.hessian = of_loss
        n_scores = point.coef.shape[1]
        hessian = add_penalty(of_loss.copy(), self._penalty, n_scores)
        if n_scores > 1:
            self._hold_class_sums(hessian, n_scores)
        if self._penalty.l1:
            coef, l1 = point.coef.copy(), np.full(len(hessian), self._penalty.l1)
            l1[-n_scores:] = 0
            minimise_quadratic(hessian, point.gradient.ravel(), l1, coef.ravel())
            return coef - point.coef
        return Cholesky(hessian).solve(-point.gradient.ravel()).reshape(point.coef.shape)

    def _hold_class_sums(self, hessian: Doubles, n_classes: int) -> None:
        """Give curvature to adding one number to all classes, which softmax cannot see.

        The sums are zero at the optimum and stay so, unless an L1 penalty has a say.
        """
        n_columns = len(hessian) // n_classes
        held = np.arange(n_columns - 1 if self._penalty.l1 else 0, n_columns)
        scales = hessian.diagonal().reshape(n_columns, n_classes).sum(axis=1)[held] / n_classes**2
        hessian.reshape((n_columns, n_classes) * 2)[held, :, held, :] += scales[:, None, None]


class SampledSteps(FactorisedSteps):
    """With m sampled rows and p unknowns, each step leaves about p / m of the gap."""

    def __init__(self, loss: RowLoss, sampler: RowSampler, penalty: Penalty, n_scores: int) -> None:
        super().__init__(penalty)
        self._loss, self._sampler = loss, sampler
        # Thirty rows an unknown, and more while they cost little beside a pass over all rows.
        size = loss.design.n_columns * n_scores
        self._budget = max(30 * size, min(2e7 / size**2, 4000), loss.design.n_rows / (size + 30))
        self._misled = False

    def review(self, length: float, slow: bool) -> None:
        if self._misled and (length < 0.2 or slow):
            self._budget *= 4
        if length < 0.6 or slow:
            self._sampler.refocus()
            self._misled = True

    def find(self, point: Point, target: float) -> Doubles:
        loss, exact = self._loss, 2 * self._budget >= self._loss.design.n_rows
        budget = np.inf if exact else self._budget
        sample = loss.sample(loss.curvatures(point.state), self._sampler, budget)
        step = self._step(point, loss.hessian(point.state, *sample))
        if (
            self._penalty.absent
            and not exact
            and -np.vdot(point.gradient, step) < 1e-5 * point.value
        ):
            self._budget = np.inf  # Standard errors need the last Hessian to be exact.
            return self.find(point, target)
        return step
