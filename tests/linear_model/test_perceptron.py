import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron as Peer

from nearplane._backend import use_backend
from nearplane.linear_model import Perceptron
from tests.support import assert_interruptible, assert_same_bits_on_any_threads, base_problem

LINE = np.arange(10.0)[:, None], (np.arange(10) > 6) * 1


def noisy_classes(n=120, d=11, k=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.6)
    return X, (X @ rng.normal(size=(d, k)) + rng.normal(size=(n, k))).argmax(axis=1)


def separable(seed, n, d, gap):
    """Rows, signs, and a unit vector (the intercept last) that separates them by `gap`."""
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=d + 1) * np.r_[np.ones(d), 0.2]
    normal /= np.linalg.norm(normal)
    X = rng.normal(size=(n, d))
    distance = X @ normal[:-1] + normal[-1]
    return X[abs(distance) >= gap], np.sign(distance[abs(distance) >= gap])


def textbook(X, signs, epochs, steps=1.0, decay=1.0):
    """The weights after every step, and the mistakes of every epoch."""
    w, path, mistakes = np.zeros(X.shape[1] + 1), [], []
    for _ in range(epochs):
        mistakes.append(0)
        for x, sign, step in zip(X, signs, steps * np.ones(len(X)), strict=True):
            wrong = sign * (x @ w[:-1] + w[-1]) <= 0
            w = np.r_[decay * w[:-1], w[-1]] + wrong * step * sign * np.r_[x, 1]
            mistakes[-1] += wrong
            path.append(w)
    return np.array(path), mistakes


def weights_of(model):
    return np.c_[model.coef_, model.intercept_]


def in_order(**options):
    return Perceptron(**{"shuffle": False, "tol": None, "max_iter": 4, **options})


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("d", [1, 11, 75])
def test_follows_the_textbook_rule_one_class_against_the_rest(engine, container, d):
    X, y = noisy_classes(d=d, k=3)
    model = in_order().fit(container(X), y)
    runs = [textbook(X, 2 * (y == c) - 1, 4) for c in range(3)]
    assert_array_equal(weights_of(model), [path[-1] for path, _ in runs])
    assert_array_equal(model.mistakes_per_epoch_, np.sum([m for _, m in runs], axis=0))
    assert (model.n_iter_, model.t_) == (4, 481)
    assert model.n_updates_ == model.mistakes_per_epoch_.sum()


def test_weights_scale_the_updates_and_zero_removes_a_row(backend):
    X, y = noisy_classes()
    w = np.random.default_rng(0).integers(0, 3, len(y))
    model = in_order(eta0=0.5, class_weight={0: 3}).fit(X, y, sample_weight=w)
    steps = 0.5 * w * np.where(y, 1, 3)
    path, mistakes = textbook(X[w > 0], 2 * y[w > 0] - 1, 4, steps[w > 0])
    assert_allclose(weights_of(model)[0], path[-1])
    assert_array_equal(model.mistakes_per_epoch_, mistakes)


@pytest.mark.parametrize("seed", range(5))
def test_separates_within_the_mistake_bound(backend, seed):
    X, signs = separable(seed, 300, 4, gap=0.05)
    model = Perceptron(random_state=seed).fit(X, signs)
    assert model.separated_
    assert model.score(X, signs) == 1
    assert model.mistakes_per_epoch_[-1] == 0 < model.mistakes_per_epoch_[-2]
    assert model.n_updates_ <= ((X**2).sum(axis=1).max() + 1) / 0.05**2


@pytest.mark.parametrize("seed", range(10))
def test_does_not_stop_before_separating_ten_points(backend, seed):
    assert Perceptron(random_state=seed).fit(*LINE).score(*LINE) == 1


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_dense_and_sparse_input_reach_the_same_separator(backend, container):
    model = Perceptron(shuffle=False).fit(container(LINE[0]), LINE[1])
    assert weights_of(model).tolist() == [[3, -19]]


def test_gives_up_early_on_large_overlapping_classes(backend):
    model = Perceptron().fit(*noisy_classes(n=30_000, d=3))
    assert model.n_iter_ < 30
    assert not model.separated_


