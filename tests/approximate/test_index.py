import numpy as np
import pytest
from scipy.sparse import csr_matrix

from nearplane import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from nearplane._backend import use_backend
from nearplane.neighbors._index import Metric
from tests.scan.oracle import DISTORTIONS, distance_matrix, hard_problem
from tests.support import assert_same_bits_on_any_threads, shared_file

ALGORITHMS = ["prototypes", "truncated_tree", "lsh"]
each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


def sheet(n_rows, n_cols=64, n_queries=1500):
    """Points near a curved four-dimensional sheet, where cells pay."""
    rng = np.random.default_rng(0)
    points = np.sin(rng.normal(size=(n_rows + n_queries, 4)) @ rng.normal(0, 0.4, (4, n_cols)))
    points += rng.normal(0, 0.02, points.shape)
    return points[:n_rows], points[n_rows:]


def probing(algorithm, n_probes=2, k=5, metric="euclidean", **settings):
    settings = {"n_probes": n_probes, **settings}
    return NearestNeighbors(
        n_neighbors=k, algorithm=algorithm, metric=metric, algorithm_params=settings, random_state=0
    )


def calibrated(algorithm, k=5, **parameters):
    """Any setting keeps the search from being exact, however small the data."""
    settings = {"prototypes": {"n_cells": 128}, "truncated_tree": {"depth": 7}}
    return NearestNeighbors(
        n_neighbors=k,
        algorithm=algorithm,
        algorithm_params=settings.get(algorithm, {"n_tables": 1}),
        **{"random_state": 0, **parameters},
    )


def recall(model, X, Q, k=None):
    """The share of the rows found that are no further than the true k-th neighbour."""
    found = model.kneighbors(Q, k)[0]
    exact = NearestNeighbors(algorithm="brute", metric=model.metric).fit(X)
    return np.mean(found <= exact.kneighbors(Q, found.shape[1])[0][:, -1:])


def assert_valid(model, X, Q):
    """k distinct rows, at their true distances, in (distance, index) order."""
    distances, indices = model.kneighbors(Q)
    assert indices.min() >= 0
    true = np.take_along_axis(distance_matrix(X, Q, Metric(model.metric)), indices, axis=1)
    np.testing.assert_array_equal(distances, true)
    steps = np.diff(distances)
    assert ((steps > 0) | ((steps == 0) & (np.diff(indices) > 0))).all()


@each_algorithm
@pytest.mark.parametrize(("metric", "target"), [("euclidean", 0.8), ("cosine", 0.92)])
def test_recall_reaches_its_target_without_much_to_spare(cpp, algorithm, metric, target):
    X, Q = sheet(30_000, 128)
    model = NearestNeighbors(
        algorithm=algorithm, metric=metric, target_recall=target, random_state=0
    ).fit(X)
    assert model.algorithm_ == algorithm
    measured = recall(model, X, Q)
    assert target - 0.01 <= measured < 1
    assert model.recall_ == pytest.approx(measured, abs=0.03)
    for other_k in (1, 16, 100):
        assert recall(model, X, Q[:500], other_k) >= target - 0.01


def test_hashing_reaches_its_target_on_bits(cpp):
    X, Q = ((A > 0).astype("f4") for A in sheet(80_000, 256))
    model = NearestNeighbors(algorithm="lsh", metric="hamming", random_state=0).fit(X)
    assert model.algorithm_ == "lsh"
    assert 0.89 <= recall(model, X, Q) < 1


@each_algorithm
@pytest.mark.parametrize("name", ["usps", "letter", "gaussian"])
def test_recall_reaches_its_target_even_where_cells_do_not_pay(cpp, algorithm, name):
    if name == "gaussian":
        X, Q = np.split(np.random.default_rng(0).normal(size=(8000, 32)), [6000])
    else:
        data = np.load(shared_file(f"data/{name}.npz"))
        X, Q = data["X_train"], data["X_test"]
    model = calibrated(algorithm, 10).fit(X)
    assert model.algorithm_ == algorithm
    assert 0.89 <= recall(model, X, Q) < 1


