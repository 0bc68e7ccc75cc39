"""The choice of route for a least-squares problem."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
lazy from scipy import optimize

from nearplane._types import Doubles, Indices
from nearplane.linear_model._columns import drop_empty_columns
from nearplane.linear_model._least_squares import iterative, wide
from nearplane.linear_model._least_squares.basis import (
    Basis,
    basis_from_gram,
    basis_from_state,
    minimum_norm,
    state_from_basis,
)
from nearplane.linear_model._least_squares.factors import LARGEST_NORM, SMALLEST_NORM, column_norms
from nearplane.linear_model._least_squares.problem import GramSums, Problem, Solution, gram_sums
from nearplane.linear_model._least_squares.refine import refine
from nearplane.linear_model._least_squares.state import (
    LeastSquaresState,
    summarise,
    summarise_by_qr,
)

# Problems of up to this many values are solved as dense and always refined: it costs nothing.
_SMALL = 1 << 16
# Sparse input at least this full is quicker as dense, and at most five times as large.
_DENSE_ENOUGH = 1 / 8
# Sparse input is factorised if its width cubed is at most this many times its stored values, as
# that takes about as long as iterating, or if it is narrow. Without a penalty more counts as
# narrow: iteration is then slow to converge, and would leave no state.
_CUBE_PER_STORED_VALUE = 200
_NARROW, _NARROW_UNPENALISED, _MAX_SPARSE_FEATURES = 300, 1000, 4000
# The Gram pass takes time quadratic in the number of values in a row.
_MAX_SPARSE_ROW = 200
# Past this, ten factorisations of the rows' products can cost much more than iterating.
_MAX_DUAL_ROWS = 2000


class Options(NamedTuple):
    alpha: float = 0.0
    positive: bool = False
    cutoff: float = 0.0  # If positive, drop singular values below this share of the largest.
    tol: float = 1e-6  # For the iterative solvers,
    max_iter: int | None = None  # as is this.
    # Refine if the coefficients' relative error, as a whole, could be above this.
    accuracy: float = 1e-10


Fit = tuple[Solution, LeastSquaresState | None]


def solve(problem: Problem, options: Options) -> Fit:
    """Also returns the state, unless a penalty or an iterative solver made it unnecessary."""
    problem = _densified_if_quicker(problem)
    if not _can_factorise(problem, options):
        return _non_negative_wide(problem, options) or _iterate(problem, options), None
    if options.positive or options.cutoff or problem.n_rows <= problem.X.shape[1]:
        state = _state_of(problem)
        return solve_state(state, options, problem.threads), state
    return _solve_tall(problem, gram_sums(problem), options)


def solve_each_alpha(problem: Problem, options: Options, alphas: Doubles) -> Solution:
    """With a penalty for each target."""
    problem = _densified_if_quicker(problem)
    tall = problem.n_rows > problem.X.shape[1] and _can_factorise(problem, options)
    sums = gram_sums(problem) if tall and not options.positive else None

    def solve_some(targets: Indices, alpha: float) -> Solution:
        part, settings = problem.for_targets(targets), options._replace(alpha=alpha)
        if sums is None:
            return solve(part, settings)[0]
        return _solve_tall(part, sums.for_targets(targets), settings)[0]

    return by_alpha(alphas, solve_some)


def by_alpha(alphas: Doubles, solve_some: Callable[[Indices, float], Solution]) -> Solution:
    """Join the solutions for the targets that share each penalty."""
    groups = [np.flatnonzero(alphas == alpha) for alpha in np.unique(alphas)]
    parts = [solve_some(targets, float(alphas[targets[0]])) for targets in groups]
    order = np.argsort(np.concatenate(groups))
    iterations = [np.ones(len(p.coef), int) if p.n_iter is None else p.n_iter for p in parts]
    return Solution(
        np.vstack([part.coef for part in parts])[order],
        np.concatenate([part.intercept for part in parts])[order],
        parts[0].method,
        n_iter=np.concatenate(iterations)[order],
        converged=all(part.converged for part in parts),
    )


def solve_state(state: LeastSquaresState, options: Options, threads: int) -> Solution:
    width, solution = state.n_features, partial(_with_intercept, state)
    if options.positive:
        return solution(_non_negative(state, options.alpha), "nnls")
    if options.cutoff and len(state.factor):
        coef, _, rank, _ = linalg.lstsq(*np.hsplit(state.factor, [width]), cond=options.cutoff)
        return solution(coef.T, "svd", int(rank))
    if 0 < len(state.factor) < width:
        if (dual := wide.dual_coefficients(state, options.alpha, threads)) is not None:
            return solution(dual[0], "cholesky", dual[1])
        if options.alpha:
            return solution(wide.ridge_in_row_space(state, options.alpha), "qr")
    return minimum_norm(basis_from_state(state, options.alpha), "qr")


def _state_of(problem: Problem) -> LeastSquaresState:
    return summarise(problem) if problem.centred else summarise_by_qr(problem)


def _non_negative_wide(problem: Problem, options: Options) -> Solution | None:
    """For `Ridge` on a few dense rows."""
    most_rows = min(_MAX_DUAL_ROWS, problem.X.shape[1] / 2)
    if not isinstance(problem.X, np.ndarray) or not 1 < problem.n_rows <= most_rows:
        return None
    state = _state_of(problem)
    coef = wide.non_negative_ridge(state, options.alpha, problem.threads)
    return None if coef is None else _with_intercept(state, coef, "cholesky")


def _with_intercept(
    state: LeastSquaresState, coef: Doubles, method: str, rank: int | None = None
) -> Solution:
    width = state.n_features
    return Solution(coef, state.mean[width:] - coef @ state.mean[:width], method, rank)


def _iterate(problem: Problem, options: Options) -> Solution:
    run = iterative.projected_quasi_newton if options.positive else iterative.conjugate_gradients
    X, kept = drop_empty_columns(problem.X)
    solution = run(replace(problem, X=X), options.alpha, options.tol, options.max_iter)
    coef = np.zeros((len(solution.coef), problem.X.shape[1]))
    coef[:, kept] = solution.coef
    return replace(solution, coef=coef)


def _solve_tall(problem: Problem, sums: GramSums | None, options: Options) -> Fit:
    alpha = options.alpha
    # Each redundant column adds an output to the refinement, until QR alone is quicker.
    most_dropped = 16 + problem.X.shape[1] // 4
    basis = None if sums is None else basis_from_gram(sums, alpha)
    if basis is not None and len(basis.dropped) <= most_dropped:
        if len(basis.dropped) or _needs_refinement(problem, basis, options.accuracy):
            refine(problem, basis, alpha, len(basis.outputs))
        if basis.dropped_only_noise():
            state = None if alpha else state_from_basis(basis, problem.n_rows, problem.centred)
            return minimum_norm(basis, "cholesky"), state

    state = summarise_by_qr(problem)
    basis = basis_from_state(state, alpha)
    norms = basis.norms[np.concatenate([basis.kept, basis.outputs])]
    if ((norms == 0) | (norms > SMALLEST_NORM) & (norms < LARGEST_NORM)).all():
        few_dropped = len(basis.dropped) <= most_dropped and not alpha
        refine(problem, basis, alpha, len(basis.outputs) if few_dropped else basis.n_targets)
    return minimum_norm(basis, "qr"), state


def _needs_refinement(problem: Problem, basis: Basis, accuracy: float) -> bool:
    # For one target a step costs less than the Gram pass, and it gives even the smallest
    # coefficient all its digits, which matters unless they are to be rounded to float32.
    if basis.n_targets == 1 and problem.X.dtype == np.float64:
        return True
    if problem.X.size * basis.n_targets <= _SMALL:
        return True
    fitted, targets = np.abs(basis.coef) @ basis.norms[basis.kept], basis.norms[basis.outputs]
    inexact = basis.error * (fitted + targets) > accuracy * fitted
    # The residuals of a close fit are lost in the difference of two sums of squares.
    return bool((inexact | (basis.residual_norms < 1e-3 * targets)).any())


def _non_negative(state: LeastSquaresState, alpha: float) -> Doubles:
    """Lawson and Hanson's active-set method on the factor, with its columns scaled."""
    width = state.n_features
    rows = np.vstack([state.factor, np.zeros((width if alpha else 1, len(state.shift)))])
    if alpha:
        np.fill_diagonal(rows[len(state.factor) :], alpha**0.5)
    norms = column_norms(rows)
    constant = norms <= np.spacing(np.abs(state.mean)) * state.total_weight**0.5
    norms[constant] = np.inf
    A, targets = np.hsplit(rows / norms, [width])
    scaled = np.array([optimize.nnls(A, y, maxiter=30 * width)[0] for y in targets.T])
    return scaled * np.where(constant, 0, norms)[width:, None] / norms[:width]


def _densified_if_quicker(problem: Problem) -> Problem:
    X = problem.X
    if isinstance(X, np.ndarray) or X.shape[0] * X.shape[1] > max(_SMALL, X.nnz / _DENSE_ENOUGH):
        return problem
    return replace(problem, X=X.toarray())


def _can_factorise(problem: Problem, options: Options) -> bool:
    n_rows, width = problem.X.shape
    if isinstance(problem.X, np.ndarray):
        # A penalty adds a row for each feature to the active-set method's matrix.
        return not (options.positive and options.alpha and width > max(n_rows, _NARROW))
    narrow = _NARROW if options.alpha else _NARROW_UNPENALISED
    affordable = max(narrow, (_CUBE_PER_STORED_VALUE * problem.X.nnz) ** (1 / 3))
    if width >= n_rows:
        return width <= _MAX_SPARSE_FEATURES and n_rows * n_rows * width <= affordable**3
    short_rows = problem.X.nnz <= _MAX_SPARSE_ROW * n_rows
    return short_rows and width <= min(affordable, _MAX_SPARSE_FEATURES)
