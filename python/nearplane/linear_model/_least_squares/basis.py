"""A factorisation of the independent columns, and the solutions that follow from it."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from nearplane._types import Doubles, Indices
from nearplane.linear_model._least_squares.factors import (
    NOISE_OF_SPREAD,
    amplification,
    cholesky,
    column_noise,
    column_norms,
    pivoted_cholesky,
    scaled_products,
    solve_triangular,
)
from nearplane.linear_model._least_squares.problem import GramSums, Solution
from nearplane.linear_model._least_squares.state import LeastSquaresState

# The Cholesky route is kept while each step of refinement is sure to gain four digits.
_MAX_CHOLESKY_ERROR = 1e-4


@dataclass
class Basis:
    """Regressions of some outputs, the targets and then the `dropped` columns, on the `kept`.

    Constant columns are in neither list. Vectors of length d + k run over features and targets.
    """

    kept: Indices
    dropped: Indices
    R: Doubles  # R' R is the penalised Gram matrix of the kept columns, each divided by its norm.
    norms: Doubles  # (d + k,)
    noise: Doubles  # (d + k,): the norm of each column's rounding noise.
    shift: Doubles  # (d + k,)
    offset: Doubles  # (d + k,)
    total_weight: float
    error: float  # A bound on the relative error of solving with R.
    outputs: Indices  # Their places in those vectors.
    coef: Doubles  # (outputs, kept)
    intercept: Doubles  # (outputs,)
    residual_norms: Doubles  # (outputs,)

    @property
    def n_targets(self) -> int:
        return len(self.outputs) - len(self.dropped)

    def noise_of_dropped(self) -> Doubles:
        """The residual that rounding alone would leave in each dropped column."""
        inherited = self.coef[self.n_targets :] * self.noise[self.kept]
        return np.hypot(self.noise[self.dropped], column_norms(inherited.T))

    def dropped_only_noise(self) -> bool:
        residuals = self.residual_norms[self.n_targets :]
        return len(residuals) == 0 or bool((residuals <= self.noise_of_dropped()).all())


def basis_from_gram(sums: GramSums, alpha: float) -> Basis | None:
    """By Cholesky; None if that is too inexact. Only refinement can confirm `dropped`."""
    width = sums.products.shape[1]
    spread = np.sqrt(sums.squares)
    noise = column_noise(spread, sums.shift, sums.total_weight)
    norms = np.sqrt(sums.squares + alpha * (np.arange(len(spread)) < width)) if alpha else spread
    kept = (spread[:width] > noise[:width]).nonzero()[0]
    products = sums.products[:width] if len(kept) == width else sums.products[kept][:, kept]
    R, magnified = cholesky(scaled_products(products, norms[kept], alpha))
    dropped = kept[:0]
    if sums.error * magnified > _MAX_CHOLESKY_ERROR and alpha == 0:
        R, chosen, others = pivoted_cholesky(scaled_products(products, norms[kept], 0))
        kept, dropped = kept[chosen], kept[others]
        magnified = amplification(R)
    if sums.error * magnified > _MAX_CHOLESKY_ERROR:
        return None

    outputs = np.concatenate([np.arange(width, len(norms)), dropped])
    scale, mean = norms[kept], sums.shift + sums.offset
    right = sums.products.take(outputs, axis=0).take(kept, axis=1) / scale
    explained = solve_triangular(R, right.T, transposed=True)
    coef = solve_triangular(R, explained).T / scale
    variation = (sums.squares - sums.total_weight * sums.offset**2)[outputs]
    return Basis(
        *(kept, dropped, R, norms, noise, sums.shift, sums.offset, sums.total_weight),
        error=sums.error * magnified,
        outputs=outputs,
        coef=coef,
        intercept=mean[outputs] - coef @ mean[kept],
        residual_norms=np.sqrt(np.abs(variation - (explained * explained).sum(axis=0))),
    )


def basis_from_state(state: LeastSquaresState, alpha: float) -> Basis:
    """By QR with column pivoting, in units of each column's noise."""
    width, mean = state.n_features, state.mean
    norms = column_norms(state.factor)
    noise = column_noise(norms, mean, state.total_weight)
    varying = np.flatnonzero(norms[:width] > noise[:width])
    A, targets = state.factor[:, varying], state.factor[:, width:]
    if alpha:
        A = np.vstack([A, alpha**0.5 * np.eye(len(varying))])
        targets = np.vstack([targets, np.zeros((len(varying), targets.shape[1]))])
        norms[:width] = np.hypot(norms[:width], alpha**0.5)
        noise = column_noise(norms, mean, state.total_weight)
    R, order, rotated = _pivoted_qr(A / noise[varying], targets)
    rank = int(np.logical_and.accumulate(np.abs(R.diagonal()) > 1).sum())
    kept, dropped = varying[order[:rank]], varying[order[rank:]]
    explained = np.hstack([rotated[:rank], R[:rank, rank:] * noise[dropped]])
    R = np.asfortranarray(R[:rank, :rank] * (noise[kept] / norms[kept]))
    coef = solve_triangular(R, explained).T / norms[kept]
    outputs = np.concatenate([np.arange(width, len(norms)), dropped])
    residual_norms = np.hypot(state.residual_norms, column_norms(rotated[rank:]))
    norms[width:] = np.hypot(norms[width:], state.residual_norms)
    return Basis(
        *(kept, dropped, R, norms, noise, state.shift, state.offset, state.total_weight),
        error=min(NOISE_OF_SPREAD * amplification(R), 1),
        outputs=outputs,
        coef=coef,
        intercept=mean[outputs] - coef @ mean[kept],
        residual_norms=np.concatenate([residual_norms, np.zeros(len(dropped))]),
    )


