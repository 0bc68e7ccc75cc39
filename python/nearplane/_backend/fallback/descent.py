"""Coordinate descent on an L1-penalised quadratic model, and on the duals of classifiers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nearplane._backend.contract.arrays import Csr, Rows
from nearplane._backend.contract.loss import DualProblem, LogisticProblem, QuadraticModel
from nearplane._backend.fallback.runtime import jit_reordered, read_only
from nearplane._types import Codes, Doubles, Floats, Indices

# Stored values that one compiled call may visit.
_CALL_SIZE = 1 << 23


def _pieces(order: Indices, longest: int) -> list[Indices]:
    step = _CALL_SIZE // (longest + 16) + 1
    return [order[begin : begin + step] for begin in range(0, len(order), step)]


def descend_l1(
    model: QuadraticModel, order: Indices, coef: Doubles, least_gain: float, sweeps: int
) -> tuple[float, bool]:
    scores = np.zeros((coef.shape[1] + 1, len(model.weights)))
    softmax = model.probabilities is not None
    chances = np.ones_like(scores[:1]) if model.probabilities is None else model.probabilities
    weights = read_only(model.weights)
    arrays = *model.columns[:3], weights, chances, softmax, model.gradient, model.l1, model.l2

    def sweep(active: Indices) -> float:
        parts = _pieces(active, scores.shape[1])
        return sum(_sweep_l1(*arrays, part, coef, scores) for part in parts)

    return _sweep_until_slow(sweep, order, coef, least_gain, sweeps)


def descend_quadratic(
    hessian: Doubles,
    gradient: Doubles,
    l1: Doubles,
    order: Indices,
    coef: Doubles,
    least_gain: float,
    sweeps: int,
) -> tuple[float, bool]:
    sweep = partial(_sweep_quadratic, hessian, gradient, l1, coef)
    return _sweep_until_slow(sweep, order, coef, least_gain, sweeps)


def _sweep_until_slow(
    sweep: Callable[[Indices], float], order: Indices, coef: Doubles, least_gain: float, sweeps: int
) -> tuple[float, bool]:
    total, active, rng = 0.0, order, np.random.default_rng(0)
    for count in range(1, sweeps + 1):
        gain = sweep(active)
        total += gain
        slowing = count * gain <= least_gain * total
        if slowing and len(active) == len(order):
            return total, True
        # Most candidates stay at zero, so they get only an occasional look.
        active = rng.permutation(order if slowing else order[coef.ravel()[order] != 0])
    return total, False


@jit_reordered
def _minimum_along(old: float, slope: float, curvature: float, l1: float) -> tuple[float, float]:
    """Return the coordinate's new value, and the decrease."""
    new, pull = old, curvature * old - slope
    if abs(pull) <= l1:
        new = 0.0
    elif curvature > 0:
        new = (pull - np.sign(pull) * l1) / curvature
    step = new - old
    return new, l1 * (abs(old) - abs(new)) - step * (slope + curvature * step / 2)


@jit_reordered
def _sweep_quadratic(
    hessian: Doubles, gradient: Doubles, l1: Doubles, coef: Doubles, order: Indices
) -> float:
    decrease = 0.0
    for j in order:
        old = coef[j]
        coef[j], gain = _minimum_along(old, gradient[j], hessian[j, j], l1[j])
        step = coef[j] - old
        if step != 0:
            for i in range(len(coef)):
                gradient[i] += step * hessian[j, i]
        decrease += gain
    return decrease


