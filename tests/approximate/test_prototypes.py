import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from nearplane import KNeighborsClassifier, NearestPrototypeClassifier, NearestPrototypeRegressor
from nearplane.neighbors._approximate import partitioners
from tests.scan.oracle import DISTORTIONS, hard_problem
from tests.support import shared_file

each_partitioner = pytest.mark.parametrize("partitioner", ["kmeans", "truncated_tree", "lsh"])


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[::2], y[::2], X[1::2], y[1::2]


@each_partitioner
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_classifier_predicts_from_the_nearest_of_fewer_means(backend, digits, partitioner, metric):
    X, y, Q, truth = digits
    model = NearestPrototypeClassifier(partitioner=partitioner, metric=metric, random_state=0)
    predicted = model.fit(X, y).predict(Q)
    assert 0.7 < len(model.prototypes_) / (len(X) / 10) < 1.45
    nearest = cdist(Q, model.prototypes_, metric).argmin(axis=1)
    np.testing.assert_array_equal(predicted, model.prototype_labels_[nearest])
    assert np.mean(predicted == truth) > 0.93
    probabilities = model.predict_proba(Q)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), predicted)


@each_partitioner
def test_prototypes_are_weighted_means_of_disjoint_groups(backend, partitioner):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 5)), rng.integers(0, 4, 200)
    # With one target for each row, a prototype's targets are its rows' shares.
    model = NearestPrototypeRegressor(partitioner=partitioner, random_state=0)
    shares = model.fit(X, np.eye(200), weights).prototype_targets_
    np.testing.assert_array_equal(np.count_nonzero(shares, axis=0), weights > 0)
    members = (shares > 0) * weights
    np.testing.assert_allclose(shares, members / members.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(model.prototypes_, shares @ X, atol=1e-14)
    nearest = cdist(X, model.prototypes_).argmin(axis=1)
    np.testing.assert_array_equal(model.predict(X), shares[nearest])


@each_partitioner
def test_no_rare_class_is_lost(cpp, partitioner):
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = np.array(["common"] * 499 + ["rare"])
    model = NearestPrototypeClassifier(50, partitioner=partitioner, random_state=0).fit(X, y)
    assert model.predict(X[-1:]).tolist() == ["rare"]
    assert model.predict_proba(X[-1:])[0, 1] > 0.99


def test_rare_class_in_several_places_is_predicted_in_each(cpp):
    rng = np.random.default_rng(0)
    places = np.array([[-5.0, 0], [5, 0]])
    X = np.vstack([rng.normal(size=(2000, 2)), rng.normal(places.repeat(4, axis=0), 0.1)])
    model = NearestPrototypeClassifier(random_state=0).fit(X, np.arange(2008) >= 2000)
    assert model.predict([*places, [0, 0]]).tolist() == [True, True, False]
    assert len(model.prototypes_) <= 204


def test_class_with_no_weight_keeps_its_column(cpp):
    X, y = np.arange(9.0)[:, None], np.repeat([0, 1, 2], 3)
    model = NearestPrototypeClassifier().fit(X, y, y != 1)
    assert model.prototypes_.tolist() == [[1], [7]]
    assert not model.predict_proba(X)[:, 1].any()
    np.testing.assert_array_equal(model.predict_proba([[4]]), [[0.5, 0, 0.5]])
    assert model.predict([[4]]).tolist() == [0]


def test_probabilities_fall_as_a_power_of_the_distance_to_each_class(cpp):
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(60, 3)), rng.normal(size=(30, 3))
    model = NearestPrototypeClassifier(5, random_state=0).fit(X, np.digitize(X[:, 0], [-1, 0]))
    distances = cdist(Q, model.prototypes_)
    least = np.stack([distances[:, model.prototype_labels_ == c].min(axis=1) for c in range(3)], 1)
    odds = least**-model.sharpness_
    np.testing.assert_allclose(model.predict_proba(Q), odds / odds.sum(axis=1, keepdims=True))


def test_prediction_is_the_likeliest_class_however_close_the_call(cpp):
    model = NearestPrototypeClassifier().fit([[-1e9], [1e9]], [0, 1])
    Q = np.arange(-5, 6)[:, None] * np.spacing(1e9)
    np.testing.assert_array_equal(model.predict(Q), Q[:, 0] > 0)
    np.testing.assert_array_equal(model.predict_proba(Q).argmax(axis=1), Q[:, 0] > 0)


@pytest.mark.parametrize("separation", [0, 2, 5])
@pytest.mark.parametrize("group_size", [1, 10])
def test_confidence_matches_accuracy(cpp, separation, group_size):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 6000)
    X = rng.normal(size=(6000, 6)) + np.outer(y, np.eye(6)[0]) * separation
    model = NearestPrototypeClassifier(group_size, random_state=0).fit(X[:3000], y[:3000])
    confidence = model.predict_proba(X[3000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[3000:], y[3000:]), abs=0.04)


def test_groups_of_one_are_the_nearest_neighbour_rule(cpp, digits):
    X, y, Q, _ = digits
    predicted = NearestPrototypeRegressor(1).fit(X, y).predict(Q)
    np.testing.assert_array_equal(predicted, y[cdist(Q, X).argmin(axis=1)])


@each_partitioner
def test_hard_data_gives_finite_models(cpp, partitioner):
    problems = [hard_problem(name, seed, n_rows=200) for seed, name in enumerate(DISTORTIONS)]
    extremes = np.random.default_rng(0).uniform(-1, 1, (200, 2)) * 1.79e308
    for X, Q in [*problems, (np.ones((200, 3)),) * 2, (extremes, extremes)]:
        model = NearestPrototypeClassifier(partitioner=partitioner, random_state=0)
        model.fit(X, np.arange(200) % 3)
        assert np.isfinite(model.prototypes_).all()
        np.testing.assert_allclose(model.predict_proba(Q).sum(axis=1), 1)


@each_partitioner
def test_groups_keep_their_size_on_skewed_data(cpp, partitioner):
    X = np.exp(np.random.default_rng(0).normal(size=(3000, 8)))
    model = NearestPrototypeRegressor(partitioner=partitioner, random_state=0).fit(X, X[:, 0])
    assert 270 <= len(model.prototypes_) <= 300


def test_very_many_groups_are_as_good_as_few(cpp, monkeypatch):
    X = np.random.default_rng(0).random((60_000, 2))

    def fit():
        model = NearestPrototypeRegressor(random_state=0).fit(X, X)
        assert 5800 < len(model.prototypes_) < 6100
        return np.mean((model.predict(X) - X) ** 2)

    in_two_levels = fit()
    monkeypatch.setattr(partitioners, "MOST_FLAT_CELLS", 10**9)
    assert in_two_levels < 1.05 * fit()


@pytest.mark.parametrize("name", ["usps", "unseen/pendigits"])
def test_model_is_far_smaller_than_five_neighbours_and_nearly_as_accurate(cpp, name):
    data = np.load(shared_file(f"data/{name}.npz"))
    train, test = ((data[f"X_{part}"], data[f"y_{part}"]) for part in ("train", "test"))
    small = NearestPrototypeClassifier(10, random_state=0).fit(*train)
    large = KNeighborsClassifier(5).fit(*train)
    assert len(pickle.dumps(large)) >= 6 * len(pickle.dumps(small))
    assert small.score(*test) >= large.score(*test) - 0.015
