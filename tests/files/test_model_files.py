import io
import json
import mmap
import pickle
import zipfile

import joblib
import numpy as np
import pytest
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler

import nearplane
from nearplane import SVC, KDTree, KNeighborsClassifier, KNeighborsClassifierCV, Perceptron
from nearplane._backend import BACKEND_NAMES, use_backend
from nearplane._files.archive import MANIFEST, write_archive
from tests.support import base_problem
from tests.zoo import SPECIMENS, answers, assert_same_answers


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npl"


def rewrite(path, change):
    """Apply `change(manifest, arrays)` to a model file, and give it a valid checksum again."""
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read(MANIFEST))
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]}
    change(manifest, arrays)
    with path.open("w+b") as file:
        write_archive(file, manifest, arrays)


@pytest.mark.parametrize("specimen", SPECIMENS, ids=str)
def test_a_model_comes_back_whole(specimen, path, monkeypatch):
    monkeypatch.setattr("nearplane._files.archive.MAP_FROM_BYTES", 1)
    model, queries = specimen.fitted()
    nearplane.save(model, path)
    joblib.dump(model, dumped := path.with_suffix(".joblib"))
    for copy in (
        nearplane.load(path),
        pickle.loads(pickle.dumps(model)),
        joblib.load(dumped, mmap_mode="r"),
    ):
        assert type(copy) is type(model)
        assert copy.get_params() == model.get_params()
        assert vars(copy).keys() == vars(model).keys()
        assert_same_answers(answers(copy, queries), answers(model, queries))


@pytest.mark.parametrize("fitted_on", BACKEND_NAMES)
@pytest.mark.parametrize("specimen", SPECIMENS, ids=str)
def test_a_model_predicts_alike_on_the_other_back_end(cpp, specimen, fitted_on):
    with use_backend(fitted_on):
        model, queries = specimen.fitted()
    with use_backend("numba"):
        from_numba = answers(model, queries)
    assert_same_answers(answers(model, queries), from_numba, tolerance=1e-4)


def test_large_arrays_are_mapped_and_outlive_their_file(path):
    X = np.random.default_rng(0).normal(size=(50_000, 3))
    nearplane.save(KDTree(X), path)
    tree = nearplane.load(path)
    nearplane.save(KDTree(X[:5]), path)
    assert tree.query(X[-3:], k=1)[1].ravel().tolist() == [49_997, 49_998, 49_999]

    def buffers(value):
        if isinstance(value, np.ndarray):
            return [value.base]
        return [b for item in getattr(value, "__dict__", {}).values() for b in buffers(item)]

    assert any(isinstance(buffer, mmap.mmap) for buffer in buffers(tree))


def test_parameters_that_are_data_are_kept(path):
    X, y, _ = base_problem()
    splitter = RepeatedStratifiedKFold(
        n_splits=2, n_repeats=2, random_state=np.random.RandomState(3)
    )
    labels = np.array(["=1+1", "naïve\n"], dtype=object)[y]
    model = KNeighborsClassifierCV(n_neighbors=range(1, 4), cv=splitter).fit(X, labels)
    nearplane.save(model, path)
    copy = nearplane.load(path)
    assert copy.n_neighbors == range(1, 4)
    np.testing.assert_array_equal(copy.classes_, model.classes_, strict=True)
    np.testing.assert_array_equal(next(copy.cv.split(X, y))[1], next(splitter.split(X, y))[1])

    nearplane.save(SVC(C=np.inf, class_weight={0: np.float32(2)}), path)
    assert (nearplane.load(path).C, nearplane.load(path).class_weight) == (np.inf, {0: 2})


@pytest.mark.parametrize(
    ("model", "parameter"),
    [
        (SVC(kernel=np.inner), "kernel"),
        (KNeighborsClassifier(metric=np.dot), "metric"),
        (KNeighborsClassifierCV(scoring=max), "scoring"),
    ],
)
def test_code_is_refused_by_name_and_the_old_file_is_kept(model, parameter, path):
    path.write_text("old")
    with pytest.raises(ValueError, match=rf"\.{parameter}: it is code"):
        nearplane.save(model, path)
    assert path.read_text() == "old"
    assert getattr(pickle.loads(pickle.dumps(model)), parameter) is getattr(model, parameter)


def test_other_libraries_models_are_refused(path):
    with pytest.raises(ValueError, match="not a StandardScaler"):
        nearplane.save(StandardScaler(), path)


def test_every_truncation_and_every_altered_byte_is_noticed(path):
    nearplane.save(Perceptron().fit([[0.0], [1.0]], [0, 1]), path)
    whole = path.read_bytes()
    damaged = [whole[:size] for size in range(0, len(whole), 7)] + [whole + b"\0", pickle.dumps(1)]
    damaged += [
        whole[:i] + bytes([whole[i] ^ 1 << i % 8]) + whole[i + 1 :] for i in range(len(whole))
    ]
    for contents in damaged:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="damaged"):
            nearplane.load(path)


def test_a_newer_format_is_refused_naming_both_versions(path):
    nearplane.save(SVC(), path)
    rewrite(path, lambda manifest, _: manifest.update(format_version=99))
    with pytest.raises(ValueError, match=r"version 99.*version 1"):
        nearplane.load(path)
    with pytest.raises(ValueError, match=r"version 99.*version 1"):
        SVC().__setstate__({**SVC().__getstate__(), "_nearplane_format": 99})


@pytest.mark.parametrize(
    "node",
    [
        {"object": ["os.system", {}]},
        {"splitter": ["cross_validate", {"dict": []}]},
        {"random_state": {"dict": [["bit_generator", "seed"], ["state", {"dict": []}]]}},
        {"array": "../elsewhere.npy"},
        {"reduce": ["builtins", "print"]},
        [1, 2],
        {"tuple": {"range": [0, 10**15, 1]}},
        {"objects": [[10**15], {"range": [0, 10**15, 1]}]},
        {"masked": [{"range": [0, 10**15, 1]}, False]},
    ],
)
def test_a_file_can_name_nothing_but_our_own_kinds(path, node):
    nearplane.save(SVC(), path)
    rewrite(path, lambda manifest, _: manifest.update(model=node))
    with pytest.raises(ValueError, match="damaged"):
        nearplane.load(path)
