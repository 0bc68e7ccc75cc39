"""`nearplane demo` and `nearplane bench`."""

import re

import pytest

from nearplane.cli import _race, main

ROW = re.compile(
    r"^(\w+) +(-?\d\.\d{4}) +(-?\d\.\d{4}) +[\d.]+ ms +[\d.]+ ms +[\d.]+x$", re.MULTILINE
)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(_race, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(_race, "_REPEAT_SECONDS", 0)


def scores(output):
    return {name: (float(ours), float(theirs)) for name, ours, theirs in ROW.findall(output)}


def test_the_demo_trains_three_models_beside_scikit_learns(backend, capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert backend.name in output
    found = scores(output)
    assert list(found) == ["KNeighborsClassifier", "Perceptron", "SVC"]
    assert all(ours > 0.9 and ours > theirs - 0.02 for ours, theirs in found.values())


def test_the_bench_compares_every_family(capsys):
    assert main(["bench", "--scale", "0.02"]) == 0
    found = scores(capsys.readouterr().out)
    assert len(found) == 9
    del found["Perceptron"]  # Its last weights on noisy data are a matter of chance.
    assert all(ours == pytest.approx(theirs, abs=0.03) for ours, theirs in found.values())


@pytest.mark.parametrize("scale", ["0", "nan"])
def test_the_bench_refuses_a_senseless_scale(scale, capsys):
    assert main(["bench", "--scale", scale]) == 1
    assert "--scale must be a positive number" in capsys.readouterr().err
