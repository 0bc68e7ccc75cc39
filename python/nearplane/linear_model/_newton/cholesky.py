"""Linear systems whose matrix is positive semidefinite, with columns of any scale."""

import math

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs

from nearplane._types import Doubles

# A pivot below this share of its diagonal entry is rounding error.
_LEAST_PIVOT = 1e-13
_OVERFLOW = (
    "X, C or the weights are too large or small for sums of squares in float64; rescale them."
)


def require_representable(value: float) -> None:
    if not math.isfinite(value):
        raise ValueError(_OVERFLOW)


class Cholesky:
    """A factor of `matrix`, whose diagonal is raised slightly if it is singular."""

    def __init__(self, matrix: Doubles) -> None:
        self.diagonal, self.singular = matrix.diagonal(), False
        if self._factorise(matrix):
            return
        require_representable(self.diagonal.sum())
        self.diagonal, self.singular = np.where(self.diagonal > 0, self.diagonal, 1.0), True
        lifted = matrix.copy()
        for lift in (0.0, 1e-12, 1e-9, 1e-6, 1e-3):
            np.fill_diagonal(lifted, self.diagonal * (1 + lift))
            # Without a lift, only a diagonal that has been repaired can do better than before.
            if (lift or matrix.diagonal().min() <= 0) and self._factorise(lifted):
                return
        raise ValueError(_OVERFLOW)

    def _factorise(self, matrix: Doubles) -> bool:
        self._lower, failed = dpotrf(matrix.T, lower=True, clean=False)
        return not failed and bool(
            (self._lower.diagonal() ** 2 > _LEAST_PIVOT * self.diagonal).all()
        )

    def solve(self, right_side: Doubles) -> Doubles:
        if right_side.ndim == 1 and len(right_side) > 48:  # LAPACK is slow for one vector.
            return dtrsv(self._lower, dtrsv(self._lower, right_side, lower=1), lower=1, trans=1)
        return dpotrs(self._lower, right_side, lower=True)[0]
