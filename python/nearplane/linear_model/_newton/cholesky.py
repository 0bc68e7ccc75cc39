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
        diagonal = matrix.diagonal()
        require_representable(diagonal.sum())
        self.diagonal = sizes = np.where(diagonal > 0, diagonal, 1.0)
        for lift in (0.0, 1e-12, 1e-9, 1e-6, 1e-3):
            lifted = matrix.copy()
            lifted.reshape(-1)[:: len(sizes) + 1] = sizes * (1 + lift)
            self._lower, failed = dpotrf(lifted.T, lower=True, overwrite_a=True, clean=False)
            if not failed and (self._lower.diagonal() ** 2 / sizes).min() > _LEAST_PIVOT:
                self.singular = lift > 0 or diagonal.min() <= 0
                return
        raise ValueError(_OVERFLOW)

    def solve(self, right_side: Doubles) -> Doubles:
        if right_side.ndim == 1 and len(right_side) > 48:  # LAPACK is slow for one vector.
            return dtrsv(self._lower, dtrsv(self._lower, right_side, lower=1), lower=1, trans=1)
        return dpotrs(self._lower, right_side, lower=True)[0]