@pytest.mark.parametrize("k", [10, 60, 150])
def test_recall_holds_for_more_neighbours_than_a_cluster_has(cpp, k):
    # One probe finds a row's own cluster, but the next clusters are all over the place.
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(200, 40))
    X, Q = (centres.repeat(n, axis=0) + rng.normal(0, 0.01, (200 * n, 40)) for n in (20, 1))
    assert recall(calibrated("prototypes").fit(X), X, Q, k) >= 0.89


@each_algorithm
@pytest.mark.parametrize("n_copies", [2, 12])
def test_copies_do_not_flatter_the_recall_of_new_rows(cpp, algorithm, n_copies):
    X, Q = np.split(np.random.default_rng(0).normal(size=(4000, 16)), [3000])
    X = X.repeat(n_copies, axis=0)
    assert recall(calibrated(algorithm, 1).fit(X), X, Q) >= 0.89


def test_commonest_row_finds_its_copies(cpp):
    X, _ = sheet(6000, 24)
    for seed in range(8):
        X[3000:] = X[seed]
        model = calibrated("lsh", target_recall=0.6, random_state=seed).fit(X)
        assert model.kneighbors(X[-1:])[1].tolist() == [[seed, 3000, 3001, 3002, 3003]]


@each_algorithm
def test_cells_list_one_copy_of_each_row_and_searches_find_the_others(backend, algorithm):
    X = np.random.default_rng(0).integers(0, 2, (20_000, 5)) * 1.0
    model = probing(algorithm, 6).fit(X)
    assert len(model._searcher.index.partitions[0].order) == 32
    expected = [np.flatnonzero((row == X).all(axis=1))[:5] for row in X[:50]]
    np.testing.assert_array_equal(model.kneighbors(X[:50])[1], expected)


@each_algorithm
@pytest.mark.parametrize(
    ("shape", "target"), [((20_000, 64), 0.9), ((20_000, 3), 0.9), ((40, 30), 0.9), ((5000, 30), 1)]
)
def test_search_is_exact_where_cells_cannot_win(cpp, algorithm, shape, target):
    X = np.random.default_rng(0).normal(size=shape)
    model = NearestNeighbors(algorithm=algorithm, target_recall=target, random_state=0).fit(X)
    assert model.algorithm_ in ("brute", "kd_tree")
    assert model.recall_ == recall(model, X, X[:40] + 0.1) == 1


def test_exact_tree_is_taken_where_it_beats_both_cells_and_a_scan(cpp):
    X = np.random.default_rng(0).normal(size=(100_000, 12)) * 0.3 ** np.arange(12)
    assert NearestNeighbors(algorithm="prototypes", random_state=0).fit(X).algorithm_ == "kd_tree"


@each_algorithm
@pytest.mark.parametrize("n_probes", [None, 1])
def test_far_queries_still_get_k_neighbours(backend, algorithm, n_probes):
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(400, 16)), rng.normal(size=(5, 16)) * 50
    model = probing(algorithm, k=100).set_params(algorithm_params=n_probes and {"n_probes": 1})
    assert_valid(model.fit(X), X, Q)


@each_algorithm
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming"])
def test_answers_are_valid_on_hard_data(cpp, algorithm, metric):
    for seed, distortion in enumerate(DISTORTIONS):
        X, Q = hard_problem(distortion, seed, n_rows=400)
        assert_valid(probing(algorithm, metric=metric).fit(X), X, Q)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming"])
@pytest.mark.parametrize("n_tables", [1, 3])
def test_search_is_exact_within_the_probed_cells(engine, metric, n_tables):
    X, Q = (np.rint(2 * A) for A in sheet(700, 21, 40))
    model = probing("lsh", 3, 4, metric, n_bits=4, n_tables=n_tables).fit(X)
    index = model._searcher.index
    points = (index.commonest == Q) * 1.0 if metric == "hamming" else Q
    is_probed = np.zeros((len(Q), len(X)), bool)
    for partition in index.partitions:
        to_means = distance_matrix(partition.means.rows, points, partition.means.metric)
        members = np.split(partition.order, partition.offsets[1:-1])
        for query, cells in enumerate(to_means.argsort(axis=1, kind="stable")[:, :3]):
            is_probed[query, np.concatenate([members[cell] for cell in cells])] = True
    distances = np.where(is_probed, distance_matrix(X, Q, Metric(metric)), np.inf)
    np.testing.assert_array_equal(model.kneighbors(Q)[1], distances.argsort(kind="stable")[:, :4])