def state_from_basis(basis: Basis, n_rows: int, centred: bool) -> LeastSquaresState:
    """A state whose solution and redundant columns are those of an unpenalised basis."""
    factor = np.zeros((len(basis.norms), len(basis.R)))
    factor[basis.kept] = basis.R.T
    factor *= basis.norms[:, None]
    factor[basis.outputs] = (basis.coef * basis.norms[basis.kept]) @ basis.R.T
    residual_norms = basis.residual_norms[: basis.n_targets]
    return LeastSquaresState(
        factor.T, residual_norms, basis.shift, basis.offset, basis.total_weight, n_rows, centred
    )


def minimum_norm(basis: Basis, method: str) -> Solution:
    """Of all the solutions, the one with the shortest coefficients in the columns' own units."""
    k = basis.n_targets
    coef = np.zeros((k, len(basis.norms) - k))
    on_kept, intercept = basis.coef[:k], basis.intercept[:k]
    if len(basis.dropped):
        # Noise in these would tie a dropped column to an unrelated one that has tiny units.
        recipes = basis.coef[k:]
        negligible = np.abs(recipes) * basis.norms[basis.kept] <= basis.noise_of_dropped()[:, None]
        noise, recipes = recipes * negligible, recipes * ~negligible
        levels = basis.intercept[k:] + noise @ basis.shift[basis.kept]
        coef[:, basis.dropped] = on_dropped = _share_out(on_kept, recipes)
        on_kept, intercept = on_kept - on_dropped @ recipes, intercept - on_dropped @ levels
    coef[:, basis.kept] = on_kept
    return Solution(coef, intercept.copy(), method, len(basis.kept))


def _share_out(coef: Doubles, recipes: Doubles) -> Doubles:
    """The t that minimises |coef - t recipes|^2 + |t|^2, by QR of the narrower of two forms."""
    n_dropped, n_kept = recipes.shape
    if n_dropped <= n_kept:
        Q, R = linalg.qr(np.vstack([recipes.T, np.eye(n_dropped)]), mode="economic")
        return solve_triangular(R, (coef @ Q[:n_kept]).T).T
    Q, R = linalg.qr(np.vstack([recipes, np.eye(n_kept)]), mode="economic")
    return (Q[:n_dropped] @ solve_triangular(R, coef.T, transposed=True)).T


def _pivoted_qr(A: Doubles, targets: Doubles) -> tuple[Doubles, Indices, Doubles]:
    """R, the order of the columns, and the whole of Q' targets."""
    if A.size == 0:
        return A[:0], np.arange(A.shape[1]), targets
    (reflectors, tau), R, order = linalg.qr(A, True, mode="raw", pivoting=True, check_finite=False)
    workspace = 64 * targets.shape[1]
    return R, order, lapack.dormqr("L", "T", reflectors[:, : len(tau)], tau, targets, workspace)[0]