@jit_reordered
def _sweep_l1(
    values: Floats,
    rows: Codes,
    offsets: Indices,
    weights: Doubles,
    chances: Doubles,
    softmax: bool,
    gradient: Doubles,
    l1: Doubles,
    l2: Doubles,
    order: Indices,
    coef: Doubles,
    scores: Doubles,
) -> float:
    decrease = 0.0
    for position in order:
        j, k = divmod(position, coef.shape[1])
        old = coef[j, k]
        slope, curvature = gradient[j, k] + l2[j] * old, l2[j]
        for at in range(offsets[j], offsets[j + 1]):
            i, x = rows[at], values[at]
            slope += x * weights[i] * chances[k, i] * (scores[k, i] - scores[-1, i])
            curvature += x * x * weights[i] * chances[k, i] * (1 - softmax * chances[k, i])
        coef[j, k], gain = _minimum_along(old, slope, curvature, l1[j])
        step = coef[j, k] - old
        if step != 0:
            for at in range(offsets[j], offsets[j + 1]):
                scores[k, rows[at]] += step * values[at]
                scores[-1, rows[at]] += softmax * step * values[at] * chances[k, rows[at]]
        decrease += gain
    return decrease


def descend_dual(
    X: Rows, shift: Doubles, problem: DualProblem, tol: float, max_epochs: int, threads: int
) -> tuple[Doubles, Indices, Doubles]:
    width, count = len(shift), len(problem.positives)
    if not isinstance(X, Csr):  # No columns: each row holds them all.
        X = Csr(X.ravel(), np.empty(0, np.int32), np.arange(len(X) + 1) * width, width)
    matrix = read_only(X.values), read_only(X.columns), read_only(X.offsets), shift
    longest = int(np.diff(X.offsets).max())
    coef, epochs, gaps = np.zeros((count, width + 1)), np.zeros(count, np.int64), np.ones(count)
    for k, positive in enumerate(problem.positives):
        signs = np.where(problem.labels == positive, 1.0, -1.0)
        costs = read_only(problem.costs[k % len(problem.costs)])
        alpha, order, rng = np.zeros(len(signs)), np.flatnonzero(costs), np.random.default_rng(0)
        slacks = np.ones(len(signs))
        arrays = *matrix, signs, costs, *problem[3:], alpha, coef[k], slacks
        while epochs[k] < max_epochs and gaps[k] > tol:
            # Rows that sit well outside the margin get one visit an epoch; the rest get more.
            active = order[(alpha[order] > 0) | (slacks[order] > -0.1)]
            for rows in [order] + [active] * min(len(order) // (len(active) + 1), 20):
                coef[k, -1] += problem.intercept_step * (signs @ alpha)
                for part in _pieces(rng.permutation(rows), longest):
                    _sweep_dual(*arrays, part, True)
            for part in _pieces(order, longest):
                _sweep_dual(*arrays, part, False)
            gaps[k] = _relative_gap(problem, signs, costs, alpha, coef[k], slacks)
            epochs[k] += 1
    return coef, epochs, gaps


def _relative_gap(
    problem: DualProblem,
    signs: Doubles,
    costs: Doubles,
    alpha: Doubles,
    coef: Doubles,
    slacks: Doubles,
) -> float:
    loss = costs @ np.maximum(slacks, 0) ** (1 + problem.squared)
    gap = loss - alpha @ slacks + (problem.intercept_step > 0) * abs(signs @ alpha)
    if problem.squared:
        gap += np.sum(alpha**2 / (4 * np.where(costs > 0, costs, 1)))
    return float(gap / (loss + coef[:-1] @ coef[:-1] / 2))


@jit_reordered
def _sweep_dual(
    values: Floats,
    columns: Codes,
    offsets: Indices,
    shift: Doubles,
    signs: Doubles,
    costs: Doubles,
    squared_norms: Doubles,
    squared: bool,
    intercept_step: float,
    alpha: Doubles,
    coef: Doubles,
    slacks: Doubles,
    order: Indices,
    update: bool,
) -> None:
    for i in order:
        row, places = values[offsets[i] : offsets[i + 1]], columns[offsets[i] : offsets[i + 1]]
        score = coef[-1]
        if len(places):
            for j in range(len(row)):
                score += row[j] * coef[places[j]]
        else:
            for j in range(len(row)):
                score += (row[j] - shift[j]) * coef[j]
        slacks[i] = 1 - signs[i] * score
        ridge = 0.5 / costs[i] if squared else 0.0
        step = (slacks[i] - ridge * alpha[i]) / (squared_norms[i] + intercept_step + ridge)
        step = min(max(step, -alpha[i]), np.inf if squared else costs[i] - alpha[i])
        if update and step != 0:
            alpha[i] += step
            coef[-1] += signs[i] * step * intercept_step
            for j in range(len(row)):
                place = places[j] if len(places) else j
                coef[place] += signs[i] * step * (row[j] - shift[place])


def ascend_logistic(
    X: Csr, problem: LogisticProblem, tol: float, max_epochs: int
) -> tuple[Doubles, int, float]:
    labels, n_classes, costs, norms, step = problem
    # With two classes, the difference of the softmax's columns is penalised half as much.
    binary = n_classes == 2
    costs = costs / (1 + binary)
    coef, balance = np.zeros((X.n_cols + 1, n_classes)), np.zeros(n_classes)
    beliefs, order = np.eye(n_classes)[labels], np.flatnonzero(costs)
    matrix = read_only(X.values), read_only(X.columns), read_only(X.offsets)
    longest, rng = int(np.diff(X.offsets).max() + 16) * n_classes, np.random.default_rng(0)

    def sweep(squared_norms: Doubles) -> float:
        arrays = *matrix, labels, costs, squared_norms, step, beliefs, coef, balance
        parts = _pieces(rng.permutation(order), longest)
        gap, loss = np.sum([_sweep_logistic(*arrays, part) for part in parts], axis=0)
        gap += (step > 0) * np.abs(balance).sum() / 10
        return float(gap / (loss + np.vdot(coef[:-1], coef[:-1]) / 2))

    epochs, gap = 0, np.inf
    while epochs < max_epochs and gap > tol:
        epochs += 1
        coef[-1] += step * balance
        if sweep(norms) < 5 * tol:
            gap = sweep(norms + np.inf)
    return np.diff(coef) if binary else coef, epochs, gap


@jit_reordered
def _sweep_logistic(
    values: Floats,
    columns: Codes,
    offsets: Indices,
    labels: Codes,
    costs: Doubles,
    squared_norms: Doubles,
    intercept_step: float,
    beliefs: Doubles,
    coef: Doubles,
    balance: Doubles,
    order: Indices,
) -> tuple[float, float]:
    classes, total_gap, total_loss = range(len(balance)), 0.0, 0.0
    logs, moves = np.empty(len(balance)), np.empty(len(balance))
    for i in order:
        for k in classes:
            logs[k] = coef[-1, k]
        for at in range(offsets[i], offsets[i + 1]):
            for k in classes:
                logs[k] += values[at] * coef[columns[at], k]
        top, total, gap, distance = logs.max(), 0.0, 0.0, 0.0
        for k in classes:
            moves[k] = np.exp(logs[k] - top)
            total += moves[k]
        for k in classes:
            logs[k] -= top + np.log(total)
            moves[k] = moves[k] / total - beliefs[i, k]
            gap += beliefs[i, k] * (np.log(beliefs[i, k] + 1e-100) - logs[k])
            distance += moves[k] ** 2
        total_gap += costs[i] * gap
        total_loss -= costs[i] * logs[labels[i]]
        share = gap / (gap + costs[i] * (squared_norms[i] + intercept_step) * distance / 2)
        if gap > 0 and share > 0:
            for k in classes:
                beliefs[i, k] += share * moves[k]
                moves[k] *= -costs[i] * share
                balance[k] += moves[k]
                coef[-1, k] += moves[k] * intercept_step
            for at in range(offsets[i], offsets[i + 1]):
                for k in classes:
                    coef[columns[at], k] += values[at] * moves[k]
    return total_gap, total_loss
