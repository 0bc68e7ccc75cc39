"""From decision values to probabilities.

Each pair of classes gets a sigmoid, fitted to held-out decision values (Platt 1999). The pairs'
probabilities are then coupled by the second method of Wu, Lin and Weng (JMLR 5, 2004).
"""

import math
from collections.abc import Callable

import numpy as np

from nearplane._backend import get_backend
from nearplane._types import Array, Doubles
from nearplane.svm._kernels import TrainingRows
from nearplane.svm._problems import Problems, Task, class_pairs, join
from nearplane.svm._smo import Settings, Solution
from nearplane.svm._solver import solve

N_FOLDS = 5
# No pair is allowed to be certain, which keeps every class's logarithm finite.
MAX_LOG_ODDS = math.log(1e7)
MIN_SHARE = 1e-14


def held_out_decisions(
    data: TrainingRows,
    task: Task,
    C: float,
    solution: Solution,
    settings: Settings,
    rng: np.random.RandomState,
    progress: Callable[[int], object] | None,
) -> Doubles:
    """Each entry's decision value from a model that was trained without its row."""
    problems = task.problems
    trained = problems.lower < problems.upper
    counted = np.zeros(len(task.groups), dtype=bool)
    counted[problems.rows[trained]] = True
    shuffled = rng.permutation(counted.nonzero()[0])
    folds = np.zeros(len(counted), dtype=np.int64)
    folds[shuffled[task.groups[shuffled].argsort(kind="stable")]] = np.arange(len(shuffled))
    folds %= N_FOLDS

    joined = join([problems.holding_out(folds == fold) for fold in range(N_FOLDS)])
    (result,) = solve(data, joined, [C], settings, progress=progress)
    decisions = (result.fitted + joined.spread(result.intercept)).reshape(N_FOLDS, -1)
    held_out = decisions[folds[problems.rows], np.arange(len(problems.rows))]
    # Without one of its very few rows a class is misplaced or gone, and the sigmoid would
    # learn to contradict the model. Such pairs use the model's own values.
    counts = (problems.sum_each(1.0 * (trained & (problems.target == t))) for t in (1, -1))
    too_few = problems.spread(np.minimum(*counts) < N_FOLDS)
    return np.where(too_few, solution.fitted + problems.spread(solution.intercept), held_out)


def fit_sigmoids(problems: Problems, decisions: Doubles, weights: Doubles) -> Doubles:
    """The slope and offset, as two rows, that turn f into the log odds of a pair's first class.

    All the pairs take their Newton steps together.
    """
    first = problems.target > 0
    n_first, n_second = (problems.sum_each(weights * side) for side in (first, ~first))
    # Platt's soft targets keep the slope finite when the classes are separated.
    soft = [(n_first + 1) / (n_first + 2), 1 / (n_second + 2)]
    goals = np.where(first, *map(problems.spread, soft))
    total = np.maximum(n_first + n_second, np.finfo(float).tiny)
    share = np.clip(problems.sum_each(weights * goals) / total, 1e-12, 1 - 1e-12)
    flat = np.array([np.zeros(len(share)), np.log(share / (1 - share))])

    def evaluate(parameters: Doubles) -> tuple[Doubles, Doubles]:
        z = problems.spread(parameters[0]) * decisions + problems.spread(parameters[1])
        small = np.exp(-np.abs(z))
        losses = np.maximum(z, 0) + np.log1p(small) - goals * z
        return problems.sum_each(weights * losses), np.where(z > 0, 1, small) / (1 + small)

    parameters, (loss, p) = flat, evaluate(flat)
    for _ in range(100):
        step, gain = _newton_steps(
            problems, decisions, weights * (p - goals), weights * p * (1 - p)
        )
        step *= gain > 1e-10 * total
        if not step.any():
            break
        while (worse := (trial := evaluate(parameters - step))[0] > loss + 1e-12 * total).any():
            step[:, worse] /= 2
        parameters, (loss, p) = parameters - step, trial
    # A falling sigmoid says only that the decision values carry no information.
    return np.where(parameters[0] > 0, parameters, flat)


def _newton_steps(
    problems: Problems, f: Doubles, errors: Doubles, curvatures: Doubles
) -> tuple[Doubles, Doubles]:
    g0, g1 = problems.sum_each(errors * f), problems.sum_each(errors)
    h00, h01, h11 = map(problems.sum_each, (curvatures * f * f, curvatures * f, curvatures))
    h00, h11 = h00 * (1 + 1e-10) + 1e-100, h11 + 1e-100
    step = np.array([h11 * g0 - h01 * g1, h00 * g1 - h01 * g0]) / (h00 * h11 - h01 * h01)
    return step, step[0] * g0 + step[1] * g1


def couple(log_odds: Doubles, present: Array, threads: int) -> Doubles:
    """Class probabilities from each pair's log odds, which are overwritten.

    A class that is not `present` gets zero.
    """
    if not present.all():
        first, second = class_pairs(len(present))
        probabilities = np.zeros((len(log_odds), len(present)))
        kept = log_odds.compress(present[first] & present[second], axis=1)
        probabilities[:, present] = couple(kept, present[present], threads)
        return probabilities
    # NumPy's exponential is vectorised, which SciPy's expit is not.
    wins = log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS, out=log_odds)
    np.exp(np.negative(wins, out=wins), out=wins)
    np.reciprocal(np.add(wins, 1, out=wins), out=wins)
    if len(present) == 2:
        return np.hstack([wins, 1 - wins])
    shares = np.maximum(get_backend().svm.couple(wins, len(present), threads), MIN_SHARE)
    return np.divide(shares, shares.sum(axis=1, keepdims=True), out=shares)
