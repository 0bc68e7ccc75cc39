"""Solvers that only multiply by X, for problems with too many features to factorise."""

import numpy as np
from scipy import optimize

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Rows, as_rows
from nearplane._types import Array, Doubles, Indices
from nearplane._validation import require_finite
from nearplane.linear_model._least_squares.problem import EPS, Problem, Solution


class _Design:
    """The weighted, centred X, which is never formed. Vectors are rows, one for each target."""

    def __init__(self, problem: Problem, alpha: float) -> None:
        require_finite(problem.X, "X", problem.threads)
        X, self.threads, self.alpha = problem.X, problem.threads, alpha
        self._rows = problem.rows
        self._columns = X.T if isinstance(X, np.ndarray) else as_rows(X.T.tocsr())
        self.weights = np.ones(X.shape[0]) if problem.weights is None else problem.weights
        shares = self.weights * (problem.centred / self.weights.sum())
        self.mean = self._multiply(self._columns, shares[None], np.zeros(1))[0]
        self.target_mean = shares @ problem.Y
        self.targets = np.ascontiguousarray((problem.Y - self.target_mean).T)
        self.inverse_norms = self._inverse_norms()

    def times(self, coef: Doubles) -> Doubles:
        return self._multiply(self._rows, coef, -(coef @ self.mean))

    def descent(self, residuals: Doubles, coef: Doubles) -> Doubles:
        """Minus half the gradient of the objective."""
        weighted = residuals * self.weights
        result = self._multiply(self._columns, weighted, np.zeros(len(weighted)))
        result -= weighted.sum(axis=1)[:, None] * self.mean
        if self.alpha:
            result -= self.alpha * coef
        return result

    def objective(self, residuals: Doubles, coef: Doubles) -> Doubles:
        return residuals**2 @ self.weights + (self.alpha and self.alpha * np.vecdot(coef, coef))

    def solution(self, coef: Doubles, method: str, n_iter: Indices, converged: bool) -> Solution:
        if not np.isfinite(coef).all():
            raise ValueError("Sums of X, y or sample_weight overflow float64. Scale them down.")
        intercept = self.target_mean - coef @ self.mean
        return Solution(coef, intercept, method, None, np.maximum(n_iter, 1), converged)

    def _multiply(self, rows: Rows, vectors: Doubles, constants: Doubles) -> Doubles:
        products, _ = get_backend().linear.scores(rows, vectors, constants, self.threads)
        return np.ascontiguousarray(products.T)

    def _inverse_norms(self) -> Doubles:
        """One over each penalised column's norm, or zero for a constant column."""
        total, columns = self.weights.sum(), self._columns
        if isinstance(columns, np.ndarray):
            squares = (columns - self.mean[:, None]) ** 2 @ self.weights
        else:
            means = np.repeat(self.mean, np.diff(columns.offsets))
            stored, covered = (
                self._multiply(columns._replace(values=values), self.weights[None], np.zeros(1))[0]
                for values in ((columns.values - means) ** 2, np.ones(len(means)))
            )
            full = np.diff(columns.offsets) == len(self.weights)
            squares = stored + np.maximum(total - covered, 0) * ~full * self.mean**2
        varies = squares > total * (len(self.weights) * EPS * self.mean) ** 2
        return varies / np.sqrt(np.where(varies, squares + self.alpha, 1))


@np.errstate(all="ignore")
def conjugate_gradients(
    problem: Problem, alpha: float, tol: float, max_iter: int | None
) -> Solution:
    """CGLS for all targets at once.

    Scaling the columns would change which of many exact solutions is the shortest, so without a
    penalty it is used only if the plain iteration fails.
    """
    design = _Design(problem, alpha)
    limit = max_iter or 2 * min(problem.X.shape) + 100
    coef = np.zeros((problem.Y.shape[1], problem.X.shape[1]))
    n_iter = np.zeros(len(coef), np.int64)
    scalings: list[Array] = [design.inverse_norms**2]
    if alpha == 0 and max_iter is None:
        scalings.insert(0, (design.inverse_norms > 0) * 1.0)
    converged = any(_iterate(design, coef, scaling, tol, limit, n_iter) for scaling in scalings)
    return design.solution(coef, "sparse_cg", n_iter, converged)


def _iterate(
    design: _Design, result: Doubles, scaling: Doubles, tol: float, limit: int, n_iter: Indices
) -> bool:
    """Improve `result` until no column has a cosine above `tol` with the residuals, or they end.

    Neither test depends on the units of the columns.
    """
    tol = max(tol, 16 * EPS)
    active, coef = np.arange(len(result)), result.copy()
    residuals = design.targets - design.times(coef)
    exact = tol**2 * (design.targets**2 @ design.weights)
    direction, previous = np.zeros(coef.shape), np.ones(len(coef))
    for iteration in range(limit + 1):
        descent, objective = design.descent(residuals, coef), design.objective(residuals, coef)
        steepest = np.abs(descent * design.inverse_norms).max(axis=1)
        going: Array = (steepest > tol * np.sqrt(objective)) & (objective > exact[active])
        if iteration == limit or not going.all():
            result[active] = coef
            if iteration == limit or not going.any():
                break
            active, previous, residuals = active[going], previous[going], residuals[going]
            coef, descent, direction = coef[going], descent[going], direction[going]
        scaled = descent * scaling
        size = np.vecdot(descent, scaled)
        direction *= (size / previous)[:, None]
        direction += scaled
        change = design.times(direction)
        # The exact line search keeps the objective from rising once rounding has taken over.
        step = (np.vecdot(descent, direction) / design.objective(change, direction))[:, None]
        coef += step * direction
        residuals -= step * change
        previous = size
        n_iter[active] += 1
    return not going.any()


def projected_quasi_newton(
    problem: Problem, alpha: float, tol: float, max_iter: int | None
) -> Solution:
    """Non-negative coefficients by L-BFGS-B, on columns and targets scaled to norm one."""
    design = _Design(problem, alpha)
    units = design.inverse_norms
    limit = max_iter or 15_000
    options = {"gtol": min(tol, 1e-6), "ftol": 0, "maxiter": limit, "maxfun": 20 * limit}

    def loss(scaled: Doubles, target: Doubles) -> tuple[float, Doubles]:
        coef = (scaled * units)[None]
        residuals = target - design.times(coef)
        return design.objective(residuals, coef)[0] / 2, -design.descent(residuals, coef)[0] * units

    sizes = np.sqrt(design.targets**2 @ design.weights)[:, None]
    start, bounds = np.zeros(len(units)), optimize.Bounds(0, np.inf)
    runs = [
        optimize.minimize(loss, start, (y,), "L-BFGS-B", True, bounds=bounds, options=options)
        for y in design.targets / np.where(sizes > 0, sizes, 1)
    ]
    coef = np.array([run.x for run in runs]) * units * sizes
    n_iter = np.array([run.nit for run in runs])
    return design.solution(coef, "lbfgs", n_iter, all(run.status != 1 for run in runs))
