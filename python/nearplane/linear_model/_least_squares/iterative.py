"""Solvers that only multiply by X, for problems with too many features to factorise."""

from dataclasses import replace

import numpy as np
from scipy import sparse
lazy from scipy import optimize

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Csr, as_rows
from nearplane._backend.contract.linear import CglsProblem
from nearplane._types import Array, Doubles, Features, Indices
from nearplane._validation import require_finite
from nearplane.linear_model._least_squares.factors import EPS
from nearplane.linear_model._least_squares.problem import Problem, Solution

# A row that counts for much less would be left with a larger residual than the others.
_LEAST_ROW_FACTOR = 1 / 64
# Later rounds find few rows.
_PEELING_ROUNDS = 8
# In units of `tol`. The bound that is held to this is rarely tight.
_TRUSTED_ERROR = 100


class _Design:
    """The weighted, centred X, which is never formed. Vectors are rows, one for each target."""

    def __init__(self, problem: Problem, alpha: float) -> None:
        X, Y, weights = problem.X, problem.Y, problem.weights
        self.threads, self.alpha = problem.threads, alpha
        require_finite(X, "X", self.threads)
        if not isinstance(X, np.ndarray):
            X = X.astype(np.float64, copy=False)
        self.rows, self._transposed = as_rows(X), X.T
        self.weights = np.ones(len(Y)) if weights is None else weights
        shares = self.weights * (problem.centred / self.weights.sum())
        self.mean, self.target_mean = self._transposed @ shares, shares @ Y
        self.targets = np.ascontiguousarray((Y - self.target_mean).T)
        self.norms = self._column_norms(X)
        self.inverse_norms = (self.norms > 0) / np.where(self.norms > 0, self.norms, 1)

    def loss(self, coef: Doubles, target: Doubles) -> tuple[float, Doubles]:
        """Half the objective, and its gradient."""
        passes, constant = get_backend().linear, -(coef[None] @ self.mean)
        errors = passes.scores(self.rows, coef[None], constant, self.threads)[0][:, 0] - target
        weighted, shrinkage = errors * self.weights, self.alpha * coef
        gradient = self._transposed @ weighted - weighted.sum() * self.mean + shrinkage
        return float(errors @ weighted + shrinkage @ coef) / 2, gradient

    def solution(self, coef: Doubles, method: str, n_iter: Indices, converged: bool) -> Solution:
        if not (np.isfinite(coef).all() and np.isfinite(self.norms).all()):
            raise ValueError("Sums of X, y or sample_weight overflow float64. Scale them down.")
        intercept = self.target_mean - coef @ self.mean
        return Solution(coef, intercept, method, None, np.maximum(n_iter, 1), converged)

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

    Scaling the columns leads out of the span of the rows, and only a penalty leads back. So with a
    weak one or none it is used only if the plain iteration fails, and otherwise it is checked.
    """
    design = _Design(problem if alpha else _with_even_rows(problem), alpha)
    limit = max_iter or 2 * min(problem.X.shape) + 100
    scaled, largest = design.inverse_norms**2, design.norms.max(initial=0)
    # Any constant gives the same steps, and this one keeps their sums in range.
    plain = (scaled > 0) / (largest**2 or 1)
    plain_first = [plain] if max_iter else [plain, scaled]
    # Where the penalty dwarfs every column, even zero coefficients would pass the test at `tol`.
    strict = tol * np.sqrt(max(1 - alpha / largest**2, 0)) if alpha and largest else tol

    def iterate(targets: Doubles, scalings: list[Doubles]) -> tuple[Doubles, Indices, Array]:
        assert isinstance(design.rows, Csr)
        coef, n_iter = np.zeros((len(targets), len(scaled))), np.zeros(len(targets), np.int64)
        for scaling in scalings:
            system = CglsProblem(targets, design.weights, design.mean, design.norms, scaling, alpha)
            steps, converged = get_backend().linear.cgls(
                design.rows, system, coef, max(strict, 64 * EPS), limit, design.threads
            )
            n_iter += steps
            if converged.all():
                break
        return coef, n_iter, converged

    # Relative to the coefficients, what scaling leaves behind is about tol * norm^2 / alpha.
    is_strong = 2 * np.count_nonzero(scaled * alpha * _TRUSTED_ERROR > 1) > np.count_nonzero(scaled)
    coef, n_iter, converged = iterate(design.targets, [scaled] if is_strong else plain_first)
    if is_strong:
        # The gradient over alpha bounds the error of the coefficients.
        gradients = [design.loss(*pair)[1] for pair in zip(coef, design.targets, strict=True)]
        errors = np.linalg.norm(gradients, axis=1) / alpha
        allowed = _TRUSTED_ERROR * tol * np.linalg.norm(coef, axis=1)
        if len(doubtful := np.flatnonzero(errors > allowed)):
            again, steps, ended = iterate(design.targets[doubtful], plain_first)
            better = doubtful[ended]
            coef[better], n_iter[better], converged[better] = again[ended], steps[ended], True
    return design.solution(coef, "sparse_cg", n_iter, bool(converged.all()))


def _with_even_rows(problem: Problem) -> Problem:
    """Give long rows less weight, which speeds up iteration, where that cannot change the answer.

    Without a penalty, a row that has a column to itself is fitted exactly whatever its weight. So
    is one that shares a column only with such rows.
    """
    X, weights = problem.X, np.ones(len(problem.Y)) if problem.weights is None else problem.weights
    assert not isinstance(X, np.ndarray)
    stored = sparse.csr_array(((X.data != 0) * 1.0, X.indices, X.indptr), X.shape)
    tied = weights > 0
    for _ in range(_PEELING_ROUNDS):
        if not (own := tied @ stored == 1).any():
            break
        tied &= stored @ own == 0
    stored.data = np.square(X.data, dtype=np.float64)
    sizes = weights * stored.sum(axis=1)
    if not (eased := ~tied & (sizes > 0)).any():
        return problem
    factors = np.fmax(np.quantile(sizes[sizes > 0], 0.1) / sizes, _LEAST_ROW_FACTOR)
    return replace(problem, weights=np.where(eased & (factors < 1), weights * factors, weights))


def projected_quasi_newton(
    problem: Problem, alpha: float, tol: float, max_iter: int | None
) -> Solution:
    """Non-negative coefficients by L-BFGS-B, on columns and targets scaled to norm one."""
    design = _Design(problem, alpha)
    units = design.inverse_norms
    limit = max_iter or 15_000
    options = {"gtol": min(tol, 1e-6), "ftol": 0, "maxiter": limit, "maxfun": 20 * limit}
    options["maxcor"] = 4  # A longer memory costs more than the products that it saves.

    def loss(scaled: Doubles, target: Doubles) -> tuple[float, Doubles]:
        value, gradient = design.loss(scaled * units, target)
        return value, gradient * units

    sizes = np.sqrt(design.targets**2 @ design.weights)[:, None]
    start, bounds = np.zeros(len(units)), optimize.Bounds(0, np.inf)
    runs = [
        optimize.minimize(loss, start, (y,), "L-BFGS-B", True, bounds=bounds, options=options)
        for y in design.targets / np.where(sizes > 0, sizes, 1)
    ]
    coef = np.array([run.x for run in runs]) * units * sizes
    n_iter = np.array([run.nit for run in runs])
    return design.solution(coef, "lbfgs", n_iter, all(run.status != 1 for run in runs))
