import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_softmax, softmax

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import as_rows
from nearplane._backend.contract.loss import HingeProblem, Loss, QuadraticModel
from nearplane.linear_model._newton.lasso import minimise_quadratic

SHAPES = [(1, 1, 3), (37, 5, 3), (131, 24, 8), (70, 77, 13), (900, 35, 29)]


def inputs(n_rows, width, form, dtype):
    """The arguments X and shift, the design that they stand for, and a generator."""
    rng = np.random.default_rng(width)
    X = (rng.normal(size=(n_rows, width)) * (rng.random((n_rows, width)) < 0.6)).astype(dtype)
    shift = rng.normal(size=width) * (form == "dense")
    rows = as_rows(X if form == "dense" else sparse.csr_array(X))
    return (rows, shift), np.column_stack([X - shift, np.ones(n_rows)]), rng


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_losses_and_gradients_match_their_definitions(engine, form, dtype):
    evaluate = get_backend().loss.evaluate
    for n_rows, width, n_classes in SHAPES:
        data, Z, rng = inputs(n_rows, width, form, dtype)
        weights, coef = rng.random(n_rows), rng.normal(size=(width + 1, n_classes))
        labels = rng.integers(0, n_classes, n_rows, np.int32)
        codes, chances = np.eye(n_classes)[labels], softmax(Z @ coef, axis=1)
        signs, first = 2 * (labels % 2) - 1, coef[:, :1].copy()
        margins = signs * (Z @ coef[:, 0])
        slacks = np.maximum(1 - margins, 0)
        pulls = np.clip(1 - margins / 2, 0, 1)
        rounded = np.where(margins < 0, slacks, pulls**2)
        expected = {
            Loss.SMOOTH_HINGE: (rounded, (-signs * pulls)[:, None]),
            Loss.SOFTMAX: (-(log_softmax(Z @ coef, axis=1) * codes).sum(1), chances - codes),
            Loss.LOGISTIC: (np.logaddexp(0, -margins), (-signs * expit(-margins))[:, None]),
            Loss.SQUARED_HINGE: (slacks**2, (-2 * signs * slacks)[:, None]),
        }
        states = {
            Loss.SMOOTH_HINGE: [weights / 2 * (np.abs(1 - margins) < 1)],
            Loss.SOFTMAX: chances.T,
            Loss.LOGISTIC: [weights * expit(margins) * expit(-margins)],
            Loss.SQUARED_HINGE: [2 * weights * (slacks > 0)],
        }
        for loss, (values, slopes) in expected.items():
            point, targets = (coef, labels) if loss == Loss.SOFTMAX else (first, labels % 2)
            value, gradient, state = evaluate(*data, point, int(loss), 2.0, targets, weights, 2)
            assert value == pytest.approx(weights @ values, rel=1e-12)
            assert_allclose(gradient, Z.T @ (weights[:, None] * slopes), atol=1e-10)
            assert_allclose(state, states[loss], atol=1e-13)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_products_and_sums_over_listed_rows(engine, form):
    passes = get_backend().loss
    for n_rows, width, n_classes in SHAPES:
        data, Z, rng = inputs(n_rows, width, form, np.float64)
        weights, vector = rng.random(n_rows), rng.normal(size=(width + 1, n_classes))
        chances = softmax(rng.normal(size=(n_classes, n_rows)), axis=0)
        for rows in (None, np.flatnonzero(rng.random(n_rows) < 0.5), np.arange(0)):
            part = Z if rows is None else Z * np.isin(np.arange(n_rows), rows)[:, None]
            moves, first = part @ vector, vector[:, :1].copy()
            mixed = chances.T * (moves - (chances.T * moves).sum(axis=1, keepdims=True))
            product = passes.hessian_product(*data, vector, rows, weights, chances, 2)
            assert_allclose(product, part.T * weights @ mixed, atol=1e-10)
            product = passes.hessian_product(*data, first, rows, weights, None, 2)
            assert_allclose(product, part.T * weights @ moves[:, :1], atol=1e-10)
            for squared in (False, True):
                sums = passes.column_sums(*data, rows, chances, squared, 2)
                assert_allclose(sums, (chances @ part ** (1 + squared)).T, atol=1e-10)
        assert_allclose(passes.row_norms(*data, vector, 2), (Z**2 @ vector).T, atol=1e-10)


@pytest.mark.parametrize("n_scores", [1, 3, 8, 19])
def test_probabilities_and_their_logarithms(engine, n_scores):
    scores = np.random.default_rng(0).normal(size=(21, n_scores)) * np.logspace(-1, 4, 21)[:, None]
    scores[0] = 0
    full = np.column_stack([np.zeros(21), scores]) if n_scores == 1 else scores
    probabilities = get_backend().loss.probabilities
    assert_allclose(probabilities(scores, False, 2), softmax(full, axis=1), 1e-13, 1e-300)
    assert_allclose(probabilities(scores, True, 2), log_softmax(full, axis=1), 1e-13, 1e-15)
    scores[1] = np.inf
    assert_allclose(probabilities(scores, False, 2).sum(axis=1), 1)


@pytest.mark.parametrize("shape", [(2, 1), (9001, 1), (4, 3), (3000, 8), (50, 19)])
def test_preconditioner_scales_in_centred_coordinates(engine, shape):
    residual, means, inverse = np.random.default_rng(0).random((3, *shape))
    expected = (residual - means * residual[-1]) * inverse
    expected[-1] = residual[-1] * inverse[-1] - (means * expected)[:-1].sum(axis=0)
    expected -= expected.mean(axis=1, keepdims=True) * (shape[1] > 1)
    assert_allclose(get_backend().loss.precondition(residual, means, inverse, 2), expected, 0, 1e-9)


