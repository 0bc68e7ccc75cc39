"""Factorisations of scaled columns, and the limits of float64 that they work within."""

import numpy as np
from scipy.linalg import lapack

from nearplane._types import Array, Doubles, Indices

EPS = 2.0**-52
# Columns with norms in this range can be multiplied in extended precision without overflow or
# underflow. Others are left to QR, which squares nothing.
SMALLEST_NORM, LARGEST_NORM = 1e-100, 1e100
# A column is redundant if the others give all of it but for rounding noise. That noise is
# relative to the values as stored, offset included,
_NOISE_OF_VALUES = 2 * EPS
# plus a margin for whatever arithmetic made them: an offset since removed, or many merges.
NOISE_OF_SPREAD = 256 * EPS
# Gram sums cannot tell a smaller pivot from zero with confidence.
_SMALLEST_PIVOT = 1e-10


def scaled_products(products: Doubles, scale: Doubles, alpha: float) -> Doubles:
    """The symmetric `products + alpha I` with both sides over `scale`, laid out for LAPACK."""
    inverse = 1 / scale
    scaled = products * inverse
    scaled *= inverse[:, None]
    if alpha:
        scaled.flat[:: len(scale) + 1] += alpha * inverse**2
    return scaled.T


def cholesky(scaled: Doubles) -> tuple[Doubles, float]:
    """The upper factor, in place of `scaled`, and its amplification: infinite if there is none."""
    R, failed = lapack.dpotrf(scaled, overwrite_a=True)
    return R, np.inf if failed else amplification(R)


def pivoted_cholesky(scaled: Doubles) -> tuple[Doubles, Indices, Indices]:
    """The factor of the clearly independent columns, their places, and those of the others."""
    R, order, rank, _ = lapack.dpstrf(scaled, _SMALLEST_PIVOT, overwrite_a=True)
    return np.tril(R.T[:rank, :rank]).T, order[:rank] - 1, order[rank:] - 1


def amplification(R: Doubles) -> float:
    """An estimate of the norm of the inverse of R' R: how much it magnifies an error."""
    reciprocal, _ = lapack.dpocon(R, 1.0) if len(R) else (1.0, 0)
    return 1 / reciprocal if reciprocal > 0 else np.inf


def solve_triangular(R: Doubles, right: Doubles, transposed: bool = False) -> Doubles:
    return lapack.dtrtrs(R, right, trans=transposed)[0] if len(R) else right


def column_noise(spread: Doubles, centre: Doubles, total_weight: float) -> Doubles:
    """The norm of the rounding noise in columns that have the norms `spread` about `centre`."""
    return NOISE_OF_SPREAD * spread + (_NOISE_OF_VALUES * total_weight**0.5) * np.abs(centre)


def column_norms(A: Array) -> Doubles:
    """Euclidean norms, free of overflow and underflow."""
    largest = np.abs(A).max(axis=0, initial=0.0)
    scaled = A / np.where(largest > 0, largest, 1.0)
    return largest * np.sqrt(np.einsum("ij,ij->j", scaled, scaled))
