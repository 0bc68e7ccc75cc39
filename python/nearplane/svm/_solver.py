"""The choice of method: SMO first, and an interior-point or active-set one where it crawls."""

from collections.abc import Callable, Sequence

import numpy as np

from nearplane._backend.contract.svm import SIGMOID
from nearplane._threads import single_threaded_blas
from nearplane._types import Doubles
from nearplane.svm._kernels import TrainingRows
from nearplane.svm._low_rank import equal_steps, explicit_rank, solve_on_features
from nearplane.svm._problems import Problems
from nearplane.svm._rescue import first_turn, take_turns
from nearplane.svm._smo import Settings, Solution, require_meaningful, run_smo

# On so few rows, solving far beyond `tol` takes microseconds. It makes the model independent of
# the order of the rows, and of whether they are weighted or repeated.
POLISHED_ROWS = 200
POLISHED_SIZE = 50_000
POLISHED_TOL = 1e-11
POLISHING_STEPS = 1000


def solve(
    data: TrainingRows,
    problems: Problems,
    Cs: Sequence[float],
    settings: Settings,
    start: Doubles | None = None,
    progress: Callable[[int], object] | None = None,
) -> list[Solution]:
    """Solve every problem at each of the rising `Cs`.

    SMO gets about as long as the other method would take. Switching then costs a small multiple
    of the better method's time, with no guess at which that is.
    """
    if Cs[0] == np.inf and data.kernel[0] == SIGMOID:
        raise ValueError("The sigmoid kernel has no feature space, so no hard margin (C=inf).")
    sizes, rank = problems.sizes, explicit_rank(data)
    budget = equal_steps(data, sizes, rank) if rank else first_turn(sizes, Cs[0])
    may_switch = (budget < settings.max_iter) & (data.kernel[0] != SIGMOID)
    limit = np.where(may_switch, budget, settings.max_iter)
    finish = solve_on_features if rank else take_turns
    solutions = run_smo(data, problems, Cs, start, limit, settings, progress)
    for C, solution in zip(Cs, solutions, strict=True):
        for p in (may_switch & (solution.gap > settings.tol)).nonzero()[0].tolist():
            entries = np.arange(problems.offsets[p], problems.offsets[p + 1])
            problem, so_far = problems.only(entries), solution.of_problem(p, entries)
            # An overflow is reported below.
            with single_threaded_blas(), np.errstate(all="ignore"):
                solution.set_problem(p, entries, finish(data, problem, C, so_far, settings))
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
    steps = np.minimum(POLISHING_STEPS, settings.max_iter - solution.n_iter)
    finer = settings._replace(tol=min(settings.tol, POLISHED_TOL))
    (polished,) = run_smo(data, problems, [C], solution.coef, steps, finer)
    better = polished.gap < solution.gap
    for name in ("intercept", "gap"):
        np.copyto(getattr(solution, name), getattr(polished, name), where=better)
    for name in ("coef", "fitted"):
        np.copyto(getattr(solution, name), getattr(polished, name), where=problems.spread(better))
    solution.n_iter += polished.n_iter