@each_algorithm
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e8), (1e-200, 0), (1e200, 0), (37, -5)])
def test_recall_ignores_the_origin_and_the_unit(cpp, algorithm, scale, shift):
    X, Q = sheet(3000, 24, 300)
    expected = probing(algorithm).fit(X).kneighbors(Q)[1]
    found = probing(algorithm).fit(X * scale + shift).kneighbors(Q * scale + shift)[1]
    assert np.mean(found == expected) > 0.99


@each_algorithm
def test_seed_fixes_the_result_on_any_threads_and_back_end(cpp, algorithm):
    X, Q = sheet(2000, 24, 200)
    assert_same_bits_on_any_threads(lambda: probing(algorithm).fit(X).kneighbors(Q))
    expected = probing(algorithm).fit(X).kneighbors(Q)
    with use_backend("numba"):
        np.testing.assert_array_equal(probing(algorithm).fit(X).kneighbors(Q), expected)
    other = probing(algorithm).set_params(random_state=1).fit(X).kneighbors(Q)
    assert not np.array_equal(other, expected)


@pytest.mark.parametrize(
    ("algorithm", "setting", "n_cells"),
    [
        ("prototypes", {"n_cells": 9}, 9),
        ("truncated_tree", {"depth": 3}, 8),
        ("lsh", {"n_bits": 1}, 2),
    ],
)
def test_settings_are_obeyed(cpp, algorithm, setting, n_cells):
    X, Q = sheet(900, 12, 200)
    model = probing(algorithm, 1, **setting).fit(X)
    assert len(model._searcher.index.partitions[0].offsets) == n_cells + 1
    assert recall(model, X, Q) < 1
    assert recall(probing(algorithm, n_cells, **setting).fit(X), X, Q) == 1


def test_given_probes_hold_for_any_number_of_neighbours(cpp):
    X, Q = sheet(900, 12, 50)
    model = probing("truncated_tree", 1, depth=2).fit(X)
    found = np.sort(model.kneighbors(Q, 225)[1])
    assert len(np.unique(found, axis=0)) == 4


def test_more_tables_find_more(cpp):
    X, Q = sheet(3000, 24, 300)
    one, four = (recall(probing("lsh", 1, n_tables=n).fit(X), X, Q) for n in (1, 4))
    assert four > one + 0.2


def test_radius_search_stays_exact_and_rows_skip_themselves(backend):
    X, Q = sheet(600, 12, 20)
    model = probing("prototypes").fit(X)
    expected = distance_matrix(X, Q, Metric("euclidean")) <= 1
    np.testing.assert_array_equal(model.radius_neighbors_graph(Q).toarray(), expected)
    assert (model.kneighbors()[1] != np.arange(600)[:, None]).all()


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_predictions_follow_the_approximate_neighbours(cpp, estimator):
    X, Q = sheet(900, 12, 100)
    y = np.arange(900) % 7
    model = estimator(1, algorithm="lsh", algorithm_params={"n_probes": 1}, random_state=0)
    expected = y[probing("lsh", 1, k=1).fit(X).kneighbors(Q)[1][:, 0]]
    np.testing.assert_array_equal(model.fit(X, y).predict(Q), expected)


def test_auto_and_sparse_searches_are_exact(cpp):
    X, _ = sheet(9000)
    assert NearestNeighbors(target_recall=0.1).fit(X).recall_ == 1
    assert probing("lsh").fit(csr_matrix(X[:99])).algorithm_ == "brute"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"target_recall": 0}, "target_recall"),
        ({"target_recall": 90}, "target_recall"),
        ({"metric": "manhattan"}, "not valid for algorithm='lsh'"),
        ({"algorithm_params": {"depth": 3}}, "takes n_bits, n_tables, n_probes"),
        ({"algorithm_params": {"n_bits": 0.5}}, "n_bits"),
        ({"algorithm": "auto", "algorithm_params": {"n_probes": 3}}, "takes none"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**{"algorithm": "lsh", **parameters}).fit(np.eye(9))
