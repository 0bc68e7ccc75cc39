"""These run on a real cluster of two worker processes, on the loopback interface."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import nearplane
from nearplane import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    LeastSquaresClassifier,
    LinearRegression,
    LogisticRegression,
    NearestNeighbors,
    Ridge,
)
from nearplane.batch import fit_file
from tests.batch.tables import people, rows_of

distributed = pytest.importorskip("distributed")

import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from nearplane.batch import cluster  # noqa: E402

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4)) + np.array([0, 0, 0, 1e4])
Y = X[:, :2] @ [[1, 2], [3, -1]] + rng.normal(size=(600, 2))
# Sorted, so that most blocks lack a class.
X, Y = X[np.argsort(Y[:, 0])], Y[np.argsort(Y[:, 0])]
LABELS = np.array(["low", "mid", "high"])[np.arange(600) // 200]
CHUNKS = ((100, 0, 3, 297, 200), (3, 1))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # Even without a dashboard the scheduler serves a status page, by default on a fixed port.
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=pages, **options
        ) as local,
        distributed.Client(local) as client,
    ):
        yield client


pytestmark = pytest.mark.usefixtures("client")


def killer(marker):
    """A function that passes its argument on, but kills the first worker that calls it."""
    marker = str(Path(marker).resolve())

    def kill_once(value):
        try:
            os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return value
        return os.kill(os.getpid(), signal.SIGKILL if os.name == "posix" else signal.SIGTERM)

    return kill_once


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_prediction_over_an_array(method):
    model = LogisticRegression(C=0.1).fit(X, LABELS)
    result = cluster.predict(model, da.from_array(X, CHUNKS), method)
    expected = getattr(model, method)(X)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(result.compute(), expected)


def test_prediction_over_a_raw_data_frame():
    table = people(90).set_axis(np.arange(90) * 2)
    table.to_csv("train.csv", index=False)
    model = fit_file(KNeighborsClassifier(), "train.csv", target="label", drop=["id", "spend"])
    frame = dd.from_pandas(table, npartitions=4)
    frame, table = frame[frame["id"] > "030"], table[table["id"] > "030"]
    labels = cluster.predict(model, frame).compute()
    assert labels.to_dict() == dict(zip(table.index, model.predict(table), strict=True))
    expected = pd.DataFrame(model.predict_proba(table), table.index, ["no", "yes"])
    pd.testing.assert_frame_equal(
        cluster.predict(model, frame, "predict_proba").compute(), expected
    )


def test_each_worker_receives_the_model_once(tmp_path):
    log = str(tmp_path / "arrivals")

    class Counted:
        n_features_in_ = 4

        def predict(self, X):
            return X[:, 0]

        def __setstate__(self, state):
            vars(self).update(state)
            with open(log, "a") as file:
                print(os.getpid(), file=file)

    model = Counted()
    model.weights = 1
    result = cluster.predict(model, da.from_array(X, (20, 4))).compute()
    np.testing.assert_array_equal(result, X[:, 0])
    arrivals = [pid for pid in Path(log).read_text().split() if pid != str(os.getpid())]
    # One worker may unpack it twice: as a task, and from a peer that ran the task.
    assert 1 <= len(arrivals) <= 3


@pytest.mark.parametrize(
    ("estimator", "y", "tolerance"),
    [
        (LinearRegression(), Y, 1e-10),
        (Ridge(alpha=5), Y[:, 0], 1e-10),
        (LeastSquaresClassifier(), LABELS, 1e-10),
        (LogisticRegression(C=0.05, tol=1e-10, class_weight="balanced"), LABELS, 1e-6),
    ],
)
def test_linear_models_match_one_machine(estimator, y, tolerance):
    weights = np.r_[np.zeros(100), np.arange(500) % 3 + 1]
    model = cluster.fit(estimator, da.from_array(X, CHUNKS), da.from_array(y, 77), weights)
    estimator.fit(X, y, weights)
    np.testing.assert_allclose(model.coef_, estimator.coef_, atol=tolerance, strict=True)
    np.testing.assert_allclose(model.intercept_, estimator.intercept_, atol=1e4 * tolerance)


def test_a_fit_on_a_data_frame_knows_its_columns():
    table = pd.DataFrame(X, columns=list("abcd")).assign(label=LABELS == "mid")
    frame = dd.from_pandas(table, npartitions=3)
    model = cluster.fit(LogisticRegression(tol=1e-9), frame[list("abcd")], frame["label"])
    expected = LogisticRegression(tol=1e-9).fit(table[list("abcd")], table["label"])
    result = cluster.predict(model, frame[list("abcd")], "decision_function").compute()
    np.testing.assert_allclose(result, expected.decision_function(table[list("abcd")]), atol=1e-6)
    assert list(model.feature_names_in_) == list("abcd")


def test_sharded_neighbours_are_exact_with_ties():
    grid = np.random.default_rng(0).integers(0, 3, (300, 3)) * 1.0
    shards = da.from_array(grid, ((3, 0, *[27] * 11), 3))
    model = cluster.fit(NearestNeighbors(n_neighbors=17, metric="manhattan"), shards)
    distances, indices = model.kneighbors(da.from_array(grid[:50], ((30, 0, 20), 2)))
    every = cdist(grid[:50], grid, "cityblock")
    np.testing.assert_array_equal(indices.compute(), every.argsort(kind="stable")[:, :17])
    np.testing.assert_array_equal(distances.compute(), np.sort(every)[:, :17])
    with pytest.raises(ValueError, match="n_neighbors = 301"):
        model.kneighbors(grid, 301)


@pytest.mark.parametrize(
    ("estimator", "y", "method"),
    [
        (KNeighborsClassifier(4), LABELS, "predict"),
        (KNeighborsClassifier(weights="distance"), LABELS, "predict_proba"),
        (KNeighborsRegressor(weights="distance"), Y, "predict"),
    ],
)
def test_sharded_votes_match_one_machine(estimator, y, method):
    model = cluster.fit(estimator, da.from_array(X, CHUNKS), y)
    queries = np.r_[X[:5], X[::9] + 0.3]
    expected = getattr(estimator.fit(X, y), method)(queries)
    np.testing.assert_array_equal(getattr(model, method)(queries), expected, strict=True)


@pytest.mark.parametrize(
    ("estimator", "rows", "y", "message"),
    [
        (nearplane.SVC(), X, LABELS, "SVC cannot be fitted in blocks"),
        (KNeighborsClassifier(class_weight="balanced"), X, LABELS, "do not support class_weight"),
        (KNeighborsClassifier(), X * [1, 1, 1, np.nan], LABELS, "contains NaN"),
        (Ridge(), X, Y[1:], "same rows as X"),
    ],
)
def test_what_cannot_be_fitted_is_refused(estimator, rows, y, message):
    with pytest.raises(ValueError, match=message):
        cluster.fit(estimator, da.from_array(rows, 200), y)


@pytest.fixture
def folder(command):
    """Four Parquet files, a model, and the rows that one machine predicts."""
    table = people(200)
    Path("in").mkdir()
    for number in range(4):
        table[number * 50 :][:50].to_parquet(f"in/{number}.parquet")
    command("fit in -o m.npl -m svc -t label --drop id spend")
    return rows_of(command("predict m.npl in --keep id")[1])


def rows_in(folder):
    table = pd.concat(pd.read_parquet(path) for path in sorted(Path(folder).iterdir()))
    return [list(table.columns), *table.to_numpy().tolist()]


def test_the_command_scores_a_folder(folder, client, command):
    line = f"predict m.npl in --keep id --scheduler {client.scheduler.address} -o"
    assert command(line, "out") == (0, "", "Predicted 200 rows.\n")
    assert rows_in("out") == folder
    assert command(line, "out.csv")[0] == 0
    assert rows_of(Path("out.csv").read_text()) == folder

    people().drop(columns="age").to_parquet("in/2.parquet")
    before = sorted(os.listdir())
    status, _, err = command(line, "failed")
    assert (status, "2.parquet has no column 'age'" in err) == (1, True)
    assert sorted(os.listdir()) == before


def test_jobs_outlive_a_killed_worker(folder, client):
    shards = cluster.fit(KNeighborsClassifier(), da.from_array(X, 100), LABELS)
    queries = da.from_array(X, 200).map_blocks(killer("first"), meta=X[:0])
    expected = KNeighborsClassifier().fit(X, LABELS).predict(X)
    np.testing.assert_array_equal(shards.predict(queries).compute(), expected)

    model, kill_once = nearplane.load("m.npl"), killer("second")
    estimator, here = model.estimator, os.getpid()

    class Doomed:
        n_features_in_, classes_ = estimator.n_features_in_, estimator.classes_

        def predict(self, X):
            return estimator.predict(kill_once(X) if len(X) > 1 and os.getpid() != here else X)

    vars(model)["estimator"] = Doomed()
    nearplane.predict_file(model, "in", "out", keep="id", scheduler=client)
    assert rows_in("out") == folder
    assert Path("first").exists()
    assert Path("second").exists()
