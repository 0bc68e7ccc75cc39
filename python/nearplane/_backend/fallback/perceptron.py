"""The perceptron rule, one learner and one row at a time."""

from typing import Any

import numpy as np

from nearplane._backend.contract.arrays import Csr, Rows
from nearplane._backend.contract.perceptron import PerceptronProblem, PerceptronState
from nearplane._backend.fallback.runtime import jit, jit_reordered, parallel_for, read_only
from nearplane._types import Codes, Doubles, Floats, Indices

_VALUES_PER_CALL = 1 << 22
_VALUES_PER_THREAD = 1 << 18
_ABSENT = np.empty(0)


@jit
def _mix(z: Any) -> Any:
    """SplitMix64 (Steele, Lea and Flood, OOPSLA 2014)."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@jit
def _shuffle(order: Indices, begin: int, end: int, seed: int, epoch: int) -> None:
    """Steps [begin, end) of Fisher and Yates's shuffle, inside out."""
    key = _mix(_mix(np.uint64(seed)) + np.uint64(epoch))
    for i in range(begin, end):
        count, half = np.uint64(i + 1), np.uint64(32)
        j = (_mix(key + count * np.uint64(0x9E3779B97F4A7C15)) >> half) * count >> half
        order[i], order[j] = order[j], order[i]


@jit
def _charge_l1(weights: Doubles, paid: Doubles, j: int, scale: float) -> None:
    """The cumulative penalty of Tsuruoka, Tsujii and Ananiadou (ACL 2009)."""
    before, owed = weights[j] * scale, paid[-1]
    after = max(before - (owed + paid[j]), 0.0) + min(before + (owed - paid[j]), 0.0)
    paid[j] += after - before
    weights[j] = after * (1 / scale)


@jit
def _settle(weights: Doubles, paid: Doubles, scale: float) -> None:
    for j in range(len(weights) - 1):
        weights[j] *= scale
        if len(paid):
            _charge_l1(weights, paid, j, 1.0)


@jit_reordered
def _dot(values: Floats, columns: Codes | None, weights: Doubles) -> float:
    total = 0.0
    for p in range(len(values)):
        total += values[p] * weights[p if columns is None else columns[p]]
    return total


@jit
def _add(values: Floats, columns: Codes | None, factor: float, bias: bool, to: Doubles) -> None:
    for p in range(len(values)):
        to[p if columns is None else columns[p]] += values[p] * factor
    if bias:
        to[-1] += factor


@jit
def _learn(
    values: Floats,
    columns: Codes | None,
    offsets: Indices,
    order: Indices,
    steps: tuple[int, int, int],
    changes: Doubles,
    rule: tuple[bool, float, float],
    vectors: tuple[Doubles, Doubles, Doubles, Doubles],
    tally: tuple[int, int, int, int, float, float],
) -> tuple[int, int, int, int, float, float]:
    """Take some steps of an epoch. `changes` holds each row's sign times its step size."""
    begin, end, epoch_start = steps
    fit_intercept, decay, l1_rate = rule
    weights, timed_updates, longest_run, l1_paid = vectors
    mistakes, most_mistakes, last_mistake, longest_run_steps, loss, scale = tally
    for step in range(begin, end):
        if mistakes == most_mistakes:
            break
        i = order[step]
        x = values[offsets[i] : offsets[i + 1]]
        at = None if columns is None else columns[offsets[i] : offsets[i + 1]]
        if len(l1_paid):
            for p in range(len(x)):
                if x[p] != 0:
                    j = p if columns is None else columns[offsets[i] + p]
                    _charge_l1(weights, l1_paid, j, scale)
            l1_paid[-1] += l1_rate
        margin = np.copysign(1.0, changes[i]) * (_dot(x, at, weights) * scale + weights[-1])
        scale *= decay
        if scale < 1e-9:
            _settle(weights, l1_paid[:0], scale)
            scale = 1.0
        if margin > 0:
            continue
        if len(longest_run) and step - last_mistake > longest_run_steps:
            longest_run_steps = step - last_mistake
            for j in range(len(weights) - 1):
                longest_run[j] = weights[j] * scale
            longest_run[-1] = weights[-1]
        _add(x, at, changes[i] / scale, False, weights)
        if fit_intercept:
            weights[-1] += changes[i]
        if len(timed_updates):
            _add(x, at, changes[i] * (epoch_start + step), fit_intercept, timed_updates)
        mistakes, last_mistake, loss = mistakes + 1, step, loss - margin * abs(changes[i])
    return mistakes, most_mistakes, last_mistake, longest_run_steps, loss, scale


def _flatten(X: Rows) -> tuple[Floats, Codes | None, Indices]:
    """Dense rows are sparse ones whose columns need no list."""
    if isinstance(X, Csr):
        return read_only(X.values), read_only(X.columns), read_only(X.offsets)
    return read_only(X.ravel()), None, read_only(np.arange(len(X) + 1) * X.shape[1])


def _changes(problem: PerceptronProblem, learner: int) -> Doubles:
    negative, positive = problem.step_sizes[learner]
    changes = np.where(problem.labels == problem.positive_labels[learner], positive, -negative)
    return changes if problem.sample_weight is None else changes * problem.sample_weight


def run_epochs(
    X: Rows,
    problem: PerceptronProblem,
    state: PerceptronState,
    first_epoch: int,
    n_epochs: int,
    threads: int,
) -> tuple[Indices, Doubles]:
    rows = _flatten(X)
    subset = np.arange(len(problem.labels)) if problem.subset is None else problem.subset
    n_visits, row_cost = len(subset), 32 + len(rows[0]) // len(problem.labels)
    stride = 1 + _VALUES_PER_CALL // row_cost
    segments = [(begin, min(begin + stride, n_visits)) for begin in range(0, n_visits, stride)]
    rule = (problem.fit_intercept, problem.decay, problem.l1_rate)
    mistakes = np.full((len(state.weights), n_epochs), -1)
    losses = np.zeros(mistakes.shape)
    longest = [0] * len(state.weights)

    def run_epoch(k: int, epoch: int, order: Indices) -> None:
        vectors: Any = tuple(_ABSENT if matrix is None else matrix[k] for matrix in state[:4])
        changes, tally = _changes(problem, k), (0, state.updates_left[k], 0, longest[k], 0.0, 1.0)
        for begin, end in segments:
            steps = (begin, end, state.n_steps[k])
            tally = _learn(*rows, order, steps, changes, rule, vectors, tally)
        count, most, last_mistake, longest[k], loss, scale = tally
        _settle(vectors[0], vectors[3], scale)
        mistakes[k, epoch], losses[k, epoch] = count, loss / n_visits
        state.n_steps[k] += last_mistake + 1 if count == most else n_visits
        state.updates_left[k] -= count
        state.active[k] = count != most and not (problem.stop_when_clean and count == 0)

    for epoch in range(n_epochs):
        if not (active := np.flatnonzero(state.active).tolist()):
            break
        order = subset.copy()
        for begin, end in segments if problem.seed is not None else ():
            _shuffle(order, begin, end, problem.seed or 0, first_epoch + epoch)
        parallel_for(
            len(active),
            lambda i: run_epoch(active[i], epoch, order),  # noqa: B023 - done before the next epoch
            threads if n_visits * row_cost > _VALUES_PER_THREAD else 1,
        )
    return mistakes, losses
