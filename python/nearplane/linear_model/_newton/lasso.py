"""Newton steps under an L1 penalty: coordinate descent on the quadratic model."""

import numpy as np
from scipy.sparse import csr_array

from nearplane._backend import get_backend
from nearplane._backend.contract.loss import QuadraticModel
from nearplane._types import Doubles, Features, Indices
from nearplane.linear_model._newton.cholesky import Cholesky
from nearplane.linear_model._newton.damping import DampedSteps
from nearplane.linear_model._newton.design import Design
from nearplane.linear_model._newton.driver import Penalty, Point, imbalance
from nearplane.linear_model._newton.loss import RowLoss
from nearplane.linear_model._newton.sampling import Leverage

_MAX_ROUNDS = 20
_SWEEPS_A_ROUND = 6
# So few can usually be swept to the last digits in less time than it takes to call LAPACK.
_FEW_UNKNOWNS = 40
_MAX_SWEEPS = 300
# Descent that needs more sweeps than this is left for the Hessian of the working set, if it fits.
_PATIENT_SWEEPS = 60
_MAX_WORKING_SET = 1500
# A sweep that gains this share of the average is no part of a steady crawl.
_SURELY_ARRIVED = 1e-3
# Leaving out a column that the others nearly reproduce cancels this large a part of the inverse.
_MAX_INFLATION = 1e10


def _per_feature(strength: float, n_columns: int) -> Doubles:
    strengths = np.full(n_columns, strength)
    strengths[-1] = 0
    return strengths


def _movable(coef: Doubles, gradient: Doubles, l1: Doubles) -> Indices:
    """Return the flat positions that are not zero, or that the penalty cannot hold there."""
    return np.flatnonzero((coef != 0) | (np.abs(gradient) > l1))


