"""Problems and optimality conditions for the logistic and hinge models, in plain NumPy."""

import numpy as np
from scipy import sparse
from scipy.special import softmax


def labelled_problem(n_rows, n_features, n_classes, *, density=1.0, seed=0):
    """Correlated columns with noisy labels; CSR if `density` is below 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + 0.7 * rng.normal(size=(n_rows, 1))
    X *= rng.random(X.shape) < density
    truth = rng.normal(size=(n_features, n_classes)) * 1.5 / np.sqrt(n_features * density)
    y = (X @ truth + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    return (X if density == 1 else sparse.csr_array(X)), y


def scores_of(model, X):
    return X @ model.coef_.T.astype(float) + model.intercept_


def logistic_slopes(model, X, y):
    """The derivative of each row's loss along each score."""
    scores = scores_of(model, X)
    if scores.shape[1] == 1:
        return (1 + np.tanh(scores / 2)) / 2 - y[:, None]
    return softmax(scores, axis=1) - np.eye(scores.shape[1])[y]


def signs_of(y):
    return np.where(y[:, None] == (np.arange(y.max() + 1) if y.max() > 1 else 1), 1.0, -1.0)


def squared_hinge_slopes(model, X, y):
    return -2 * signs_of(y) * np.maximum(1 - signs_of(y) * scores_of(model, X), 0)


def assert_stationary(model, X, slopes, l1_ratio, tolerance):
    """Zero must be a subgradient, to within `tolerance` of the terms that cancel in it."""
    coef, strength = model.coef_.T, 1 / model.C
    gradient = X.T @ slopes + strength * (1 - l1_ratio) * coef
    l1 = strength * l1_ratio
    excess = np.where(coef != 0, np.abs(gradient + l1 * np.sign(coef)), np.abs(gradient) - l1)
    sizes = np.sqrt((X * X).sum(axis=0)) * np.linalg.norm(slopes)
    assert np.all(excess <= tolerance * sizes[:, None])
    if model.fit_intercept:
        assert np.abs(slopes.sum(axis=0)).max() <= tolerance * np.abs(slopes).sum()
    else:
        assert not np.any(model.intercept_)
