"""Calls of the back end's SMO."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import as_rows
from nearplane._backend.contract.svm import OVERFLOW_MESSAGE, Duals, SolverOptions
from nearplane._types import Doubles, Indices
from nearplane.svm._kernels import TrainingRows
from nearplane.svm._problems import Problems, scale_bounds

UNLIMITED = 2**62
# A gap that rounding keeps above this share of the targets' spread leaves the model meaningless.
HOPELESS_GAP = 0.05
INSEPARABLE_MESSAGE = (
    "C=inf asks for a hard margin, but the data is not separable with this kernel, as far as "
    "float64 can tell. Use a finite C."
)


class Settings(NamedTuple):
    tol: float
    max_iter: int
    cache_bytes: int
    shrinking: bool
    threads: int


@dataclass
class Solution:
    """The solutions of some problems, at one value of C."""

    # For each entry: its coefficient, and its decision value without the intercept.
    coef: Doubles
    fitted: Doubles
    # For each problem.
    intercept: Doubles
    gap: Doubles
    n_iter: Indices
    # The normal vectors in feature space, for the problems that were solved there.
    normals: dict[int, Doubles] = field(default_factory=dict)

    def split(self, parts: list[Problems]) -> list[Solution]:
        """The solution of each part, if this is that of all of them joined."""
        entry_ends = np.cumsum([len(part.rows) for part in parts])
        ends = np.cumsum([len(part.sizes) for part in parts])
        columns = [np.split(values, entry_ends[:-1]) for values in (self.coef, self.fitted)]
        columns += [np.split(v, ends[:-1]) for v in (self.intercept, self.gap, self.n_iter)]
        solutions = [Solution(*arrays) for arrays in zip(*columns, strict=True)]
        for p, normal in self.normals.items():
            part = ends.searchsorted(p, side="right")
            solutions[part].normals[p - int(ends[part]) + len(parts[part].sizes)] = normal
        return solutions

    def of_problem(self, p: int, entries: Indices) -> Solution:
        intercept, gap, n_iter = self.intercept[[p]], self.gap[[p]], self.n_iter[[p]]
        return Solution(self.coef[entries], self.fitted[entries], intercept, gap, n_iter)

    def set_problem(self, p: int, entries: Indices, part: Solution) -> None:
        self.coef[entries], self.fitted[entries] = part.coef, part.fitted
        self.intercept[p], self.gap[p] = part.intercept[0], part.gap[0]
        self.n_iter[p] = part.n_iter[0]
        if part.normals:
            self.normals[p] = part.normals[0]

    def objective(self, problems: Problems) -> Doubles:
        linear = self.coef * problems.target - problems.epsilon * np.abs(self.coef)
        return self.squared_norms(problems) / 2 - problems.sum_each(linear)

    def squared_norms(self, problems: Problems) -> Doubles:
        norms = problems.sum_each(self.coef * self.fitted)
        for p, normal in self.normals.items():
            norms[p] = np.square(normal).sum()
        return norms


def run_smo(
    data: TrainingRows,
    problems: Problems,
    Cs: Sequence[float],
    start: Doubles | None,
    max_iter: Indices,
    settings: Settings,
    progress: Callable[[int], object] | None = None,
) -> list[Solution]:
    """Solve at each of the rising `Cs`, of which an infinite one must be the only one."""
    lower, upper, scales = problems.lower, problems.upper, np.array(Cs, dtype=np.float64)
    if Cs[0] == np.inf:
        lower, upper, scales = scale_bounds(lower, np.inf), scale_bounds(upper, np.inf), np.ones(1)
    duals = Duals(
        problems.offsets,
        problems.rows,
        problems.target,
        lower,
        upper,
        start,
        problems.epsilon,
        max_iter,
    )
    options = SolverOptions(settings.tol, settings.cache_bytes, settings.shrinking)
    arrays = get_backend().svm.solve(
        as_rows(data.X), data.kernel, duals, scales, options, settings.threads, progress
    )
    return [Solution(*parts) for parts in zip(*arrays, strict=True)]


def require_meaningful(
    problems: Problems, C: float, solution: Solution, settings: Settings
) -> None:
    """Raise if overflow or rounding, and not `max_iter`, left a solution far from the optimum."""
    if not (np.isfinite(solution.fitted).all() and np.isfinite(solution.intercept).all()):
        raise ValueError(OVERFLOW_MESSAGE)
    stuck = solution.gap[solution.n_iter < settings.max_iter].max(initial=0)
    if stuck <= settings.tol or stuck <= HOPELESS_GAP * np.ptp(problems.target) / 2:
        return
    if np.inf == C:
        raise ValueError(INSEPARABLE_MESSAGE)
    raise ValueError(
        f"float64 cannot hold the differences between this kernel's values at C={C:g}. Centre "
        "and scale the data, for example with StandardScaler, or lower gamma, degree or C."
    )
