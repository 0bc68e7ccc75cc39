"""From the kernel parameters to the kernel and the rows that the solver works on."""

import math
from collections import Counter
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import as_rows
from nearplane._backend.contract.svm import (
    KERNEL_KINDS,
    LINEAR,
    OVERFLOW_MESSAGE,
    POLY,
    PRECOMPUTED,
    RBF,
    Kernel,
)
from nearplane._types import Doubles, Features, Indices
from nearplane._validation import as_dense

# Dense kernel values are the cheaper ones once this share of a sparse matrix is filled.
DENSE_SHARE = 0.08
SMALL_MATRIX = 4096
MAX_EXPANDED_DEGREE = 32
BLOCK_VALUES = 1 << 20


class TrainingRows(NamedTuple):
    """The training data in the form that is fastest to solve on."""

    X: Features
    kernel: Kernel
    # What was subtracted from the rows. The linear kernel's dual does not depend on it.
    centre: Doubles | None

    def diagonal(self) -> Doubles:
        """K(x, x) for each row, for any kernel but the sigmoid."""
        X, (kind, degree, gamma, coef0) = self.X, self.kernel
        if kind in (RBF, PRECOMPUTED):
            return np.ones(X.shape[0]) if kind == RBF else np.array(X.diagonal())
        norms = np.ravel(X.multiply(X).sum(axis=1)) if issparse(X) else np.einsum("ij,ij->i", X, X)
        return np.power(gamma * norms + coef0, degree)

    def values(self, rows: Indices, columns: Indices, threads: int) -> Doubles:
        """A block of the kernel matrix."""
        if self.kernel[0] == PRECOMPUTED:
            block: Doubles = self.X[np.ix_(rows, columns)]
            return block
        return get_backend().svm.values(as_rows(self.X), self.kernel, rows, columns, threads)

    def combine(self, rows: Indices, coef: Doubles, threads: int) -> Doubles:
        """The kernel matrix of `rows`, times `coef`."""
        used, total = coef.nonzero()[0], np.zeros(len(rows))
        step = max(BLOCK_VALUES // len(rows), 24)
        for begin in range(0, len(used), step):
            part = used[begin : begin + step]
            total += coef[part] @ self.values(rows[part], rows, threads)
        return total


def densified(X: Features) -> Features:
    """A sparse matrix as an array, if it is full or small enough that this is faster."""
    if issparse(X) and math.prod(X.shape) <= max(X.nnz / DENSE_SHARE, SMALL_MATRIX):
        return X.toarray()
    return X


def training_rows(X: Features, kernel: Kernel) -> TrainingRows:
    if kernel[0] != LINEAR or issparse(X):
        return TrainingRows(X, kernel, None)
    with np.errstate(all="ignore"):  # The solver reports an overflow.
        sample = X[:: len(X) // min(len(X), 32)]
        centre = sample.mean(axis=0)
        # A copy is worth its time only if most of the rows' length is their common offset.
        if (
            np.einsum("i,i->", centre, centre) * len(sample)
            <= np.einsum("ij,ij->", sample, sample) / 2
        ):
            return TrainingRows(X, kernel, None)
        return TrainingRows(X - centre, kernel, centre)


def make_kernel(name: Any, degree: int, gamma: float, coef0: float) -> Kernel:
    kind = PRECOMPUTED if callable(name) else KERNEL_KINDS.index(name)
    if kind in (LINEAR, PRECOMPUTED):
        return kind, 1, 1.0, 0.0
    return kind, int(degree), gamma, 0.0 if kind == RBF else float(coef0)


def resolve_gamma(gamma: Any, X: Features, weights: Doubles | None) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    with np.errstate(all="ignore"):
        variance = 1.0 if gamma == "auto" else _pooled_variance(X, weights)
        value = float(1 / (X.shape[1] * variance)) if variance != 0 else 1.0
    if value == math.inf or (variance == 0 and 0 < abs(X).max() < 1e-150):
        raise ValueError('X is too small for gamma="scale": its variance underflows. Scale it.')
    if not value > 0:
        raise ValueError(OVERFLOW_MESSAGE)
    return value


def _pooled_variance(X: Features, weights: Doubles | None) -> float:
    """The variance of all the entries of X, with each row counted by its weight."""
    mean, square = _moments(X, weights)
    # One pass is several times faster, unless the mean would cancel most of its digits.
    if square - mean * mean < 1e-4 * square:
        mean, square = _moments(as_dense(X) - mean, weights)
    return max(square - mean * mean, 0.0)


def _moments(X: Features, weights: Doubles | None) -> tuple[float, float]:
    values = X.data if issparse(X) else X.ravel()
    if weights is None:
        count = math.prod(X.shape)
        return np.einsum("i->", values) / count, np.einsum("i,i->", values, values) / count
    shares = weights / weights.max()
    shares /= shares.sum() * X.shape[1]
    if issparse(X):
        weighted = values * np.repeat(shares, np.diff(X.indptr))
        return weighted.sum(), np.einsum("i,i->", weighted, values)
    return np.einsum("ij,i->", X, shares), np.einsum("i,i->", np.einsum("ij,ij->i", X, X), shares)


def count_features(kernel: Kernel, n_features: int) -> float:
    """The dimension of the kernel's feature space; infinite if `expand_features` cannot map it."""
    kind, degree, _, coef0 = kernel
    if kind == LINEAR:
        return n_features
    if kind == POLY and coef0 >= 0 and 0 < degree <= MAX_EXPANDED_DEGREE:
        return min(math.comb(n_features + (coef0 > 0) + degree - 1, degree), 2**62)
    return math.inf


def expand_features(X: Features, kernel: Kernel) -> Features:
    """Rows whose plain products are the values of a linear or polynomial kernel."""
    kind, degree, gamma, coef0 = kernel
    if kind == LINEAR:
        return X
    base = as_dense(X) * math.sqrt(gamma)
    if coef0 > 0:
        base = np.column_stack([base, np.full(len(base), math.sqrt(coef0))])
    factors, scales = _monomials(base.shape[1], degree)
    features = base.take(factors[0], axis=1) * scales
    for columns in factors[1:]:
        features *= base.take(columns, axis=1)
    return features


@lru_cache(maxsize=8)
def _monomials(n_variables: int, degree: int) -> tuple[Indices, Doubles]:
    """Each monomial's variables, as a column, and the root of its multinomial coefficient."""
    terms = list(combinations_with_replacement(range(n_variables), degree))
    repeats = [math.prod(map(math.factorial, Counter(term).values())) for term in terms]
    return np.array(terms).T.copy(), np.sqrt([math.factorial(degree) / r for r in repeats])
