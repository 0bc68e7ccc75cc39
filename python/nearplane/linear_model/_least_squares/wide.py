"""States with fewer rows than features, solved in the space that the rows span."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from nearplane._backend import get_backend
from nearplane._types import Array, Doubles
from nearplane.linear_model._least_squares.basis import basis_from_state, minimum_norm
from nearplane.linear_model._least_squares.factors import (
    LARGEST_NORM,
    SMALLEST_NORM,
    amplification,
    cholesky,
    column_noise,
    column_norms,
    pivoted_cholesky,
    scaled_products,
    solve_triangular,
)
from nearplane.linear_model._least_squares.state import LeastSquaresState

# Below this, one correction brings the dual solution to the accuracy of QR.
_MAX_AMPLIFICATION = 1e8
_MAX_NEWTON_STEPS, _MAX_HALVINGS = 50, 30


class _Factor(NamedTuple):
    scale: Doubles
    R: Doubles
    magnified: float


def dual_coefficients(
    state: LeastSquaresState, alpha: float, threads: int
) -> tuple[Doubles, int] | None:
    """F' (F F' + alpha I)^-1 y and the rank; None if the rows F are nearly dependent."""
    rows, targets = np.hsplit(state.factor, [state.n_features])
    sums, _ = get_backend().linear.gram(rows.T, None, None, None, np.zeros(len(rows)), threads)
    if (factor := _factorise(sums, alpha)) is None:
        return None
    scale, R, magnified = factor
    if magnified <= _MAX_AMPLIFICATION:
        return _solve_dual(rows, R, scale, targets, alpha), len(rows)
    if alpha:
        return None

    # Repeated rows, as in a bootstrap sample: solve for the rest, with targets that speak for all.
    R, kept, dropped = pivoted_cholesky(scaled_products(sums[:-1, :-1], scale, 0))
    if amplification(R) > _MAX_AMPLIFICATION:
        return None
    noise = column_noise(column_norms(rows), state.mean[: state.n_features], state.total_weight)
    rows, repeats, scale = rows[kept], rows[dropped], scale[kept]
    recipes = _solve(R, scale, sums[kept][:, dropped]).T
    recipes += _solve(R, scale, rows @ (repeats - recipes @ rows).T).T
    if (column_norms(repeats - recipes @ rows) > noise).any():
        return None
    misfit = targets[dropped] - recipes @ targets[kept]
    shares = linalg.solve(np.eye(len(dropped)) + recipes @ recipes.T, misfit, assume_a="pos")
    return _solve_dual(rows, R, scale, targets[kept] + recipes.T @ shares, 0), len(kept)


def non_negative_ridge(state: LeastSquaresState, alpha: float, threads: int) -> Doubles | None:
    """By Newton's method on the dual, which has a variable for each row. None if that fails."""
    rows, targets = np.hsplit(state.factor, [state.n_features])
    columns, coef = np.ascontiguousarray(rows.T), np.zeros((targets.shape[1], state.n_features))
    for target, result in zip(targets.T, coef, strict=True):
        if (found := _non_negative_dual(columns, target, alpha, threads)) is None:
            return None
        result[:] = found
    return coef


def _non_negative_dual(
    columns: Doubles, target: Doubles, alpha: float, threads: int
) -> Doubles | None:
    """The coefficients are the positive part of `columns @ dual`."""

    def objective(dual: Doubles, scores: Doubles) -> float:
        return float(dual @ (alpha * dual - 2 * target) + scores @ np.maximum(scores, 0))

    def products(chosen: Array) -> Doubles:
        subset, shift = np.flatnonzero(chosen), np.zeros(len(target))
        return get_backend().linear.gram(columns, None, None, subset, shift, threads)[0]

    dual, scores, free = np.zeros(len(target)), np.zeros(len(columns)), columns @ target > 0
    sums = products(free)
    largest = sums.diagonal().copy()
    for _ in range(_MAX_NEWTON_STEPS):
        if (factor := _factorise(sums, alpha)) is None or factor.magnified > _MAX_AMPLIFICATION:
            return None
        goal = _solve(factor.R, factor.scale, target[:, None])[:, 0]
        reached = columns @ goal
        if not (np.abs(reached) > 1e-12 * np.abs(reached).max())[free != (reached > 0)].any():
            coef = np.zeros(len(columns))
            coef[free] = _solve_dual(
                columns[free].T, factor.R, factor.scale, target[:, None], alpha
            )[0]
            return np.maximum(coef, 0)
        for _ in range(_MAX_HALVINGS):
            if objective(goal, reached) < objective(dual, scores):
                break
            goal, reached = (dual + goal) / 2, (scores + reached) / 2
        dual, scores, before, free = goal, reached, free, reached > 0
        sums += products(free & ~before)
        np.maximum(largest, sums.diagonal(), out=largest)
        sums -= products(before & ~free)
        if (sums.diagonal() < largest / 16).any():  # A large column has left its rounding behind.
            sums = products(free)
            largest = sums.diagonal().copy()
    return None


def _factorise(sums: Doubles, alpha: float) -> _Factor | None:
    """Of the rows' penalised products; None if they are too large or small."""
    scale = np.sqrt(sums.diagonal()[:-1] + alpha)
    if not SMALLEST_NORM < scale.min() <= scale.max() < LARGEST_NORM:
        return None
    return _Factor(scale, *cholesky(scaled_products(sums[:-1, :-1], scale, alpha)))


def _solve_dual(
    rows: Doubles, R: Doubles, scale: Doubles, targets: Doubles, alpha: float
) -> Doubles:
    dual = _solve(R, scale, targets)
    coef = dual.T @ rows
    return coef + _solve(R, scale, targets - rows @ coef.T - alpha * dual).T @ rows


def _solve(R: Doubles, scale: Doubles, right: Doubles) -> Doubles:
    half = solve_triangular(R, right / scale[:, None], transposed=True)
    return solve_triangular(R, half) / scale[:, None]


def ridge_in_row_space(state: LeastSquaresState, alpha: float) -> Doubles:
    """Rotate the features onto the rows' span, which leaves the penalty as it is.

    Sorting and pivoting make the rotation accurate for features of any size (Cox and Higham,
    "Stability of Householder QR factorization for weighted least squares problems", 1998).
    """
    rows, targets = np.hsplit(state.factor, [state.n_features])
    by_size = np.argsort(-column_norms(rows), kind="stable")
    Q, R, order = linalg.qr(rows[:, by_size].T, True, mode="economic", pivoting=True)
    factor = np.hstack([R.T, targets[order]])
    zeros = np.zeros(factor.shape[1])
    rotated = replace(state, factor=factor, shift=zeros, offset=zeros)
    coef = np.empty((targets.shape[1], state.n_features))
    coef[:, by_size] = minimum_norm(basis_from_state(rotated, alpha), "qr").coef @ Q.T
    return coef
