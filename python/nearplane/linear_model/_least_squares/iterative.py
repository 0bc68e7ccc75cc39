"""Solvers that only multiply by X, for problems with too many features to factorise."""

import numpy as np
lazy from scipy import optimize

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Rows, as_rows
from nearplane._types import Array, Doubles, Features, Indices
from nearplane._validation import require_finite
from nearplane.linear_model._least_squares.factors import EPS
from nearplane.linear_model._least_squares.problem import Problem, Solution

# Testing for convergence costs half an iteration.
_TEST_INTERVAL = 4
_TINY = np.finfo(np.float64).tiny


class _Design:
    """The weighted, centred X, which is never formed. Vectors are rows, one for each target."""

    def __init__(self, problem: Problem, alpha: float) -> None:
        X, Y, weights = problem.X, problem.Y, problem.weights
        self.threads, self.alpha = problem.threads, alpha
        require_finite(X, "X", self.threads)
        if not isinstance(X, np.ndarray):
            # Sorting the rows by length makes the end of each loop predictable.
            order = np.argsort(np.diff(X.indptr).astype(np.uint16), kind="stable")
            X, Y = X[order].astype(np.float64, copy=False), Y[order]
            weights = None if weights is None else weights[order]
        self._rows, self._transposed = as_rows(X), X.T
        # With several targets, the back end's product repays the cost of transposing.
        transposes = Y.shape[1] > 2 and not isinstance(X, np.ndarray)
        self._columns = as_rows(X.T.tocsr()) if transposes else None
        self._weighted = weights is not None
        self.weights = np.ones(len(Y)) if weights is None else weights
        shares = self.weights * (problem.centred / self.weights.sum())
        self.mean, self.target_mean = self._transposed @ shares, shares @ Y
        self.targets = np.ascontiguousarray((Y - self.target_mean).T)
        self.norms = self._column_norms(X)
        self.inverse_norms = (self.norms > 0) / np.where(self.norms > 0, self.norms, 1)

    def times(self, coef: Doubles) -> Doubles:
        return self._multiply(self._rows, coef, -(coef @ self.mean))

    def descent(self, residuals: Doubles, coef: Doubles) -> Doubles:
        """Minus half the gradient of the objective."""
        weighted = residuals * self.weights if self._weighted else residuals
        if self._columns is None:
            result = np.array([self._transposed @ row for row in weighted])
        else:
            result = self._multiply(self._columns, weighted, np.zeros(len(weighted)))
        result -= weighted.sum(axis=1)[:, None] * self.mean
        if self.alpha:
            result -= self.alpha * coef
        return result

    def objective(self, residuals: Doubles, coef: Doubles) -> Doubles:
        squares = np.vecdot(residuals, residuals * self.weights if self._weighted else residuals)
        return squares + self.alpha * np.vecdot(coef, coef) if self.alpha else squares

    def solution(self, coef: Doubles, method: str, n_iter: Indices, converged: bool) -> Solution:
        if not (np.isfinite(coef).all() and np.isfinite(self.norms).all()):
            raise ValueError("Sums of X, y or sample_weight overflow float64. Scale them down.")
        intercept = self.target_mean - coef @ self.mean
        return Solution(coef, intercept, method, None, np.maximum(n_iter, 1), converged)

    def _multiply(self, rows: Rows, vectors: Doubles, constants: Doubles) -> Doubles:
        products, _ = get_backend().linear.scores(rows, vectors, constants, self.threads)
        return np.ascontiguousarray(products.T)

    def _column_norms(self, X: Features) -> Doubles:
        """With the penalty included, but zero for a constant column."""
        dense, offsets = isinstance(X, np.ndarray), self.weights.sum() * self.mean**2
        squared = X * X if dense else type(X)((X.data**2, X.indices, X.indptr), X.shape)
        squares = squared.T @ self.weights - offsets
        # Only a column that is stored nearly in full can lose its digits to its mean.
        if len(cancelled := np.flatnonzero(squares < 1e-4 * offsets)):
            columns = X[:, cancelled] if dense else X[:, cancelled].toarray()
            squares[cancelled] = self.weights @ (columns - self.mean[cancelled]) ** 2
        varies = squares > offsets * (len(self.weights) * EPS) ** 2
        return np.sqrt(squares + self.alpha) * varies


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
    """Improve `result` in place; return whether every target converged."""
    active, coef = np.arange(len(result)), result.copy()
    target_norms = np.sqrt(design.targets**2 @ design.weights)
    residuals = design.targets - design.times(coef)
    direction, previous = np.zeros(coef.shape), np.ones(len(coef))
    for iteration in range(limit + 1):
        descent = design.descent(residuals, coef)
        if iteration % _TEST_INTERVAL == 0 or iteration == limit:
            going = ~_converged(design, coef, residuals, descent, target_norms[active], tol)
            if iteration == limit or not going.all():
                result[active] = coef
                n_iter[active[~going | (iteration == limit)]] += iteration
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
        curvature = np.maximum(design.objective(change, direction), _TINY)
        step = (np.vecdot(descent, direction) / curvature)[:, None]
        coef += step * direction
        residuals -= step * change
        previous = np.maximum(size, _TINY)
    return not going.any()


def _converged(
    design: _Design, coef: Doubles, residuals: Doubles, descent: Doubles, sizes: Doubles, tol: float
) -> Array:
    """Whether `coef` would be exact if the columns changed by a share `tol` of their own norms.

    So the test does not depend on their units. NaN counts as converged, and is reported later.
    """
    tol = max(tol, 64 * EPS)
    misfit = np.sqrt(design.objective(residuals, coef))
    cosines = descent * design.inverse_norms
    if design.alpha:
        # A penalty keeps the residuals large, so only a bound on all the columns together is tight.
        return ~(np.sqrt(np.vecdot(cosines, cosines)) > tol * misfit)
    fits_exactly = misfit <= tol * (sizes + np.abs(coef) @ design.norms)
    return fits_exactly | ~(np.abs(cosines).max(axis=1) > tol * misfit)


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
