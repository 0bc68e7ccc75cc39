"""An active-set method for the SVM dual, for any kernel (after Scheinberg, JMLR 7, 2006).

SMO moves two coefficients at a time, and crawls where the free ones are nearly dependent. Here all
the free ones take a Newton step together. Each pivot frees the worst violator or fixes a
coefficient that has met a bound, and the number of pivots hardly depends on C.
"""

import math

import numpy as np
from scipy.linalg.lapack import dtpqrt, dtrtrs

from nearplane._types import Doubles, Indices
from nearplane.svm._kernels import TrainingRows
from nearplane.svm._problems import Problems, move_scores, scale_bounds

EPSILON = float(np.finfo(np.float64).eps)
# Pivots choose among the worst violators alone, and a pass then updates all the residuals. The
# more rows there are, the longer that pass, and the more candidates pay.
FEWEST_CANDIDATES, MOST_CANDIDATES = 256, 1024
# Raises the diagonal by this share. A direction without curvature then gets a very long step,
# which ends at a bound, so a singular matrix needs no case of its own.
RIDGE = 2e-14


class _Face:
    """The Cholesky factor of the free rows' kernel matrix, plus a constant in every element.

    The constant changes nothing for steps that sum to zero, and makes the matrix definite.
    """

    def __init__(self, capacity: int, constant: float) -> None:
        self.size, self._constant = 0, constant
        self._factor = np.zeros((capacity, capacity), order="F")

    def append(self, values: Doubles, diagonal: float) -> None:
        """Add a row, given its kernel values with the others and with itself."""
        column = self._solve(values + self._constant, transposed=True) if self.size else values
        own = diagonal + self._constant
        self._factor[: self.size, self.size] = column
        pivot = max(own - float(column @ column), 0) + RIDGE * (abs(diagonal) + self._constant)
        self._factor[self.size, self.size] = math.sqrt(pivot)
        self.size += 1

    def remove(self, k: int) -> None:
        factor, end = self._factor, self.size
        self.size -= 1
        if k < self.size:
            # Without its column, row k is folded into the triangle below it.
            corner, row = factor[k + 1 : end, k + 1 : end], factor[k : k + 1, k + 1 : end]
            factor[k : end - 1, k : end - 1] = dtpqrt(0, min(4, len(corner)), corner, row)[0]
            factor[:k, k : end - 1] = factor[:k, k + 1 : end]

    def newton_step(self, scores: Doubles) -> tuple[Doubles, float]:
        """Return the change that sums to zero and makes the scores equal, and their value then."""
        if self.size == 1:
            return np.zeros(1), scores[0]
        pull = self._solve(scores - scores[0], transposed=True)
        ones = self._solve(np.ones(self.size), transposed=True)
        rise = (pull @ ones) / (ones @ ones)
        step = self._solve(pull - rise * ones, transposed=False)
        sizes = np.abs(step)
        return step - sizes * (step.sum() / (sizes.sum() or 1)), scores[0] + rise

    def _solve(self, right_side: Doubles, *, transposed: bool) -> Doubles:
        return dtrtrs(self._factor[:, : self.size], right_side, trans=transposed)[0]


