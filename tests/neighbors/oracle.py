"""Brute force in NumPy, to compare every search with."""

import numpy as np


def distance_matrix(queries, X, metric="euclidean", p=2, dtype=np.longdouble):
    """Sums over differences in column order; in float64 these are the bits we promise."""
    queries, X = np.asarray(queries, dtype=dtype), np.asarray(X, dtype=dtype)
    if metric == "cosine":
        norms = np.outer(np.sqrt((queries**2).sum(axis=1)), np.sqrt((X**2).sum(axis=1)))
        return 1 - queries @ X.T / np.where(norms == 0, 1, norms)
    p = {"euclidean": 2, "manhattan": 1}.get(metric, p)
    total = np.zeros((len(queries), len(X)), dtype)
    for q, x in zip(queries.T, X.T, strict=True):
        gaps = np.abs(q[:, None] - x)
        total = np.maximum(total, gaps) if metric == "chebyshev" else total + gaps**p
    if metric == "chebyshev":
        return total
    return np.sqrt(total) if p == 2 else total ** (1 / dtype(p))


def nearest_in(matrix, k):
    indices = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, indices, axis=1).astype(np.float64), indices


def assert_nearest(found, matrix, rtol=1e-13, atol=0):
    """The same indices as the oracle, and its distances up to rounding."""
    distances, indices = nearest_in(matrix, found[1].shape[1])
    np.testing.assert_array_equal(found[1], indices)
    np.testing.assert_allclose(found[0], distances, rtol=rtol, atol=atol)


def assert_nearest_but_for_ties(found, matrix, rtol=1e-12, atol=0):
    """Rows whose distances differ only by rounding may swap against the oracle."""
    distances, indices = found
    np.testing.assert_allclose(distances, nearest_in(matrix, indices.shape[1])[0], rtol, atol)
    true_distances = np.take_along_axis(matrix, indices, axis=1).astype(np.float64)
    np.testing.assert_allclose(distances, true_distances, rtol, atol)
    gaps = np.diff(distances)
    assert ((gaps > 0) | ((gaps == 0) & (np.diff(indices) > 0))).all()


def assert_within(found, matrix, radius):
    is_within = matrix <= np.reshape(radius, (-1, 1))
    for distances, indices, row, wanted in zip(*found, matrix, is_within, strict=True):
        np.testing.assert_array_equal(indices, np.flatnonzero(wanted))
        np.testing.assert_allclose(distances, row[wanted].astype(np.float64), 1e-12, 1e-15)
