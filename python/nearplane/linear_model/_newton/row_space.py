"""Coordinates for the span of the rows, where an L2-penalised optimum always lies."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpstrf

from nearplane._types import Doubles, Features

# Multiplications in one call of BLAS, which Ctrl-C has to wait for.
_CALL_SIZE = 1 << 29


class RowSpace:
    """`factor` has the inner products of the rows of `X - shift`, and no more columns than rows."""

    def __init__(self, X: Features, shift: Doubles) -> None:
        lower, pivots, rank, _ = dpstrf(_inner_products(X, shift), lower=True, overwrite_a=True)
        self._basis = pivots[:rank] - 1
        self.factor = np.ascontiguousarray(np.tril(lower)[np.argsort(pivots), : max(rank, 1)])

    def multipliers(self, weights: Doubles) -> Doubles:
        """Return the mix of rows of X that equals each column of weights for `factor`."""
        mix = np.zeros((weights.shape[1], len(self.factor)))
        if len(self._basis):
            triangle = self.factor[self._basis].T
            mix[:, self._basis] = solve_triangular(triangle, weights, check_finite=False).T
        return mix


def _inner_products(X: Features, shift: Doubles) -> Doubles:
    """Only the lower triangle is sure to be filled."""
    n_rows, width = X.shape
    if not isinstance(X, np.ndarray):
        X = X.astype(np.float64)
        return np.hstack([(X @ X[i : i + 64].T).toarray() for i in range(0, n_rows, 64)])
    products, step = np.zeros((n_rows, n_rows), order="F"), min(_CALL_SIZE // n_rows**2 + 1, 512)
    for begin in range(0, width, step):
        block = X[:, begin : begin + step] - shift[begin : begin + step]
        products = dsyrk(1.0, block.T, 1.0, products, trans=True, lower=True, overwrite_c=True)
    return products
