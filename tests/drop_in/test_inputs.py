"""Every estimator takes the same inputs and refuses the same ones, on both back ends."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from tests.zoo import ESTIMATOR_NAMES, Specimen, answers, assert_same_answers, new_estimator

pytestmark = pytest.mark.parametrize("name", ESTIMATOR_NAMES)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "integers": lambda X: X.astype(np.int64),
    "big-endian": lambda X: X.astype(">f8"),
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X, columns=list("uvw")),
    "polars": lambda X: pl.DataFrame(X, schema=list("uvw"), orient="row"),
}


def test_every_form_of_the_same_values_gives_the_same_model(backend, name, tmp_path):
    X, y, queries = Specimen(name).problem()
    X, queries = np.rint(3 * X), np.rint(3 * queries)
    expected = answers(new_estimator(name).fit(X, y), queries)

    def mapped(values):
        np.save(path := tmp_path / f"{len(values)}.npy", values)
        return np.load(path, mmap_mode="r")

    for form in (*FORMS.values(), mapped):
        model = new_estimator(name).fit(form(X), y.tolist())
        assert_same_answers(answers(model, form(queries)), expected, tolerance=1e-6)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_values_that_are_not_finite_are_named(backend, name, value, cause):
    X, y, queries = Specimen(name).problem()
    model = new_estimator(name).fit(X, y)
    before = answers(model, queries)
    X[-1, 2] = value
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)
    with pytest.raises(ValueError, match=cause):
        answers(model, X)
    assert_same_answers(answers(model, queries), before)


def test_wrong_shapes_are_named(backend, name):
    X, y, queries = Specimen(name).problem()
    model = new_estimator(name)
    with pytest.raises(NotFittedError):
        answers(model, queries)
    for bad_X, bad_y, cause in [
        (X[:0], y[:0], "0 sample"),
        (X[:, :0], y, "0 feature"),
        (X[:, 0], y, "2D"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(bad_X, bad_y)
    if hasattr(model, "predict"):
        with pytest.raises(ValueError, match="inconsistent numbers of samples"):
            model.fit(X, y[1:])
    with pytest.raises(ValueError, match="2 features"):
        answers(model.fit(X, y), queries[:, :2])


def test_one_class_is_refused_except_by_neighbours(backend, name):
    X, _, queries = Specimen(name).problem()
    model, y = new_estimator(name), np.full(len(X), 7)
    if is_classifier(model) and not name.startswith(("KNeighbors", "Nearest")):
        with pytest.raises(ValueError, match=r"(one|1) class"):
            model.fit(X, y)
    elif hasattr(model, "predict"):
        np.testing.assert_allclose(model.fit(X, y).predict(queries), 7)
