"""Linear systems whose matrix is positive semidefinite, with columns of any scale."""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from nearplane._types import Doubles

# A pivot of the unit-diagonal matrix below this is rounding error.
_LEAST_PIVOT = 1e-13
_OVERFLOW = "X, C or the weights are too large for sums of squares in float64; rescale them."


def require_representable(value: float) -> None:
    if not math.isfinite(value):
        raise ValueError(_OVERFLOW)


class Cholesky:
    """A factor of `matrix`, whose diagonal is raised slightly if it is singular."""

    def __init__(self, matrix: Doubles) -> None:
        diagonal = matrix.diagonal()
        require_representable(diagonal.sum())
        self._root = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        scaled = matrix / self._root
        scaled /= self._root[:, None]
        for lift in (0.0, 1e-12, 1e-9, 1e-6, 1e-3):
            scaled.flat[:: len(scaled) + 1] = 1 + lift
            self._lower, failed = dpotrf(scaled.T, lower=True)
            if not failed and self._lower.diagonal().min() ** 2 > _LEAST_PIVOT:
                self.singular = lift > 0 or diagonal.min() <= 0
                return
        raise ValueError(_OVERFLOW)

    def solve(self, vector: Doubles) -> Doubles:
        return dpotrs(self._lower, vector / self._root, lower=True)[0] / self._root

    def lower(self) -> Doubles:
        """Return L, such that L L' is the matrix."""
        return np.multiply(self._lower, self._root[:, None], order="C")

    def inverse(self) -> Doubles:
        return dpotrs(self._lower, np.diag(1 / self._root), lower=True)[0] / self._root[:, None]