class CoordinateSteps(DampedSteps):
    """Descends on the columns of the design, so that the Hessian is never formed."""

    def __init__(self, loss: RowLoss, leverage: Leverage, penalty: Penalty) -> None:
        super().__init__(leverage, 0.1)
        self._loss = loss
        self._l1 = _per_feature(penalty.l1, loss.design.n_columns)
        self._l2 = _per_feature(penalty.l2, loss.design.n_columns)
        self._least_gain = 0.2

    def review(self, length: float, slow: bool) -> None:
        super().review(length, slow)
        if slow and length > 0.8:
            self._least_gain = max(self._least_gain / 2, 0.02)

    def _find_damped(self, point: Point, target: float) -> tuple[Doubles, float]:
        loss, coef = self._loss, point.coef.copy()
        design, weights = loss.design, point.state[0]
        if loss.softmax:
            weights = np.ones(design.n_rows) if loss.weights is None else loss.weights
        elif 0 < len(rows := weights.nonzero()[0]) < len(weights) / 3:
            design, weights = design.subset(rows), weights[rows]
        # Damping is an L2 penalty about the present point.
        l2 = self._l2 + self._damping(loss.curvatures(point.state))
        gradient = point.gradient - l2[:, None] * coef
        probabilities = point.state if loss.softmax else None
        model = QuadraticModel(design.columns, weights, probabilities, gradient, self._l1, l2)
        order = self._working_set(point)
        fits = 0 < len(order) <= _MAX_WORKING_SET
        sweeps = _patience(model, order, design) if fits else _MAX_SWEEPS
        descend = get_backend().loss.descend_l1
        gain, done = descend(model, order, coef, self._least_gain, sweeps)
        # Descent can also crawl so slowly that it seems to have arrived.
        if fits and done and gain <= target and imbalance(point, self._l1[0]) > 0.05 * self._l1[0]:
            coef[:] = point.coef
            gain, done = descend(model, order, coef, _SURELY_ARRIVED, sweeps)
        if fits and not done:
            hessian = _working_hessian(model, order, design)
            values, l1 = coef.ravel()[order], self._l1[order // coef.shape[1]]
            slopes = point.gradient.ravel()[order] + hessian @ (values - point.coef.ravel()[order])
            gain += minimise_quadratic(hessian, slopes, l1, values)
            coef.ravel()[order] = values
        return coef - point.coef, gain

    def _working_set(self, point: Point) -> Indices:
        """Let the support at most double, so that early, poor models stay cheap."""
        order = _movable(point.coef, point.gradient, self._l1[:, None])
        held, columns = point.coef.ravel()[order] != 0, order // point.coef.shape[1]
        size = 2 * np.count_nonzero(held) + 100 * point.coef.shape[1]
        if len(order) <= size:
            return order
        excess = np.abs(point.gradient.ravel()[order]) - self._l1[columns]
        promise = np.where(held, np.inf, excess**2 / self._leverage.column_squares[columns])
        best = np.flatnonzero(promise >= np.partition(promise, -size)[-size])
        return order[best[np.argsort(-promise[best], kind="stable")[:size]]]


def _patience(model: QuadraticModel, order: Indices, design: Design) -> int:
    """Return the sweeps to try before turning to the Hessian of the working set."""
    if model.probabilities is not None or design.dense:
        return _PATIENT_SWEEPS
    # Rough times in nanoseconds. An exact step also spares later ones, so it need not be as quick.
    offsets = model.columns.offsets
    stored = float((offsets[order + 1] - offsets[order]).sum())
    exact = 1e6 + stored**2 / design.n_rows + len(order) ** 3 / 6
    return int(min(exact / (2 * stored + 30 * len(order)) / 3, _PATIENT_SWEEPS)) + 1


def _working_hessian(model: QuadraticModel, order: Indices, design: Design) -> Doubles:
    """Return the model's Hessian with respect to the flat positions in `order`."""
    features, classes = np.divmod(order, model.gradient.shape[1])
    hessian, step = np.diag(model.l2[features]), (1 << 19) // len(order)
    if not design.dense:
        matrix = csr_array(model.columns[:3], shape=(len(model.l1), len(model.weights)))
        matrix = matrix[features].tocsc()
        if model.probabilities is None:
            part = Design(matrix.T, np.zeros(len(order)), design.threads)
            hessian += part.gram(model.weights, None)[:-1, :-1]
            return hessian

    def product(left: Features, right: Features) -> Doubles:
        return left @ right.T if design.dense else (left @ right.T).toarray()

    for begin in range(0, len(model.weights), step):
        rows = slice(begin, begin + step)
        block = design.take_columns(rows, features).T if design.dense else matrix[:, rows]
        block = block * np.sqrt(model.weights[rows])
        if model.probabilities is None:
            hessian += product(block, block)
        else:
            scaled = block * model.probabilities[classes, rows]
            same_class = classes == classes[:, None]
            hessian += product(scaled, block) * same_class - product(scaled, scaled)
    return hessian


def minimise_quadratic(hessian: Doubles, gradient: Doubles, l1: Doubles, coef: Doubles) -> float:
    """Move the flat `coef`, where the smooth part has `gradient`, to the minimum; return the gain.

    Coordinate descent finds the signs, and a linear system then the values, which descent alone
    would take very long over when columns are correlated.
    """
    size, gradient, total = len(hessian), gradient.copy(), 0.0
    # A weight that no row cares about gets the curvature at which one step takes it to zero.
    idle = np.flatnonzero((hessian.diagonal() <= 0) & (coef != 0))
    hessian[idle, idle] = l1[idle] / np.abs(coef[idle])
    descend = get_backend().loss.descend_quadratic
    if size <= _FEW_UNKNOWNS:
        total, done = descend(hessian, gradient, l1, np.arange(size), coef, 1e-14, 100)
        if done:
            return total
    for _round in range(_MAX_ROUNDS):
        order = _movable(coef, gradient, l1)
        gain, _ = descend(hessian, gradient, l1, order, coef, 0.03, _SWEEPS_A_ROUND)
        gain += _solve_with_signs(hessian, gradient, l1, coef)
        total += gain
        if gain <= 1e-3 * total or not np.any((np.abs(gradient) > l1) & (coef == 0)):
            break
    return total


def _solve_with_signs(hessian: Doubles, gradient: Doubles, l1: Doubles, coef: Doubles) -> float:
    """Minimise with no change of sign, updating `coef` and `gradient`; return the gain."""
    total = 0.0
    while len(free := np.flatnonzero(coef)):
        rows, start = hessian[free], coef[free]
        signs = np.sign(start)
        pull = -gradient[free] - l1[free] * signs
        coef[free], arrived = _walk(Cholesky(rows[:, free]), pull, start, signs * (l1[free] > 0))
        step = coef[free] - start
        change = step @ rows
        gradient += change
        total += float(step @ (pull - change[free] / 2))
        if arrived:
            break
    return total


def _walk(factor: Cholesky, pull: Doubles, start: Doubles, signs: Doubles) -> tuple[Doubles, bool]:
    """Head for the minimum, leaving at zero each value that would lose its sign, if it has one.

    That takes an outer product off the inverse. Once those have cost too many digits, this returns
    False with the point reached.
    """
    values, step = start.copy(), factor.solve(pull)
    moving, products = np.ones(len(start), bool), np.empty((0, len(start)))
    while True:
        overshoot = -step * signs * moving / np.maximum(values * signs, 1e-200)
        first = overshoot.argmax()
        if not overshoot[first] > 1:
            return values + step, True
        values += step / overshoot[first]
        step *= 1 - 1 / overshoot[first]
        values[first], moving[first] = 0, False
        column = factor.solve(np.eye(1, len(start), first)[0])
        column -= products[:, first] @ products
        if not 0 < column[first] * factor.diagonal[first] < _MAX_INFLATION:
            return values, False
        step = (step - step[first] / column[first] * column) * moving
        products = np.vstack([products, column / column[first] ** 0.5])
