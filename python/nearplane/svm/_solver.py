"""The choice of method: SMO first, and the interior-point method where SMO crawls."""

from collections.abc import Callable, Sequence

import numpy as np

from nearplane._backend.contract.svm import SIGMOID
from nearplane._types import Doubles
from nearplane.svm._kernels import TrainingRows
from nearplane.svm._low_rank import finish_low_rank, step_budget
from nearplane.svm._problems import Problems
from nearplane.svm._smo import Settings, Solution, require_meaningful, run_smo

# On so few rows, solving far beyond `tol` takes microseconds. It makes the model independent of
# the order of the rows, and of whether they are weighted or repeated.
POLISHED_ROWS = 200
POLISHED_SIZE = 50_000
POLISHED_TOL = 1e-11


def solve(
    data: TrainingRows,
    problems: Problems,
    Cs: Sequence[float],
    settings: Settings,
    start: Doubles | None = None,
    progress: Callable[[int], object] | None = None,
) -> list[Solution]:
    """Solve every problem at each of the rising `Cs`.

    SMO gets as long as the interior-point method would take. Switching then costs at most about
    twice the better method's time, with no guess at which that is.
    """
    if Cs[0] == np.inf and data.kernel[0] == SIGMOID:
        raise ValueError("The sigmoid kernel has no feature space, so no hard margin (C=inf).")
    budget = step_budget(data, problems.sizes, settings)
    may_switch = budget < settings.max_iter
    # With fewer steps than this, SMO would not even reach all the support vectors.
    limit = np.where(may_switch, budget * (budget > problems.sizes // 16), settings.max_iter)
    solutions = run_smo(data, problems, Cs, start, limit, settings, progress)
    for C, solution in zip(Cs, solutions, strict=True):
        for p in (may_switch & (solution.gap > settings.tol)).nonzero()[0].tolist():
            finish_low_rank(data, problems, p, C, solution, settings)
        require_meaningful(problems, C, solution, settings)
        if (
            data.X.shape[0] <= POLISHED_ROWS
            and data.X.size <= POLISHED_SIZE
            and not solution.normals
        ):
            _polish(data, problems, C, solution, settings)
    return solutions


def _polish(
    data: TrainingRows, problems: Problems, C: float, solution: Solution, settings: Settings
) -> None:
    steps = np.minimum(500 + solution.n_iter, settings.max_iter - solution.n_iter)
    finer = settings._replace(tol=min(settings.tol, POLISHED_TOL))
    (polished,) = run_smo(data, problems, [C], solution.coef, steps, finer)
    better = polished.gap < solution.gap
    for name in ("intercept", "gap"):
        np.copyto(getattr(solution, name), getattr(polished, name), where=better)
    for name in ("coef", "fitted"):
        np.copyto(getattr(solution, name), getattr(polished, name), where=problems.spread(better))
    solution.n_iter += polished.n_iter
