"""The rows of a least-squares problem, their Gram sums, and the form of an answer."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Rows, as_rows
from nearplane._types import Doubles, Features, Indices
from nearplane.linear_model._least_squares.factors import EPS, LARGEST_NORM, SMALLEST_NORM

_SHIFT_SAMPLES = 15


@dataclass
class Problem:
    """Validated input, except that `X` may still hold a NaN or an infinity."""

    X: Features
    Y: Doubles  # (n, k)
    weights: Doubles | None
    centred: bool  # Whether there is an intercept.
    threads: int

    @cached_property
    def rows(self) -> Rows:
        return as_rows(self.X)

    @property
    def n_rows(self) -> int:
        """The rows that have any weight."""
        return len(self.Y) if self.weights is None else int(np.count_nonzero(self.weights))

    def for_targets(self, targets: Indices) -> Problem:
        return replace(self, Y=self.Y.take(targets, axis=1))


@dataclass
class Solution:
    coef: Doubles  # (k, d)
    intercept: Doubles  # (k,)
    method: str
    rank: int | None = None
    n_iter: Indices | None = None
    converged: bool = True


@dataclass
class GramSums:
    """Weighted products of the columns about their means, or about zero without an intercept.

    Vectors of length d + k run over the features and then the targets.
    """

    products: Doubles  # (d + k, d)
    squares: Doubles  # About `shift`, so these set the size of the rounding errors.
    shift: Doubles
    offset: Doubles  # From `shift` to the mean; their sum would lose digits.
    total_weight: float
    error: float  # A bound on the norm of the rounding errors, once the columns have norm one.

    def for_targets(self, targets: Indices) -> GramSums:
        width = self.products.shape[1]
        chosen = np.concatenate([np.arange(width), width + targets])
        names = ("products", "squares", "shift", "offset")
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})


def gram_sums(problem: Problem) -> GramSums | None:
    """One pass over the rows. None if a value is not finite, or too large or small to square."""
    n_rows, width = problem.X.shape
    shift = _typical_row(problem)
    sums, target_squares = get_backend().linear.gram(
        problem.rows, problem.Y, problem.weights, None, shift, problem.threads
    )
    squares = np.concatenate([sums.diagonal()[:-1], target_squares])
    total_weight = float(sums[width, width])
    if not (squares.max() < LARGEST_NORM**2 and SMALLEST_NORM < total_weight < LARGEST_NORM):
        return None
    if squares.min() < SMALLEST_NORM**2 and _underflowed(problem, squares, shift):
        return None
    totals = np.concatenate([sums[:width, width], sums[width + 1 :, width]]) * problem.centred
    offset = totals / total_weight
    products = totals[:, None] * -offset[:width]
    products[:width] += sums[:width, :width]
    products[width:] += sums[width + 1 :, :width]
    # Dense sums are taken in blocks; sparse ones run through all the rows, and may drift.
    drift = 0 if isinstance(problem.X, np.ndarray) else n_rows / 64
    return GramSums(products, squares, shift, offset, total_weight, EPS * (4 * width**0.5 + drift))


def _typical_row(problem: Problem) -> Doubles:
    """Medians of a few rows, which lie near enough to the means to prevent cancellation."""
    n_rows, width = problem.X.shape
    shift = np.zeros(width + problem.Y.shape[1])
    if problem.centred:
        rows = slice(None, None, n_rows // _SHIFT_SAMPLES + 1)
        dense = isinstance(problem.X, np.ndarray)
        sample = np.hstack([problem.X[rows], problem.Y[rows]]) if dense else problem.Y[rows]
        shift[-sample.shape[1] :] = np.sort(sample, axis=0)[len(sample) // 2]
    return shift


def _underflowed(problem: Problem, squares: Doubles, shift: Doubles) -> bool:
    """Whether a column with next to no sum of squares is tiny rather than constant."""
    width = problem.X.shape[1]
    doubtful = (squares < SMALLEST_NORM**2) & (np.abs(shift) * EPS < SMALLEST_NORM)
    if problem.Y[:, doubtful[width:]].any():
        return True
    if not doubtful[:width].any():
        return False
    # One pass tests them all: the factors differ so that the columns cannot cancel.
    magnifier = doubtful[None, :width] * LARGEST_NORM * np.log(np.arange(2, width + 2))
    scores, _ = get_backend().linear.scores(problem.rows, magnifier, np.zeros(1), problem.threads)
    return bool(scores.any() if problem.weights is None else scores[problem.weights > 0].any())