def test_gives_up_at_the_first_stall_only_if_small_classes_overlap(backend):
    X, y, _ = base_problem()
    assert Perceptron().fit(X, y).n_iter_ < 30
    line = np.arange(30.0)[:, None]
    model = Perceptron(max_iter=100_000).fit(line, line[:, 0] > 25)
    assert model.separated_
    assert model.n_iter_ > 30


def test_overlapping_classes_in_order_give_scikit_learns_model(backend):
    X, y = noisy_classes(n=400, k=3)
    model, peer = (kind(shuffle=False, eta0=0.1).fit(X, y) for kind in (Perceptron, Peer))
    assert_allclose(weights_of(model), weights_of(peer), atol=1e-12)
    assert (model.n_iter_, model.t_) == (peer.n_iter_, peer.t_)


def test_warns_only_if_the_loss_was_still_falling(backend):
    X, y, _ = base_problem()
    assert not Perceptron().fit(X, y).separated_
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        Perceptron(max_iter=2).fit(X, y)


def test_cap_on_updates_stops_within_an_epoch(backend):
    X, y = noisy_classes()
    path, _ = textbook(X, 2 * y - 1, 4)
    updates = path[np.diff(path, axis=0, prepend=0).any(axis=1)]
    for cap in (1, 2, 50):
        model = in_order(max_updates=cap).fit(X, y)
        assert_array_equal(weights_of(model)[0], updates[cap - 1])
        assert model.n_updates_ == cap


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_averaged_variant_is_the_mean_over_all_steps(backend, container):
    X, y = noisy_classes()
    model = in_order(variant="averaged").fit(container(X), y)
    assert_allclose(weights_of(model)[0], textbook(X, 2 * y - 1, 4)[0].mean(axis=0))


def test_pocket_beats_the_end_of_every_epoch(backend):
    X, y = noisy_classes(d=3)
    path, _ = textbook(X, 2 * y - 1, 20)
    accuracy = ((np.c_[X, np.ones(len(X))] @ path.T > 0) == y[:, None]).mean(axis=0)
    model = in_order(variant="pocket", max_iter=20).fit(X, y)
    assert (path == weights_of(model)).all(axis=1).any()
    assert model.score(X, y) >= accuracy[len(X) - 1 :: len(X)].max()
    assert model.score(X, y) > accuracy[-1]


def test_pocket_weighs_errors_by_class(backend):
    X, y = noisy_classes(d=3)
    model = Perceptron(variant="pocket", class_weight={0: 1000}).fit(X, y)
    assert not model.predict(X[y == 0]).any()


@pytest.mark.parametrize("alpha", [0.01, 0.5, 2])
def test_l2_penalty_decays_the_weights_at_every_step(engine, alpha):
    X, y = noisy_classes()
    X += 0.5  # Scores near zero would depend on rounding under so strong a decay.
    path, _ = textbook(X, 2 * y - 1, 4, decay=max(1 - alpha, 0))
    assert_allclose(weights_of(in_order(penalty="l2", alpha=alpha).fit(X, y))[0], path[-1])


@pytest.mark.parametrize("penalty", ["l1", "elasticnet"])
def test_l1_penalty_matches_scikit_learn_and_ignores_the_container(engine, penalty):
    X, y = noisy_classes()
    model = in_order(penalty=penalty, alpha=0.02)
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, model.fit(X, y).coef_)
    peer = Peer(penalty=penalty, alpha=0.02, shuffle=False, tol=None, max_iter=4)
    assert_allclose(model.fit(X + 0.5, y).coef_, peer.fit(X + 0.5, y).coef_, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "options",
    [{}, {"variant": "averaged"}, {"variant": "pocket"}, {"penalty": "l1"}, {"init": "random"}],
)
def test_partial_fits_equal_one_fit(backend, options, dtype):
    X, y = noisy_classes(k=3)
    X, y = X.astype(dtype), np.array(["a", "b", "c"])[y]
    model = Perceptron(**options)
    for _ in range(3):
        model = pickle.loads(pickle.dumps(model.partial_fit(X, y, classes=["c", "b", "a"])))
    whole = Perceptron(max_iter=3, tol=None, **options).fit(X, y)
    assert model.coef_.dtype == dtype
    assert_array_equal(weights_of(model), weights_of(whole))
    assert (model.n_updates_, model.t_) == (whole.n_updates_, whole.t_)