def test_extension_refuses_rows_and_shapes_that_do_not_fit(cpp):
    X, shift, weights = np.ones((4, 2)), np.zeros(2), np.ones(4)
    with pytest.raises(ValueError, match="out of range"):
        cpp.loss.hessian_product(X, shift, np.ones((3, 1)), np.array([4]), weights, None, 1)
    with pytest.raises(ValueError, match="wrong shape"):
        cpp.loss.evaluate(X, shift, np.ones((3, 2)), 0, 0.0, np.zeros(4, np.int32), None, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_finite_newton_ends_where_the_gradient_vanishes(engine, dtype, fit_intercept):
    for n_rows, width, n_classes in SHAPES[1:]:
        data, Z, rng = inputs(n_rows, width, "dense", dtype)
        labels, positives = rng.integers(0, n_classes, n_rows, np.int32), np.int32([2, 0])
        costs = rng.random((2, n_rows)) * (rng.random(n_rows) < 0.9)
        coef = rng.normal(size=(2, width + 1)) * [[0], [1]]
        coef[:, -1] *= fit_intercept
        problem = HingeProblem(labels, positives, costs, fit_intercept)
        _, gaps = get_backend().loss.finite_newton(*data, problem, coef, 1e-11, 50, 2)
        signs = np.where(labels == positives[:, None], 1, -1)
        pulls = 2 * costs * signs * np.maximum(1 - signs * (coef @ Z.T), 0) @ Z
        assert (gaps <= 1e-11).all()
        assert_allclose(coef[:, :-1], pulls[:, :-1], atol=1e-6)
        assert_allclose((pulls if fit_intercept else coef)[:, -1], 0, atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_finite_newton_balances_an_l1_penalty(engine, fit_intercept):
    data, Z, rng = inputs(150, 12, "dense", np.float64)
    labels, costs = (Z[:, 0] + rng.normal(size=150) > 0).astype(np.int32), rng.random((1, 150)) / 8
    problem, coef = (
        HingeProblem(labels, np.int32([1]), costs, fit_intercept, True),
        np.zeros((1, 13)),
    )
    _, gaps = get_backend().loss.finite_newton(*data, problem, coef, 1e-7, 50, 2)
    signs, weights = 2 * labels - 1, coef[0, :-1]
    pulls = 2 * costs[0] * signs * np.maximum(1 - signs * (Z @ coef[0]), 0) @ Z
    assert gaps <= 1e-7
    assert 0 < np.count_nonzero(weights) < 12
    assert_allclose(pulls[:-1], np.where(weights, np.sign(weights), pulls[:-1].clip(-1, 1)), 1e-5)
    assert abs((pulls if fit_intercept else coef[0])[-1]) < 1e-5


def test_descent_on_a_given_hessian_meets_the_optimality_conditions(backend):
    rng = np.random.default_rng(0)
    A, b, l1 = rng.normal(size=(40, 13)), rng.normal(size=40), np.full(13, 3.0)
    coef, gradient = np.zeros(13), -A.T @ b
    descend = get_backend().loss.descend_quadratic
    gain, _ = descend(A.T @ A, gradient, l1, np.arange(13), coef, 1e-20, 200)
    residuals = A @ coef - b
    assert 0 < np.count_nonzero(coef) < 13
    assert gain == pytest.approx((b @ b - residuals @ residuals) / 2 - l1 @ np.abs(coef))
    assert_allclose(gradient, A.T @ residuals, atol=1e-12)
    assert_allclose(-gradient, np.where(coef, l1 * np.sign(coef), (-gradient).clip(-3, 3)), 1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_descent_on_columns_meets_the_optimality_conditions(backend, fit_intercept):
    rng = np.random.default_rng(0)
    Z = np.c_[rng.random((40, 12)) * (rng.random((40, 12)) < 0.6), np.full(40, 2.0), np.ones(40)]
    weights, pulls, start = rng.random(40), rng.normal(size=40), rng.normal(size=14)
    l1, l2 = np.append(np.full(13, 1.5), 0), np.append(np.full(12, 0.1), [0, 0])
    columns, gradient = as_rows(sparse.csr_array(Z.T)), Z.T @ pulls
    model = QuadraticModel(columns, weights, None, gradient[:, None], l1, l2)
    coef, order = start.copy(), np.arange(13 + fit_intercept)
    gain, done = get_backend().loss.descend_l1(model, order, coef[:, None], 1e-15, 5000)

    def value(coef):
        scores = Z @ (coef - start)
        return pulls @ scores + weights @ scores**2 / 2 + l1 @ abs(coef) + l2 @ coef**2 / 2

    slopes = gradient + Z.T @ (weights * (Z @ (coef - start))) + l2 * coef
    balanced = np.where(coef, -l1 * np.sign(coef), slopes.clip(-l1, l1))
    assert done
    assert gain == pytest.approx(value(start) - value(coef))
    assert_allclose(slopes[order], balanced[order], atol=1e-5)
    assert fit_intercept or coef[-1] == start[-1]


@pytest.mark.parametrize("repeats", [0, 20])
def test_quadratic_with_correlated_columns_is_minimised(backend, repeats):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(90, 60)) + 5 * rng.normal(size=(90, 1))
    A, b, l1 = np.c_[A, A[:, :repeats]], rng.normal(size=90), np.full(60 + repeats, 4.0)
    coef = rng.normal(size=len(l1))
    for _ in range(4):  # Each call leaves a small share of the gain to the next Newton step.
        minimise_quadratic(A.T @ A, A.T @ (A @ coef - b), l1, coef)
    descent = A.T @ (b - A @ coef)
    assert 0 < np.count_nonzero(coef) < 60
    assert_allclose(descent, np.where(coef, l1 * np.sign(coef), descent.clip(-4, 4)), atol=1e-6)
