"""Votes, weights, graphs and the forms that input can take."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn import neighbors as peer

from nearplane import KDTree, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from tests.neighbors.oracle import distance_matrix, nearest_in
from tests.support import assert_same_bits_on_any_threads, mixture_test_error

WEIGHTS = ["uniform", "distance", lambda distances: np.exp(-distances)]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return rng.normal(size=(300, 3)), rng.integers(0, 4, (300, 2)), rng.normal(size=(60, 3))


@pytest.mark.parametrize(("k", "error"), [(1, 0.29552), (7, 0.2245), (15, 0.2506)])
def test_published_errors_on_the_mixture(backend, k, error):
    assert mixture_test_error(KNeighborsClassifier(k)) == pytest.approx(error, abs=1e-5)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("outputs", [0, slice(None)])
def test_predictions_are_scikit_learns_where_no_distances_tie(backend, data, weights, outputs):
    X, y, Q = data
    y, Q = y[:, outputs], np.vstack([Q, X[:5]])
    labels = np.array(list("dcba"))[y]
    ours = KNeighborsClassifier(6, weights=weights).fit(X, labels)
    theirs = peer.KNeighborsClassifier(6, weights=weights).fit(X, labels)
    assert_array_equal(ours.classes_, theirs.classes_)
    for queries in (Q, None):
        assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), strict=True)
    means = [
        kind(6, weights=weights).fit(X, y).predict(Q)
        for kind in (KNeighborsRegressor, peer.KNeighborsRegressor)
    ]
    assert_allclose(*means, strict=True)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_sample_and_class_weights_multiply_the_votes(backend, data, weights):
    X, y, Q = data
    y, sample_weight = y[:, 0], np.random.default_rng(1).uniform(0.1, 3, len(X))
    distances, indices = nearest_in(distance_matrix(Q, X), 5)
    votes = sample_weight[indices] / (distances if weights == "distance" else 1)
    means = KNeighborsRegressor(weights=weights).fit(X, y, sample_weight).predict(Q)
    assert_allclose(means, np.average(y[indices], axis=1, weights=votes))
    for class_weight, factors in [
        ({1: 4, 3: 0.5}, [1, 4, 1, 0.5]),
        ("balanced", 1 / np.bincount(y, sample_weight)),
    ]:
        model = KNeighborsClassifier(weights=weights, class_weight=class_weight)
        model.fit(X, y, sample_weight)
        totals = (votes[..., None] * np.eye(4)[y[indices]]).sum(axis=1) * factors
        assert_allclose(model.predict_proba(Q), totals / totals.sum(axis=1, keepdims=True))
        assert_array_equal(model.predict(Q), totals.argmax(axis=1))


@pytest.mark.parametrize("weights", WEIGHTS)
def test_rows_of_zero_weight_never_decide(backend, data, weights):
    X, _, Q = data
    kept = np.arange(0, len(X), 40)
    sample_weight = np.isin(np.arange(len(X)), kept) * 1.0
    model = KNeighborsRegressor(1, weights=weights).fit(X, np.arange(len(X)), sample_weight)
    Q = np.vstack([Q, X])
    assert_allclose(model.predict(Q), kept[distance_matrix(Q, X[kept]).argmin(axis=1)])
    others = distance_matrix(X, X[kept])
    others[kept, np.arange(len(kept))] = np.inf
    assert_allclose(model.predict(None), kept[others.argmin(axis=1)])


def test_a_weightless_copy_does_not_silence_the_other_neighbours(backend):
    model = KNeighborsRegressor(3, weights="distance").fit([[0], [1], [3]], [9, 0, 4], [0, 1, 1])
    assert model.predict([[0]]) == pytest.approx(1)


def test_inverse_distances_do_not_overflow(backend):
    model = KNeighborsRegressor(2, weights="distance").fit([[1e-310], [3e-310]], [0, 4])
    assert model.predict([[0]]) == pytest.approx(1)


def test_infinite_weights_decide_alone(backend):
    model = KNeighborsRegressor(2, weights=lambda d: np.where(d == 0, np.inf, 1))
    assert model.fit([[0], [1]], [3, 5]).predict([[0], [2]]).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.zeros_like, "zero weights"), (np.ravel, "shape"), (lambda d: d * np.nan, "NaN")],
)
def test_useless_weight_functions_are_refused(data, weights, message):
    X, y, Q = data
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(weights=weights).fit(X, y).predict(Q)


def test_blocks_and_threads_do_not_change_predictions(backend, data, monkeypatch):
    X, y, _ = data
    Q = np.random.default_rng(1).normal(size=(9000, 3))
    model = KNeighborsClassifier(weights="distance").fit(X, y[:, 0])
    search = NearestNeighbors(radius=0.3).fit(X)

    def answers():
        graphs = search.radius_neighbors_graph(mode="distance"), search.kneighbors_graph()
        found = *model.kneighbors(Q), model.predict(Q), model.predict_proba(Q), model.predict(None)
        return *found, *(graph.toarray() for graph in graphs)

    assert_same_bits_on_any_threads(answers)
    whole = answers()
    monkeypatch.setattr("nearplane._validation.features.BLOCK_BYTES", 10_000)
    for part, expected in zip(answers(), whole, strict=True):
        assert_array_equal(part, expected, strict=True)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_are_scikit_learns(backend, data, mode):
    X, _, Q = data
    ours, theirs = NearestNeighbors().fit(X), peer.NearestNeighbors().fit(X)
    for queries in (Q, None):
        for method in ("kneighbors_graph", "radius_neighbors_graph"):
            graph, expected = (getattr(m, method)(queries, mode=mode) for m in (ours, theirs))
            assert type(graph) is type(expected)
            assert_allclose(graph.toarray(), expected.toarray())
    graph = ours.radius_neighbors_graph(Q, mode="distance", sort_results=True)
    assert all((np.diff(row) >= 0).all() for row in np.split(graph.data, graph.indptr))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        read_only,
        lambda X: X.astype(np.int16),
        lambda X: X.astype(np.float32),
        np.ndarray.tolist,
        lambda X: pd.DataFrame(X, columns=list("uvw")),
        csr_matrix,
    ],
)
def test_every_form_of_input_gives_the_same_answer(backend, data, form):
    X, y, Q = (np.rint(part * 20) for part in data)
    expected = nearest_in(distance_matrix(Q, X, dtype=np.float64), 5)
    assert_array_equal(KNeighborsClassifier().fit(form(X), y).kneighbors(form(Q)), expected)
    if not hasattr(form(X), "columns"):
        assert_array_equal(NearestNeighbors().fit(X).kneighbors(form(Q)), expected)
        assert_array_equal(NearestNeighbors().fit(form(X)).kneighbors(Q), expected)


def test_a_tree_or_a_fitted_search_can_stand_for_its_rows(data):
    X, _, Q = data
    fitted = NearestNeighbors().fit(X)
    for source in (fitted, KDTree(X), peer.BallTree(X)):
        assert_array_equal(NearestNeighbors().fit(source).kneighbors(Q), fitted.kneighbors(Q))


def test_one_class_is_accepted(backend):
    model = KNeighborsClassifier(2).fit([[0], [1]], ["a", "a"])
    assert (model.predict([[5]]).tolist(), model.predict_proba([[5]]).tolist()) == (["a"], [[1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit([[0], [np.nan]], [0, 1]), "NaN"),
        (lambda model: model.fit([[0], [np.inf]], [0, 1]), "infinity"),
        (lambda model: model.fit(np.empty((0, 2)), []), "0 sample"),
        (lambda model: model.fit([[0], [1]], [0, 1, 2]), "inconsistent numbers of samples"),
        (lambda model: model.fit([[0], [1]], [0, 1], [1, -1]), "Negative"),
        (lambda model: model.predict([[0, 1, 2]]), "3 features"),
        (lambda model: model.kneighbors(n_neighbors=0), "n_neighbors > 0"),
        (lambda model: model.kneighbors_graph(mode="other"), "Unsupported mode"),
    ],
)
@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_bad_input_is_named_and_loses_nothing(kind, call, message):
    model = kind(1).fit([[0, 0], [1, 1]], [5, 7])
    with pytest.raises(ValueError, match=message):
        call(model)
    assert model.predict([[1, 2]]) == 7


@pytest.mark.parametrize("labels", [np.int32([0, 2]), np.int32([0, -1]), np.int32([0])])
def test_damaged_labels_are_refused(backend, labels):
    model = KNeighborsClassifier(2).fit([[0], [1]], [0, 1])
    model._labels = [labels]
    for method in (model.predict, model.predict_proba):
        with pytest.raises(ValueError, match="out of range"):
            method([[0]])
