import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.linear_model
import sklearn.svm
from matplotlib.colors import to_rgb
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearplane
from nearplane import plot
from nearplane.linear_model import LinearRegression, LogisticRegression, Perceptron
from nearplane.neighbors import KNeighborsClassifier
from nearplane.svm import SVC
from tests.plot.drawn import artists, legend_texts, the, vertices
from tests.support import base_problem

X, Y, _ = base_problem()
SIGNS = 2 * Y - 1
WORDS = np.array(["east", "north", "west"])[np.digitize(X[:, 0] + X[:, 1] ** 2, [0, 1])]


def test_regions_have_the_colour_of_the_predicted_class():
    model = KNeighborsClassifier(3).fit(X, WORDS)
    ax = plot.decision_regions(model, X, WORDS, resolution=40)
    image = the(ax, "regions")
    left, right, bottom, top = image.get_extent()
    centres = (np.arange(40) + 0.5) / 40
    xs, ys = np.meshgrid(left + centres * (right - left), bottom + centres * (top - bottom))
    predicted = model.predict(np.c_[xs.ravel(), ys.ravel()])
    pixels = np.asarray(image.get_array()).reshape(-1, 4)[:, :3]

    assert image.origin == "lower"
    assert legend_texts(ax) == ["east", "north", "west"]
    for points, color in zip(artists(ax, "points"), plot.COLORS[:3], strict=True):
        np.testing.assert_array_equal(points.get_offsets(), X[points.get_label() == WORDS])
        assert tuple(points.get_facecolor()[0, :3]) == to_rgb(color)
        assert (pixels[predicted == points.get_label()] == to_rgb(color)).all()


def test_the_boundaries_of_one_neighbour_are_equally_far_from_two_classes():
    sites = np.array([[0.0, 0], [2, 0.3], [1, 2]])
    ax = plot.boundary(KNeighborsClassifier(1).fit(sites, [0, 1, 2]), sites, resolution=30)
    distances = np.sort(cdist(vertices(ax, "boundary"), sites))
    # A grid cell is 0.08 wide, so the boundary is far finer than the grid.
    assert distances[:, 1] == pytest.approx(distances[:, 0], abs=0.002)
    assert len(distances) > 40


def test_a_constant_classifier_has_no_boundary():
    ax = plot.decision_regions(DummyClassifier().fit(X, Y), X)
    assert the(ax, "boundary").get_segments() == []
    assert artists(ax, "points") == []


def test_the_given_axes_and_their_limits_are_kept():
    _, ax = plt.subplots()
    ax.set(xlim=(9, -9), ylim=(-1, 1))
    model = LogisticRegression().fit(X, Y)
    assert plot.decision_regions(model, X, Y, ax=ax) is ax
    assert plot.boundary(model, X, ax=ax, color="red", label="logistic") is ax
    assert (ax.get_xlim(), ax.get_ylim()) == ((9, -9), (-1, 1))
    assert legend_texts(ax) == ["0", "1", "logistic"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_are_shown_as_plain_text(frame):
    table = frame({"$a^$": X[:, 0], "b": X[:, 1]})
    labels = np.array(["$1_$", "_other"])[Y]
    ax = plot.decision_regions(LogisticRegression().fit(table, labels), table, labels)
    ax.figure.savefig(io.BytesIO())  # Read as formulae, the names would be errors.
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$a^$", "b")
    assert legend_texts(ax) == ["$1_$", "_other"]


def test_many_classes_have_distinct_colours():
    ax = plot.points(X, np.arange(80) % 12)
    assert len({tuple(points.get_facecolor()[0]) for points in artists(ax, "points")}) == 12


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear"),
        sklearn.svm.SVC(kernel="linear"),
        make_pipeline(StandardScaler(), SVC(kernel="linear")),
        nearplane.LinearSVC(),
    ],
    ids=["ours", "scikit-learn", "pipeline", "LinearSVC"],
)
def test_linear_margins_and_slacks(model):
    f = model.fit(X, Y).decision_function
    ax = plot.margins(model, X, Y, resolution=20)
    w = f(np.eye(2)) - f(np.zeros((1, 2)))
    slacks = 1 - SIGNS * f(X)
    starts, ends = np.swapaxes(the(ax, "slacks").get_segments(), 0, 1)
    rows = cdist(starts, X).argmin(axis=1)

    assert f(vertices(ax, "boundary")) == pytest.approx(0, abs=1e-9)
    assert set(f(vertices(ax, "margins")).round(9)) == {-1, 1}
    assert sorted(rows) == np.flatnonzero(slacks > 1e-3).tolist()
    assert f(ends) == pytest.approx(SIGNS[rows])
    assert np.linalg.norm(ends - starts, axis=1) == pytest.approx(slacks[rows] / np.linalg.norm(w))
    support = model[-1].support_ if hasattr(model, "steps") else getattr(model, "support_", rows)
    circled = cdist(the(ax, "support vectors").get_offsets(), X).argmin(axis=1)
    assert sorted(circled) == sorted(support)


