"""The back ends' passes over X, against NumPy and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import as_rows
from nearplane._backend.contract.linear import CglsProblem
from nearplane._threads import thread_count
from tests.support import assert_same_bits_on_any_threads

SHAPES = [(1, 1, 1), (5, 3, 2), (37, 8, 3), (300, 23, 1), (2500, 17, 11), (140, 61, 19)]


def layouts(X):
    """The same values in every form that the passes take."""
    for values in (X, X.astype(np.float32)):
        yield values
        yield np.asfortranarray(values)
        yield np.repeat(values[::-1], 2, axis=1)[::-1, ::2]
        yield as_rows(sparse.csr_array(values))


def random_rows(rng, n, d):
    return (rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7)).astype(np.float32).astype(float)


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_scores_and_best_classes_match_numpy(engine, n, d, k):
    rng = np.random.default_rng(n)
    X, coef, intercept = random_rows(rng, n, d), rng.normal(size=(k, d)), rng.normal(size=k)
    expected = X @ coef.T + intercept
    for rows in layouts(X):
        scores, finite = get_backend().linear.scores(rows, coef, intercept, 2)
        assert finite
        assert_allclose(scores, expected, atol=1e-12)
        best, _ = get_backend().linear.best_classes(rows, coef, intercept, 2)
        assert_array_equal(best, expected.argmax(axis=1) if k > 1 else expected[:, 0] > 0)


@pytest.mark.parametrize(("n", "d", "k"), [(50, 21, 5), (1030, 61, 1), (7, 3, 3)])
def test_a_score_does_not_depend_on_the_other_rows_or_the_layout(isa, n, d, k):
    rng = np.random.default_rng(0)
    X, coef, intercept = rng.normal(size=(n, d)), rng.normal(size=(k, d)), rng.normal(size=k)

    def scores(rows):
        return get_backend().linear.scores(rows, coef, intercept, 1)[0]

    assert_array_equal(np.vstack([scores(row[None]) for row in X]), scores(X))
    assert_array_equal(scores(np.asfortranarray(X)), scores(X))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_scores_notice_a_bad_value_under_a_zero_coefficient(engine, bad):
    for i, j in [(0, 0), (20, 10), (13, 7)]:
        X = np.ones((21, 11))
        X[i, j] = bad
        for rows in layouts(X):
            assert not get_backend().linear.scores(rows, np.zeros((1, 11)), np.zeros(1), 1)[1]


@pytest.mark.parametrize(("n", "d", "k"), [*SHAPES, (600, 410, 2)])
def test_gram_matches_numpy(engine, n, d, k):
    rng = np.random.default_rng(n)
    X, Y = random_rows(rng, n, d), rng.normal(size=(n, k))
    choices = [(None, None), (rng.random(n), None), (rng.random(n), rng.integers(0, n, n // 2))]
    for rows in list(layouts(X))[: 2 if d > 100 else None]:
        shift = rng.normal(size=d + k)
        shift[:d] *= isinstance(rows, np.ndarray)
        Z = np.c_[X - shift[:d], np.ones(n), Y - shift[d:]]
        for weights, subset in choices:
            counts = np.ones(n) if subset is None else np.bincount(subset, minlength=n)
            expected = Z.T * (counts if weights is None else counts * weights) @ Z
            products, squares = get_backend().linear.gram(rows, Y, weights, subset, shift, 2)
            assert_allclose(products, expected[:, : d + 1], atol=1e-10)
            assert_allclose(squares, expected.diagonal()[d + 1 :], atol=1e-10)


@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (70, 9, 2), (9, 2, 17)])
def test_residual_products_are_exact_despite_cancellation(engine, n, d, k):
    rng = np.random.default_rng(n)
    X, weights, shift = random_rows(rng, n, d), rng.random(n), rng.normal(size=d)
    high, low = rng.normal(size=(k + 1, d + 1)), rng.normal(size=(k + 1, d + 1)) * 1e-17
    Y = np.c_[X, np.ones(n)] @ high[:k].T + 1e-12 * rng.normal(size=(n, k))
    exact = np.vectorize(Fraction, otypes=[object])
    r = exact(np.c_[Y, np.zeros(n)]) - exact(np.c_[X, np.ones(n)]) @ (exact(high) + exact(low)).T
    weighted = r.T * exact(weights)
    sums = weighted @ (exact(X) - exact(shift)), weighted.sum(axis=1), (weighted * r.T).sum(axis=1)
    for rows in layouts(X):
        products = get_backend().linear.residual_products(rows, Y, weights, high, low, shift, 2)
        assert_allclose(products, np.column_stack(sums).astype(float), rtol=1e-14)


@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (13, 70, 1), (90, 21, 3), (30, 45, 9)])
@pytest.mark.parametrize("alpha", [0.0, 0.7])
def test_conjugate_gradients_reach_the_shortest_solution(engine, n, d, k, alpha):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < rng.random((n, 1)))
    Y, weights, mean = rng.normal(size=(k, n)), 0.5 + rng.random(n), rng.random(d)
    Y[1:2] = 0
    A = np.vstack([np.sqrt(weights)[:, None] * (X - mean), alpha**0.5 * np.eye(d)])
    expected = np.linalg.lstsq(A, np.c_[Y * np.sqrt(weights), np.zeros((k, d))].T)[0].T
    norms = np.linalg.norm(A, axis=0)
    problem = CglsProblem(Y, weights, mean, norms, norms ** (-2.0 if alpha else 0.0), alpha)
    rows, coef = as_rows(sparse.csr_array(X)), np.zeros((k, d))
    n_iter, converged = get_backend().linear.cgls(rows, problem, coef, 1e-13, 3, 2)
    assert_array_equal(n_iter[~converged], 3)
    assert n == 1 or not converged[0]
    assert get_backend().linear.cgls(rows, problem, coef, 1e-13, 900, 2)[1].all()
    assert_allclose(coef, expected, atol=1e-8)


@pytest.mark.parametrize(("n", "d"), [(30_000, 7), (5000, 120), (700, 420)])
def test_passes_give_the_same_bits_on_any_threads(backend, n, d):
    rng = np.random.default_rng(0)
    X, Y, coef = rng.normal(size=(n, d)), rng.normal(size=(n, 2)), rng.normal(size=(2, d + 1))
    for rows in (X, as_rows(sparse.csr_array(X[:, :60] * 1.0))):
        width = d if rows is X else rows.n_cols
        high, zeros = coef[:, : width + 1].copy(), np.zeros(width + 2)

        def compute(rows=rows, high=high, zeros=zeros):
            linear, threads = backend.linear, thread_count()
            return (
                linear.scores(rows, high[:, 1:].copy(), zeros[:2], threads)[0],
                *linear.gram(rows, Y, None, None, zeros, threads),
                linear.residual_products(rows, Y, None, high, 0 * high, zeros[2:], threads),
            )

        assert_same_bits_on_any_threads(compute)