class ActiveSet:
    """The descent on one problem, from feasible coefficients, with at most `capacity` free."""

    def __init__(
        self,
        data: TrainingRows,
        problem: Problems,
        C: float,
        coef: Doubles,
        capacity: int,
        threads: int,
    ) -> None:
        self.coef, self.n_iter, self.is_full = coef.copy(), 0, False
        self._data, self._rows, self._threads = data, problem.rows, threads
        self._epsilon, self._capacity = problem.epsilon, min(capacity, len(coef))
        self._bounds = np.array([scale_bounds(b, C) for b in (problem.lower, problem.upper)])
        self.residual = problem.target - data.combine(self._rows, coef, threads)
        diagonal = np.abs(data.diagonal()[self._rows])
        self._lengths = np.sqrt(diagonal)
        positive = diagonal[diagonal > 0]
        self._face = _Face(self._capacity, np.quantile(positive, 0.1) if len(positive) else 1.0)
        # The free entries in the factor's order, and for each the sign that it must keep.
        self._free, self._signs = np.empty(0, np.int64), np.empty(0)
        self._level = float(np.median(self.residual))

    def advance(self, tol: float, max_steps: int) -> bool:
        """Pivot among one set of candidates. Return whether another call could gain anything."""
        # No score is known better than the rounding of the largest terms in its sum.
        rounding = 2 * EPSILON * self._lengths * np.linalg.norm(self.coef * self._lengths)
        allowed = 0.45 * tol + rounding
        violations = self._violations(self.coef, self.residual, self._bounds) - allowed
        if not violations.max() > 0:
            return False
        violations[self._free] = -np.inf
        wanted = np.clip(len(self.coef) // 16, FEWEST_CANDIDATES, MOST_CANDIDATES)
        chosen = np.argsort(-violations, kind="stable")[:wanted]
        before = self.coef.copy()
        self._pivot_among(chosen, allowed[chosen], min(max_steps, 4 * len(chosen) + 10))
        change = self.coef - before
        effect = self._data.combine(self._rows, change, self._threads)
        gain = change @ (self.residual - self._level - effect / 2)
        gain -= self._epsilon * (np.abs(self.coef) - np.abs(before)).sum()
        self.residual -= effect
        return bool(gain > 0) and not self.is_full

    def _violations(self, coef: Doubles, residual: Doubles, bounds: Doubles) -> Doubles:
        up, down = move_scores(coef, residual, bounds[0], bounds[1], self._epsilon)
        return np.maximum(up - self._level, self._level - down)

    def _pivot_among(self, chosen: Indices, allowed: Doubles, max_steps: int) -> None:
        rows, free, signs = self._rows[chosen], self._free, self._signs
        among = self._data.values(rows, rows, self._threads)
        _require_symmetric(among)
        # The values of the free rows with the chosen ones lie together, in the order of `slots`,
        # so that one product updates the residuals.
        slots, values = np.arange(len(free)), np.empty((len(free) + len(rows), len(rows)))
        values[: len(free)] = self._data.values(self._rows[free], rows, self._threads)
        residual, bounds = self.residual[chosen], self._bounds[:, chosen]
        scores = self.residual[free] - self._epsilon * signs
        is_free, on_minimum = np.isin(np.arange(len(self.coef)), free), not len(free)
        for _ in range(max_steps):
            if on_minimum:
                violations = self._violations(self.coef[chosen], residual, bounds) - allowed
                violations[is_free[chosen]] = 0
                j = violations.argmax()
                self.is_full = bool(violations[j] > 0) and len(free) == self._capacity
                if self.is_full or not violations[j] > 0:
                    break
                self._face.append(values[slots, j], among[j, j])
                values[len(free)], is_free[chosen[j]] = among[j], True
                sign = np.sign(self.coef[chosen[j]]) or np.sign(residual[j] - self._level)
                slots, free = np.append(slots, len(free)), np.append(free, chosen[j])
                signs = np.append(signs, sign)
                scores = np.append(scores, residual[j] - self._epsilon * sign)
            change, k = self._step(free, signs, scores)
            by_slot = np.empty(len(free))
            by_slot[slots] = change
            residual -= by_slot @ values[: len(free)]
            on_minimum = k is None
            if k is not None:
                self._face.remove(k)
                values[slots[k]], is_free[free[k]] = values[len(free) - 1], False
                slots[slots.argmax()] = slots[k]
                kept = np.arange(len(free)) != k
                slots, free, signs, scores = slots[kept], free[kept], signs[kept], scores[kept]
        self._free, self._signs = free, signs

    def _step(self, free: Indices, signs: Doubles, scores: Doubles) -> tuple[Doubles, int | None]:
        """Move the free coefficients and their scores; return the change, and which one ends it."""
        self.n_iter += 1
        step, self._level = self._face.newton_step(scores)
        start = self.coef[free]
        ends = np.where(step * signs > 0, self._bounds[(signs > 0) * 1, free], 0.0)
        shares = np.maximum(np.where(step != 0, (ends - start) / step, np.inf), 0)
        k = int(shares.argmin())
        share = min(shares[k], 1.0)
        # Within rounding of its end, a coefficient would pass for a free one.
        moved = np.where(shares <= share * (1 + 8 * EPSILON), ends, start + share * step)
        self.coef[free] = moved
        scores += share * (self._level - scores)
        return moved - start, k if shares[k] <= 1 else None


def _require_symmetric(K: Doubles) -> None:
    probe = slice(None, None, len(K) // 16 + 1)
    if np.abs(K[probe] - K[:, probe].T).max() > 1e-4 * np.abs(K[probe]).max():
        raise ValueError("The kernel matrix is not symmetric, so there is no optimum to find.")
