"""Least squares in rational arithmetic, as an oracle."""

from fractions import Fraction

import numpy as np

as_fractions = np.vectorize(Fraction, otypes=[object])


def exact_fit(X, y, weights=None, alpha=0.0, intercept=True):
    """The coefficients and then any intercept of a full-rank problem, correctly rounded."""
    A = as_fractions(np.c_[X, np.ones(len(X))] if intercept else X)
    weighted = A.T if weights is None else A.T * as_fractions(weights)
    system = np.c_[weighted @ A, weighted @ as_fractions(y)]
    for j in range(X.shape[1]):
        system[j, j] += Fraction(alpha)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


def terms_of(model):
    return np.r_[model.coef_, model.intercept_] if model.fit_intercept else model.coef_
