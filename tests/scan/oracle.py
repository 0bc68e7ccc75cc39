"""Neighbours by the definition of the deciding distance, in NumPy, and data that tests a search."""

import numpy as np

from nearplane.neighbors._index import Metric


def ordered_sum(terms):
    return np.add.accumulate(terms, axis=-1)[..., -1]


def unit_rows(X):
    norms = np.sqrt(ordered_sum(X * X))
    return X * np.divide(1, norms, out=np.zeros(len(X)), where=norms > 0)[:, None]


def distances_from(query, X, metric):
    differences = np.abs(X - query)
    match metric.name:
        case "euclidean":
            return np.sqrt(ordered_sum(differences * differences))
        case "manhattan":
            return ordered_sum(differences)
        case "chebyshev":
            return differences.max(axis=1)
        case "hamming":
            return np.count_nonzero(differences, axis=1) / X.shape[1]
        case "minkowski":
            return ordered_sum(differences**metric.p) ** (1 / metric.p)
    squares, products = ordered_sum(differences * differences), ordered_sum(X * query)
    near = np.where(squares > 2.0**-100, squares / 2, products == 0)
    return np.where(squares < 0.5, near, np.minimum(1 - products, 2))


def distance_matrix(X, Q, metric):
    X, Q = (np.asarray(A.toarray() if hasattr(A, "toarray") else A, np.float64) for A in (X, Q))
    if metric.name == "cosine":
        X, Q = unit_rows(X), unit_rows(Q)
    return np.array([distances_from(query, X, metric) for query in Q])


def nearest(index, Q, k, threads=2):
    distances, indices = np.empty((Q.shape[0], k)), np.empty((Q.shape[0], k), np.int64)
    index.nearest(Q, distances, indices, threads)
    return distances, indices


def assert_exact(index, X, Q, ks=(1, 7)):
    """The k nearest, and the rows within the last k-th distance, are right to the last bit."""
    matrix = distance_matrix(X, Q, index.metric)
    order = np.argsort(matrix, axis=1, kind="stable")
    # NumPy's powers are not those of the C library.
    rtol = 1e-13 if index.metric.name == "minkowski" else 0
    for k in ks:
        distances, indices = nearest(index, Q, k)
        np.testing.assert_array_equal(indices, order[:, :k])
        np.testing.assert_allclose(distances, np.take_along_axis(matrix, indices, 1), rtol=rtol)
    radii = distances[:, -1].copy()
    matches = index.within(Q, radii, 2)
    queries, rows = np.nonzero(matrix <= radii[:, None] * (1 + rtol))
    np.testing.assert_array_equal(matches.queries(), queries)
    np.testing.assert_array_equal(matches.indices, rows)
    np.testing.assert_allclose(matches.distances, matrix[queries, rows], rtol=rtol)


EUCLIDEAN, COSINE, HAMMING = Metric("euclidean"), Metric("cosine"), Metric("hamming")


def _outliers(rng, X, Q):
    X[rng.choice(len(X), 12)] *= 10.0 ** rng.integers(1, 15, (12, 1))
    Q[:3] *= 1e6
    return X, Q


def _far_clusters(rng, X, Q):
    centres = rng.normal(size=(4, X.shape[1])) * 10.0 ** rng.integers(1, 7)
    return (A + centres[np.arange(len(A)) * 4 // len(A)] for A in (X, Q))


def _mixed_scales(rng, X, Q):
    scales = 10.0 ** rng.uniform(-4, 4, X.shape[1])
    return X * scales, Q * scales


def _zero_rows(rng, X, Q):
    X[rng.choice(len(X), 9)] = Q[0] = 0
    return X, Q


def _mostly_copies(rng, X, Q):
    X[rng.random(len(X)) < 0.7] = Q[0]
    X[::7] = X[3]
    return X, Q / 2 + Q[0] / 2


# Each turns standard normal rows and queries into a harder problem.
DISTORTIONS = {
    "plain": lambda rng, X, Q: (X, Q),
    "outliers": _outliers,
    "far clusters": _far_clusters,
    "mixed scales": _mixed_scales,
    "queries outside": lambda rng, X, Q: (X, Q * np.geomspace(1, 300, len(Q))[:, None]),
    "far from the origin": lambda rng, X, Q: (X + 1e6, Q + 1e6),
    "heavy tails": lambda rng, X, Q: (np.exp(3 * X), np.exp(3 * Q)),
    "ties": lambda rng, X, Q: (np.rint(X), np.rint(2 * Q) / 2),
    "full range": lambda rng, X, Q: (np.sign(X) * 127.5 + X / 99, np.sign(Q) * 127.5),
    "sorted": lambda rng, X, Q: (np.sort(X, axis=0), np.abs(Q)),
    "zero rows": _zero_rows,
    "mostly copies": _mostly_copies,
}


def hard_problem(distortion, seed, n_rows=700, n_queries=23):
    """Rows and queries, with a width and two precisions that depend on the seed."""
    rng = np.random.default_rng(seed)
    n_cols = rng.choice([1, 2, 3, 5, 8, 17, 33, 70])
    normal = (rng.normal(size=(size, n_cols)) for size in (n_rows, n_queries))
    dtypes = [("f4", "f4"), ("f8", "f8"), ("f4", "f8"), ("f8", "f4")][seed % 4]
    X, Q = DISTORTIONS[distortion](rng, *normal)
    return X.astype(dtypes[0]), Q.astype(dtypes[1])