def test_partial_fit_starts_from_assigned_coefficients(backend):
    model = Perceptron().partial_fit([[1.0, 0]], [0], classes=[0, 1])
    model.coef_, model.intercept_ = np.array([[-2.0, 1]]), np.array([0.5])
    assert weights_of(model.partial_fit([[1.0, 1]], [1])).tolist() == [[-1, 2, 1.5]]


def test_starting_points(backend):
    X, y = noisy_classes()
    first = in_order(max_iter=2, warm_start=True).fit(X, y)
    given = in_order(max_iter=2).fit(X, y, first.coef_[0], first.intercept_[0])
    assert_array_equal(weights_of(given), weights_of(in_order().fit(X, y)))
    assert_array_equal(weights_of(first.fit(X, y)), weights_of(given))
    random = [in_order(init="random", fit_intercept=False, random_state=s) for s in (0, 1)]
    assert (random[0].fit(X, y).coef_ != random[1].fit(X, y).coef_).all()
    assert random[0].intercept_ == 0


def test_every_order_of_three_rows_is_equally_likely(backend):
    # Each update halves the earlier ones, so the weights reveal the order.
    model = Perceptron(max_iter=1, tol=None, penalty="l2", alpha=0.5, fit_intercept=False)
    orders = [
        tuple(model.set_params(random_state=seed).fit(np.eye(3), [0, 1, 1]).coef_[0])
        for seed in range(300)
    ]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6
    assert counts.min() > 30


def test_back_ends_shuffle_alike(cpp):
    X, y = noisy_classes(k=4)
    expected = Perceptron(max_iter=9, tol=None).fit(X, y)
    with use_backend("numba"):
        assert_array_equal(Perceptron(max_iter=9, tol=None).fit(X, y).coef_, expected.coef_)


def test_early_stopping_learns_from_the_other_rows_only(backend):
    model = Perceptron(early_stopping=True, validation_fraction=0.25, fit_intercept=False)
    model.fit(np.eye(40), np.arange(40) % 2)
    held_out = np.flatnonzero(model.coef_[0] == 0)
    assert np.bincount(held_out % 2).tolist() == [5, 5]
    X, y = noisy_classes(n=2000)
    assert 5 < model.fit(X, y).n_iter_ < 40


def test_verbose_shows_progress_and_changes_nothing(backend, capsys):
    X, y = noisy_classes(n=5000)
    assert_array_equal(Perceptron(verbose=1).fit(X, y).coef_, Perceptron().fit(X, y).coef_)
    assert "epoch" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, y: m.fit(X * np.nan, y), "NaN"),
        (lambda m, X, y: m.fit(X[:0], y[:0]), "0 sample"),
        (lambda m, X, y: m.fit(X, y[1:]), "inconsistent numbers"),
        (lambda m, X, y: m.fit(X, 0 * y), "1 class"),
        (lambda m, X, y: m.fit(X * 1e200, y), "overflow"),
        (lambda m, X, y: m.fit(X, y, coef_init=[1, 2, 3]), "coef_init does not match"),
        (lambda m, X, y: m.partial_fit(X, y + 1), r"labels \[2\]"),
        (lambda m, X, y: m.partial_fit(X, y, classes=[0, 1, 2]), "not the same"),
        (lambda m, X, y: m.partial_fit(X[:, :1], y), "1 features"),
        (lambda m, X, y: m.predict(X * np.inf), "infinity"),
        (lambda m, X, y: Perceptron().partial_fit(X, y), "classes must be passed"),
        (lambda m, X, y: Perceptron(variant="averaged", penalty="l2").fit(X, y), "penalty"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(backend, call, message):
    X, y, _ = base_problem()
    model = in_order().fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        call(model, X, y)
    assert pickle.dumps(model) == before


def test_same_bits_on_any_threads(backend):
    X, y = noisy_classes(n=8000, k=9)
    assert_same_bits_on_any_threads(lambda: weights_of(Perceptron().fit(X, y)))


def test_ctrl_c_stops_training(backend):
    X, y = noisy_classes(n=100_000, k=3)
    model = Perceptron(max_iter=1, tol=None).fit(X, y)
    assert_interruptible(lambda: model.set_params(max_iter=10**6).fit(X, y))
    assert model.n_iter_ == 1
