"""Models saved by earlier releases open whole and give the answers that they gave then.

`python -m tests.files.test_released_files` adds the files that the current format version lacks.
It never replaces one.
"""

import pickle
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import issparse
from scipy.spatial.distance import cdist

import nearplane
from nearplane._state import FORMAT_VERSION, Persistent, persistent_classes
from nearplane.batch import TableModel, fit_file
from tests.zoo import SPECIMENS, Specimen, answers, assert_same_answers

HERE = Path(__file__).parent
CURRENT = HERE / f"version_{FORMAT_VERSION}"
FILES = sorted(path for path in HERE.glob("version_*/*") if path.suffix in (".npl", ".pickle"))


def kd_tree():
    X, _, queries = Specimen("NearestNeighbors").problem()
    return nearplane.KDTree(X, leaf_size=4), queries


def streamed_least_squares():
    X, y, queries = Specimen("LinearRegression").problem()
    return nearplane.LinearRegression().partial_fit(X, y), queries


def precomputed_distances():
    X, y, queries = Specimen("KNeighborsRegressor").problem(20)
    model = nearplane.KNeighborsRegressor(metric="precomputed").fit(cdist(X, X), y)
    return model, cdist(queries, X)


def as_table(X):
    colours = np.where(X[:, 2] > 0, "red", "green")
    return pl.DataFrame({"width": X[:, 0], "height": X[:, 1], "colour": colours})


def table_model():
    X, y, queries = Specimen("LogisticRegression").problem()
    with tempfile.TemporaryDirectory() as folder:
        as_table(X).with_columns(label=y).write_csv(path := Path(folder, "train.csv"))
        return fit_file(nearplane.LogisticRegression(), path, target="label"), queries


MAKERS = {re.sub(r"[^\w.]+", "-", str(specimen)): specimen.fitted for specimen in SPECIMENS}
MAKERS |= {
    maker.__name__: maker
    for maker in (kd_tree, precomputed_distances, streamed_least_squares, table_model)
}


def ask(model, queries):
    if isinstance(model, nearplane.KDTree):
        return model.query(queries, 3)
    found = answers(model, as_table(queries) if isinstance(model, TableModel) else queries)
    return tuple(part.astype(str) if part.dtype == object else part for part in found)


def attribute_names(value):
    """The attributes of a model and of each of its parts."""
    if not isinstance(value, Persistent):
        return None
    return {name: attribute_names(part) for name, part in value.__getstate__().items()}


def opened(path):
    return nearplane.load(path) if path.suffix == ".npl" else pickle.loads(path.read_bytes())


def file_id(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", FILES, ids=file_id)
def test_a_released_model_gives_its_recorded_answers(backend, path):
    with np.load(path.with_suffix(".npz")) as archive:
        queries, *expected = archive.values()
    assert_same_answers(ask(opened(path), queries), expected, tolerance=1e-5)


@pytest.mark.parametrize("name", MAKERS)
def test_a_released_model_has_every_attribute_of_a_new_one(cpp, name):
    paths = [path for path in FILES if path.stem == name]
    assert paths, "add this model's files, as the top of this module says"
    expected = attribute_names(MAKERS[name]()[0])
    assert all(attribute_names(opened(path)) == expected for path in paths)


def test_every_class_that_can_be_saved_is_in_a_released_file():
    stored = ""
    for path in CURRENT.glob("*.npl"):
        with zipfile.ZipFile(path) as archive:
            stored += archive.read("model.json").decode()
    leaves = [name for name, kind in persistent_classes.items() if not kind.__subclasses__()]
    assert [name for name in leaves if f'"{name}"' not in stored] == []


if __name__ == "__main__":
    CURRENT.mkdir(exist_ok=True)
    for name, make in MAKERS.items():
        if not (path := CURRENT / f"{name}.npl").exists():
            model, queries = make()
            queries = queries.toarray() if issparse(queries) else queries
            nearplane.save(model, path)
            path.with_suffix(".pickle").write_bytes(pickle.dumps(model, protocol=5))
            np.savez_compressed(path.with_suffix(".npz"), queries, *ask(model, queries))
