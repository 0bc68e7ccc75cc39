"""The deciding distance: the twin, bit for bit, of cpp/neighbors/distance.hpp."""

import math

import numpy as np

from nearplane._backend.fallback.runtime import jit, jit_inlined
from nearplane._types import Floats

EUCLIDEAN, COSINE, MANHATTAN, CHEBYSHEV, MINKOWSKI, HAMMING = range(6)
METRIC_CODES = {
    "euclidean": EUCLIDEAN,
    "cosine": COSINE,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
    "minkowski": MINKOWSKI,
    "hamming": HAMMING,
}

# Outside this range a sum of powers may have overflowed or lost terms to underflow.
SMALLEST_SUM = 2.0**-900
LARGEST_SUM = 2.0**1000
# Scaling to unit length alone leaves parallel rows this far apart.
NOISE_SUM = 2.0**-100


@jit
def power(base: float, p: float) -> float:
    if not (1 <= p <= 1024 and p == math.floor(p)):
        return base**p
    bits = int(p)
    result = base if bits & 1 else 1.0
    while bits > 1:
        bits >>= 1
        base *= base
        if bits & 1:
            result *= base
    return result


@jit_inlined
def add(metric: int, p: float, total: float, difference: float) -> float:
    """One step of the sum over columns."""
    if metric <= COSINE:
        return total + difference * difference
    if metric == MANHATTAN:
        return total + abs(difference)
    if metric == CHEBYSHEV:
        return max(total, abs(difference))
    if metric == HAMMING:
        return total + (difference != 0)
    return total + power(abs(difference), p)


@jit_inlined
def limit(metric: int, p: float, n_cols: int, distance: float) -> float:
    """A sum that no pair at or within `distance` exceeds."""
    if metric == COSINE:
        return 2 * distance * (1 + 1e-8) + NOISE_SUM
    if metric == HAMMING:
        return distance * n_cols * (1 + 2.0**-50)
    if metric in (MANHATTAN, CHEBYSHEV):
        return distance
    reach = distance * (1 + 1e-12)
    total = reach * reach if metric == EUCLIDEAN else reach**p * (1 + 1e-12)
    return np.inf if total > LARGEST_SUM / 2 else max(total, SMALLEST_SUM)


@jit_inlined
def finish(metric: int, p: float, total: float, row: Floats, scale: float, query: Floats) -> float:
    """The distance, given the pair's sum."""
    if metric == COSINE:
        if NOISE_SUM < total < 0.5:
            return total / 2
        product = 0.0
        for j in range(len(row)):
            product += row[j] * scale * query[j]
        return 0.0 if total <= NOISE_SUM and product != 0 else min(1 - product, 2.0)
    if metric == HAMMING:
        return total / len(row)
    if metric in (MANHATTAN, CHEBYSHEV):
        return total
    unit = 1.0
    if not SMALLEST_SUM <= total <= LARGEST_SUM:
        unit = total = 0.0
        for j in range(len(row)):
            unit = max(unit, abs(row[j] - query[j]))
        if unit == 0 or unit == np.inf:
            return unit
        for j in range(len(row)):
            total = add(metric, p, total, (row[j] - query[j]) / unit)
    return unit * (math.sqrt(total) if metric == EUCLIDEAN else total ** (1 / p))


@jit_inlined
def distance(metric: int, p: float, row: Floats, scale: float, query: Floats) -> float:
    """The distance from a row to a float64 query.

    Under the cosine metric `scale` is the row's `inverse_norm`, and the query has been multiplied
    by its own. Otherwise it is 1.
    """
    # The compiler does not lift the choice of metric out of a loop, so the usual ones have theirs.
    if metric == HAMMING:
        count = 0
        for j in range(len(row)):
            count += row[j] != query[j]
        return count / len(row)
    total = 0.0
    if metric <= COSINE:
        for j in range(len(row)):
            difference = row[j] * scale - query[j]
            total += difference * difference
    else:
        for j in range(len(row)):
            total = add(metric, p, total, row[j] - query[j])
    return finish(metric, p, total, row, scale, query)


@jit
def inverse_norm(row: Floats) -> float:
    """Zero for a zero row, and for one so short (under 1e-308) that the inverse overflows."""
    total = unit = 0.0
    for value in row:
        total += np.float64(value) * value
        unit = max(unit, abs(value))
    if SMALLEST_SUM <= total <= LARGEST_SUM:
        return 1 / math.sqrt(total)
    if 1 / unit == np.inf:
        return 0.0
    total = 0.0
    for value in row:
        total += (value / unit) * (value / unit)
    return 1 / unit / math.sqrt(total)
