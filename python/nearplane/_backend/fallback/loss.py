"""Passes for the logistic and hinge losses: two products with the design, and NumPy between."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse import csr_array

from nearplane._backend.contract.arrays import Csr, Rows
from nearplane._backend.contract.loss import HingeProblem, Loss
from nearplane._backend.fallback.descent import (
    ascend_logistic,
    descend_dual,
    descend_l1,
    descend_quadratic,
)
from nearplane._backend.fallback.linear import gram
from nearplane._backend.fallback.runtime import parallel_blocks, parallel_for
from nearplane._types import Codes, Doubles, Features, Floats, Indices

__all__ = [
    "ascend_logistic",
    "column_sums",
    "descend_dual",
    "descend_l1",
    "descend_quadratic",
    "evaluate",
    "finite_newton",
    "hessian_product",
    "precondition",
    "probabilities",
    "row_norms",
]

# Values of X in a block, which should stay in the cache between its two products.
_BLOCK_SIZE = 1 << 17
# Blocks whose sums are held at once.
_ROUND = 16
_MAX_HALVINGS = 20

Part = slice | Indices


def _block(X: Rows, shift: Doubles, part: Part) -> Features:
    if not isinstance(X, Csr):
        return X[part] - shift
    return csr_array((X.values, X.columns, X.offsets), (len(X.offsets) - 1, X.n_cols))[part]


def _sum_blocks(
    X: Rows,
    shift: Doubles,
    rows: Indices | None,
    n_scores: int,
    multipliers: Callable[[Features, Part], Doubles],
    threads: int,
    squared: bool = False,
) -> Doubles:
    """Return the sum of Z[part]' multipliers(Z[part], part)' over blocks of rows, in order."""
    n_rows, size = (len(X.offsets) - 1, len(X.values)) if isinstance(X, Csr) else (len(X), X.size)
    step = max(_BLOCK_SIZE, 16 * len(shift)) * n_rows // (size + n_rows * (n_scores + 1)) + 1
    begins = range(0, n_rows if rows is None else len(rows), step)
    total = np.zeros((len(shift) + 1, n_scores))
    sums = np.empty((min(len(begins), _ROUND), *total.shape))

    def add_block(index: int) -> None:
        window = slice(begins[index], begins[index] + step)
        part = window if rows is None else rows[window]
        block = _block(X, shift, part).astype(np.float64, copy=False)
        with np.errstate(all="ignore"):  # The caller sees what is not finite.
            block = block * block if squared else block
            factors = multipliers(block, part)
            sums[index % _ROUND] = np.vstack([block.T @ factors.T, factors.sum(axis=1)])

    threads = threads if len(begins) > 4 else 1  # Starting one takes as long as a block.
    for first in range(0, len(begins), _ROUND):
        count = min(_ROUND, len(begins) - first)
        parallel_for(count, lambda i, first=first: add_block(first + i), threads)  # type: ignore[misc]
        total += sums[:count].sum(axis=0)
    return total


def _scores(block: Features, coef: Doubles) -> Doubles:
    return np.add((block @ coef[:-1]).T, coef[-1:].T, order="C")


def _logistic(scores: Doubles, labels: Codes) -> tuple[Doubles, Doubles, Doubles]:
    signs = 2.0 * labels - 1
    margins = signs * scores
    odds = np.exp(np.maximum(-np.abs(margins), -150))
    larger = 1 / (1 + odds)
    slopes = -signs * larger * np.where(margins > 0, odds, 1)
    return np.log1p(odds) + np.maximum(-margins, 0), slopes, odds * larger**2


def _squared_hinge(scores: Doubles, labels: Codes) -> tuple[Doubles, Doubles, Doubles]:
    signs = 2.0 * labels - 1
    slacks = np.maximum(1 - signs * scores, 0)
    return slacks**2, -2 * signs * slacks, 2 * np.sign(slacks)


def _softmax(scores: Doubles, labels: Codes) -> tuple[Doubles, Doubles, Doubles]:
    own = labels, np.arange(len(labels))
    scores -= scores.max(axis=0)
    terms = np.exp(np.maximum(scores, -150))
    own_terms = terms[own]
    terms[own] = 0
    others = terms.sum(axis=0)
    terms[own] = own_terms
    probabilities = terms / (others + own_terms)
    slopes = probabilities.copy()
    slopes[own] = -others / (others + own_terms)
    return np.log1p(others + (own_terms - 1)) - scores[own], slopes, probabilities


def _smooth_hinge(width: float, scores: Doubles, labels: Codes) -> tuple[Doubles, Doubles, Doubles]:
    signs = 2.0 * labels - 1
    depths = (1 - signs * scores) / width + 0.5
    pulls = np.clip(depths, 0, 1)
    return pulls * (depths - pulls / 2) * width, -signs * pulls, (pulls == depths) / width


def evaluate(
    X: Rows,
    shift: Doubles,
    coef: Doubles,
    loss: int,
    smoothing: float,
    labels: Codes,
    weights: Doubles | None,
    threads: int,
) -> tuple[float, Doubles, Doubles]:
    losses, state = np.empty(len(labels)), np.empty((coef.shape[1], len(labels)))
    link = (_logistic, _softmax, _squared_hinge, partial(_smooth_hinge, smoothing))[loss]

    def multipliers(block: Features, part: Part) -> Doubles:
        losses[part], slopes, state[:, part] = link(_scores(block, coef), labels[part])
        if weights is not None:
            losses[part] *= weights[part]
            slopes *= weights[part]
            if loss != Loss.SOFTMAX:
                state[:, part] *= weights[part]
        return slopes

    gradient = _sum_blocks(X, shift, None, coef.shape[1], multipliers, threads)
    return float(losses.sum()), gradient, state


def hessian_product(
    X: Rows,
    shift: Doubles,
    vector: Doubles,
    rows: Indices | None,
    weights: Doubles,
    probabilities: Doubles | None,
    threads: int,
) -> Doubles:
    def multipliers(block: Features, part: Part) -> Doubles:
        scores = _scores(block, vector)
        if probabilities is not None:
            chances = probabilities[:, part]
            scores = chances * (scores - (chances * scores).sum(axis=0))
        return scores * weights[part]

    return _sum_blocks(X, shift, rows, vector.shape[1], multipliers, threads)


def column_sums(
    X: Rows, shift: Doubles, rows: Indices | None, weights: Doubles, squared: bool, threads: int
) -> Doubles:
    return _sum_blocks(
        X, shift, rows, len(weights), lambda block, part: weights[:, part], threads, squared
    )


def row_norms(X: Rows, shift: Doubles, scales: Doubles, threads: int) -> Doubles:
    norms = np.empty((scales.shape[1], len(X.offsets) - 1 if isinstance(X, Csr) else len(X)))

    def store(block: Features, part: Part) -> Doubles:
        norms[:, part] = _scores(block, scales)
        return np.empty((0, block.shape[0]))

    _sum_blocks(X, shift, None, 0, store, threads, squared=True)
    return norms


def finite_newton(
    X: Floats,
    shift: Doubles,
    problem: HingeProblem,
    coef: Doubles,
    tol: float,
    max_steps: int,
    threads: int,
) -> tuple[Indices, Doubles]:
    penalised = np.append(np.ones(len(shift)), 0)
    l1, l2 = penalised * problem.l1, penalised * (not problem.l1)
    free = np.arange(len(shift) + problem.fit_intercept)

    def find_step(point: Doubles, gradient: Doubles, hessian: Doubles) -> Doubles:
        step = np.zeros(len(point))
        if problem.l1:
            reached = point.copy()
            descend_quadratic(hessian, gradient.copy(), l1, free, reached, 1e-12, 100)
            return reached - point
        _, step[free], failed = dposv((hessian + np.diag(l2))[free][:, free], -gradient[free])
        return step * (not failed)

    def gap_at(point: Doubles, value: float, gradient: Doubles) -> float:
        gap = gradient**2 @ l2 / 2 + abs(gradient[-1])
        if problem.l1:
            # The dual point is the rows' pulls, shrunk until the penalty can balance them.
            share, size = 1 / max(np.abs(gradient[:-1]).max(), 1), np.abs(point) @ l1
            gap += (value - size) * (1 - share) ** 2 + size + share * (point * gradient) @ l1
        return float(gap / value)

    def minimise(point: Doubles, labels: Codes, costs: Doubles) -> tuple[int, float]:
        def objective(at: Doubles) -> tuple[float, Doubles, Doubles]:
            value, gradient, curvatures = evaluate(
                X, shift, at[:, None], Loss.SQUARED_HINGE, 0, labels, costs, threads
            )
            gradient[-1] *= problem.fit_intercept
            return value + at**2 @ l2 / 2 + np.abs(at) @ l1, gradient[:, 0] + l2 * at, curvatures[0]

        (value, gradient, curvatures), gap = objective(point), np.inf
        for count in range(1, max_steps + 1):
            hessian, _ = gram(X, None, curvatures, np.flatnonzero(curvatures), shift, threads)
            step = find_step(point, gradient, hessian)
            for _ in range(_MAX_HALVINGS if step.any() else 0):
                if (reached := objective(point + step))[0] < value:
                    break
                step /= 2
            else:
                return count, gap
            point += step
            value, gradient, curvatures = reached
            if (gap := gap_at(point, value, gradient)) <= tol:
                return count, gap
        return max_steps, gap

    steps, gaps = np.zeros(len(coef), np.int64), np.zeros(len(coef))
    for k, positive in enumerate(problem.positives):
        labels = (problem.labels == positive).astype(np.int32)
        steps[k], gaps[k] = minimise(coef[k], labels, problem.costs[k % len(problem.costs)])
    return steps, gaps


def precondition(residual: Doubles, means: Doubles, inverse: Doubles, threads: int) -> Doubles:
    result = residual * inverse
    result[:-1] -= (means * inverse)[:-1] * residual[-1]
    result[-1] -= np.einsum("jk,jk->k", means[:-1], result[:-1])
    if residual.shape[1] > 1:
        result -= result.mean(axis=1, keepdims=True)
    return result


def probabilities(scores: Doubles, logarithm: bool, threads: int) -> Doubles:
    result = np.empty((len(scores), max(scores.shape[1], 2)))

    def fill(begin: int, end: int) -> None:
        block = np.zeros((result.shape[1], end - begin))
        block[-scores.shape[1] :] = np.clip(scores[begin:end].T, -1e307, 1e307)
        block -= block.max(axis=0)
        terms = np.exp(block)
        if logarithm:
            terms[block.argmax(axis=0), np.arange(end - begin)] = 0
            result[begin:end] = (block - np.log1p(terms.sum(axis=0))).T
        else:
            result[begin:end] = (terms / terms.sum(axis=0)).T

    parallel_blocks(len(scores), _BLOCK_SIZE // result.shape[1] + 1, fill, threads)
    return result
