"""Each example runs, and shows what the gallery says that it shows."""

import re
import runpy

import numpy as np
import pytest
from PIL import Image

from nearplane.cli import main
from tests.plot.drawn import artists
from tests.support import ROOT

DOCS = ROOT / "docs"


def mixture(errors, **_):
    assert errors["1-NN"][0] == 0
    assert min(errors, key=lambda name: errors[name][1]) == "15-NN"


def complexity(curve, gammas, **_):
    assert curve.train_error[-1] == 0
    assert gammas[0] < curve.best_value < gammas[-1]


def bias_variance(by_k, by_degree, **_):
    for flexible, stiff in (by_k[1], by_k[30]), (by_degree["degree 10"], by_degree["degree 1"]):
        assert flexible.variance > stiff.variance
        assert flexible.bias2 < stiff.bias2


def early_stopping(curves, **_):
    for curve in curves:
        assert curve.train_error[-1] < curve.train_error[0]
        assert curve.test_error[-1] > curve.test_error.min() + 0.01


def far_point(thresholds, **_):
    line, logistic = np.ptp(thresholds, axis=0)
    assert line > 0.9
    assert logistic < 0.01


def class_codes(models, X, y, **_):
    assert models["Integer codes"].score(X, y) < 0.6 < 0.95 < models["One-hot codes"].score(X, y)


def perceptron_update(axes, **_):
    assert [ax.get_title() for ax in axes] == ["Update 1", "Update 2", "Update 3"]


def separators(left, svm, X, y, **_):
    assert len(artists(left, "boundary")) == 5
    assert ((2 * y - 1) * svm.decision_function(X)).min() == pytest.approx(1, abs=1e-3)


def soft_margin(widths, axes, **_):
    assert widths[1] > 2 * widths[0]
    assert [len(artists(ax, "slacks")) for ax in axes] == [0, 1]


def kernels(models, X, y, **_):
    assert [model.score(X, y) > 0.95 for model in models.values()] == [False, True, True]


@pytest.mark.parametrize("name", sorted(path.stem for path in DOCS.glob("examples/*.py")))
def test_example(name):
    globals()[name](**runpy.run_path(str(DOCS / "examples" / f"{name}.py")))
    links = re.findall(r"\]\((.*?)\)", (DOCS / "gallery.md").read_text())
    assert {f"examples/{name}.py", f"images/gallery/{name}.png"} <= set(links)
    assert (DOCS / "images" / "gallery" / f"{name}.png").exists()


def test_the_demo_writes_the_overview(tmp_path, capsys):
    path = tmp_path / "overview.png"
    assert main(["demo", "--plot", str(path)]) == 0
    assert str(path) in capsys.readouterr().out
    with Image.open(path) as image:
        assert image.size == (1300, 760)


@pytest.mark.parametrize(
    ("name", "message"),
    [("overview.txt", "must end in an image format"), ("no/plot.png", "plot.png")],
)
def test_the_demo_names_a_file_that_it_cannot_write(name, message, tmp_path, capsys):
    assert main(["demo", "--plot", str(tmp_path / name)]) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