def test_curved_margins_and_slacks():
    model = SVC(C=5, gamma=0.5).fit(csr_matrix(X), Y)
    ax = plot.margins(model, X, Y)
    starts, ends = np.swapaxes(the(ax, "slacks").get_segments(), 0, 1)
    # The lines are straight within each grid cell.
    assert np.abs(model.decision_function(vertices(ax, "margins"))) == pytest.approx(1, abs=1e-3)
    signs = SIGNS[cdist(starts, X).argmin(axis=1)]
    assert model.decision_function(ends) == pytest.approx(signs, abs=1e-3)


def textbook_updates(X, signs, count):
    """(row, w, b) after each of the first updates, visiting the rows in a cycle."""
    w, b, updates = np.zeros(2), 0, []
    for row in np.tile(np.arange(len(X)), count):
        if signs[row] * (w @ X[row] + b) <= 0:
            w, b = w + signs[row] * X[row], b + signs[row]
            updates.append((row, w, b))
    return updates[:count]


@pytest.mark.parametrize(
    "model", [Perceptron(), Perceptron(variant="averaged"), sklearn.linear_model.Perceptron()]
)
@pytest.mark.parametrize("count", [2, 45])
def test_perceptron_updates_are_the_textbook_ones(model, count):
    *_, (_, old_w, old_b), (row, w, b) = textbook_updates(X, SIGNS, count)
    ax = plot.perceptron_updates(model, X, Y, count)
    tail, tip = the(ax, "normal w").get_xydata()
    scale = np.linalg.norm(tip - tail) / np.linalg.norm(w)

    assert ax.get_title() == f"Update {count}"
    assert vertices(ax, "boundary") @ w + b == pytest.approx(0, abs=1e-9)
    assert vertices(ax, "before") @ old_w + old_b == pytest.approx(0, abs=1e-9)
    assert tail @ w + b == pytest.approx(0, abs=1e-9)
    assert tip - tail == pytest.approx(scale * w)
    step = np.diff(the(ax, "step").get_xydata(), axis=0)[0]
    assert step == pytest.approx(scale * SIGNS[row] * X[row])
    np.testing.assert_array_equal(the(ax, "mistake").get_offsets(), X[[row]])
    assert not hasattr(model, "coef_")


def test_the_perceptron_stops_once_the_classes_are_separated():
    rows, signs = X + np.outer(SIGNS, [3, 1]) + 2, SIGNS
    updates = textbook_updates(rows, signs, 100)
    assert len(updates) < 100
    assert plot.perceptron_updates(Perceptron(), rows, Y).get_title() == f"Update {len(updates)}"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.points(np.eye(3), [0, 1, 0]), "3 columns, but this picture needs 2"),
        (lambda: plot.points(X * np.nan, Y), "NaN"),
        (lambda: plot.points(X, Y[1:]), "inconsistent numbers"),
        (lambda: plot.decision_regions(SVC(), X), "needs a fitted classifier"),
        (lambda: plot.boundary(LinearRegression().fit(X, Y), X), "needs a fitted classifier"),
        (lambda: plot.decision_regions(SVC().fit(X, Y), X, Y + 1), "label 2 is not among"),
        (lambda: plot.boundary(SVC().fit(X, Y), X, resolution=1), "'resolution' parameter"),
        (lambda: plot.margins(SVC().fit(X, WORDS), X, WORDS), "two classes"),
        (lambda: plot.perceptron_updates(Perceptron(), X, WORDS), "two classes"),
        (lambda: plot.perceptron_updates(SVC(), X, Y), "needs a Perceptron"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
