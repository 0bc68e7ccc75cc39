"""The optimality conditions of a fitted machine, checked in float64 with SciPy alone."""

from itertools import combinations

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist


def dense(X):
    return X.toarray() if issparse(X) else np.asarray(X, dtype=np.float64)


def gram(model, A, B, training=None):
    """The model's kernel between two sets of rows; `training` gives gamma="scale" its meaning."""
    A, B = dense(A), dense(B)
    gamma = model.gamma
    if gamma == "scale":
        gamma = 1 / (A.shape[1] * dense(A if training is None else training).var())
    if model.kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if model.kernel == "linear":
        return A @ B.T
    inner = gamma * A @ B.T + model.coef0
    return inner**model.degree if model.kernel == "poly" else np.tanh(inner)


def pair_coefficients(model):
    """For each pair of classes: its positive class, its negative one, and its coefficients."""
    coef, n_classes = dense(model.dual_coef_), len(model.n_support_)
    if n_classes <= 2:
        return [(1, 0, coef[0])]
    group = np.repeat(np.arange(n_classes), model.n_support_)
    return [
        (a, b, (group == a) * coef[b - 1] + (group == b) * coef[a])
        for a, b in combinations(range(n_classes), 2)
    ]


def decisions(model, X, Q):
    """One column for each pair, from the public attributes."""
    coef = np.column_stack([pair[2] for pair in pair_coefficients(model)])
    return gram(model, Q, X[model.support_], X) @ coef + model.intercept_


def votes(model, values):
    """The class that wins most pairs, from the columns of `decisions`."""
    wins = np.zeros((len(values), len(model.classes_)))
    for (a, b, _), f in zip(pair_coefficients(model), values.T, strict=True):
        wins[:, a] += f > 0
        wins[:, b] += f <= 0
    return model.classes_[wins.argmax(axis=1)]


def optimality_gaps(model, X, y, weights=1.0):
    """Check feasibility and the intercepts; return each problem's worst violation."""
    y, gaps = np.asarray(y), []
    bound = model.C * np.broadcast_to(weights, len(y))
    epsilon = getattr(model, "epsilon", 0.0)
    for (a, b, values), f in zip(pair_coefficients(model), decisions(model, X, X).T, strict=True):
        coef = np.zeros(len(y))
        coef[model.support_] = values
        if hasattr(model, "classes_"):
            target = (y == model.classes_[a]) * 1.0 - (y == model.classes_[b])
            lower, upper = np.where(target < 0, -bound, 0), np.where(target > 0, bound, 0)
        else:
            target, lower, upper = y, -bound, bound
        assert np.all((lower <= coef) & (coef <= upper))
        assert abs(coef.sum()) <= 1e-10 * np.abs(coef).sum()
        top = (target - f - np.where(coef < 0, -epsilon, epsilon))[coef < upper].max()
        bottom = (target - f - np.where(coef > 0, epsilon, -epsilon))[coef > lower].min()
        # The residuals include the intercept, so zero must lie between the two.
        assert min(top, bottom) - 1e-5 <= 0 <= max(top, bottom) + 1e-5
        gaps.append(max(top - bottom, 0))
    return np.array(gaps)


def assert_optimal(model, X, y, weights=1.0):
    gaps = optimality_gaps(model, X, y, weights)
    assert gaps.max() <= model.tol + 1e-10
    np.testing.assert_allclose(model.optimality_gap_, gaps, atol=1e-9 + model.tol / 100)


def noisy_classes(n_rows, n_features, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, n_classes, n_rows)
    centres = rng.normal(size=(n_classes, n_features)) * 2 / np.sqrt(n_features)
    return rng.normal(size=(n_rows, n_features)) + centres[y], y


def noisy_curve(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] / 2 + rng.normal(size=n_rows) / 5
