"""Means and standard deviations of columns, merged over blocks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearplane._types import Doubles, Indices


@dataclass(frozen=True)
class Moments:
    """Of the values that are not NaN. A constant column has a deviation of exactly zero."""

    count: Indices
    mean: Doubles
    deviation: Doubles

    @classmethod
    def of(cls, matrix: Doubles, has_missing: bool) -> Self:
        n_rows, n_columns = matrix.shape
        if not n_rows:
            return cls(np.zeros(n_columns, np.int64), np.zeros(n_columns), np.zeros(n_columns))
        # From one of the column's own values, which keeps the digits of timestamps.
        origin = np.nan_to_num(np.fmax.reduce(matrix, axis=0))
        shifted = matrix - origin
        count = np.full(n_columns, n_rows)
        if has_missing:
            missing = np.isnan(shifted)
            count -= missing.sum(axis=0)
            shifted[missing] = 0
        # In units of the range, so that no square overflows.
        unit = -shifted.min(axis=0)
        shifted /= np.where(unit > 0, unit, 1)
        centre = shifted.sum(axis=0) / np.maximum(count, 1)
        shifted -= centre
        if has_missing:
            shifted[missing] = 0
        variance = np.einsum("ij,ij->j", shifted, shifted) / np.maximum(count, 1)
        return cls(count, origin + centre * unit, np.sqrt(variance) * unit)

    def merge(self, other: Moments) -> Moments:
        """Chan, Golub and LeVeque's update, with roots in place of sums of squares."""
        count = self.count + other.count
        mine, theirs = self.count / np.maximum(count, 1), other.count / np.maximum(count, 1)
        gap = other.mean - self.mean
        within = np.hypot(self.deviation * np.sqrt(mine), other.deviation * np.sqrt(theirs))
        deviation = np.hypot(within, gap * np.sqrt(mine * theirs))
        return Moments(count, self.mean + gap * theirs, deviation)
