"""Files with a valid checksum and nonsense inside may give errors, but never crash.

A crash takes the test process with it; `.ci/sanitize address` also sees silent stray reads.
Set NEARPLANE_FUZZ_ROUNDS for a longer run.
"""

import os
from contextlib import suppress

import numpy as np
import pytest

import nearplane
from nearplane._files.archive import write_archive
from nearplane._files.codec import Encoder
from tests.zoo import SPECIMENS, answers

pytestmark = pytest.mark.filterwarnings("ignore")

ROUNDS = int(os.environ.get("NEARPLANE_FUZZ_ROUNDS", "60"))
# With fewer files that load, the back end would go untested.
ENOUGH_SURVIVORS = ROUNDS // 4
ODD_NUMBERS = [0, -1, 1, 2, 7, 255, 2**15, 2**31 - 1, -(2**31), 2**62, -(2**63)]


def mangled(array, rng):
    choice = rng.integers(8)
    if array.ndim == 0 or array.size == 0 or choice == 0:
        return np.zeros(rng.integers(4, size=rng.integers(3)), array.dtype)
    if choice == 1:
        return np.delete(array, 0, axis=rng.integers(array.ndim))
    if choice == 2:
        return np.concatenate([array, array], axis=rng.integers(array.ndim))
    if choice == 3 or array.dtype.kind not in "iuf":
        return np.zeros(array.shape, rng.choice(["f4", "f8", "i1", "i4", "i8"]))
    if choice == 4:
        return rng.permutation(array.ravel()).reshape(array.shape)
    odd = [np.nan, np.inf, -1e30, 0.0] if array.dtype.kind == "f" else ODD_NUMBERS
    changed = array.copy()
    where = slice(None) if choice == 5 else rng.integers(array.size)
    changed.flat[where] = np.array(odd[rng.integers(len(odd))]).astype(array.dtype)
    return changed


def numbers_in(node):
    """Where each number of a manifest is: its container and its key."""
    items = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    for key, item in items:
        yield from [(node, key)] if type(item) in (int, float) else numbers_in(item)


def fuzz(model, uses, path):
    """Tamper with the model's file, and try each of `uses` on whatever still loads."""
    rng, survivors = np.random.default_rng(0), 0
    for _ in range(ROUNDS):
        encoder = Encoder()
        node, arrays = encoder.encode(model, "model"), encoder.arrays
        if rng.random() < 0.8:
            name = rng.choice(list(arrays))
            arrays[name] = mangled(arrays[name], rng)
        else:
            places = list(numbers_in(node))
            container, key = places[rng.integers(len(places))]
            container[key] = ODD_NUMBERS[rng.integers(len(ODD_NUMBERS))]
        with path.open("w+b") as file:
            write_archive(file, {"format_version": 1, "model": node}, arrays)
        with suppress(Exception):
            loaded = nearplane.load(path)
            survivors += 1
            for use in uses:
                with suppress(Exception):
                    use(loaded)
    return survivors


@pytest.mark.parametrize("specimen", SPECIMENS, ids=str)
def test_tampered_models_never_crash(cpp, specimen, tmp_path):
    model, queries = specimen.fitted()
    X, y, _ = specimen.problem()
    uses = [
        lambda loaded: answers(loaded, queries),
        lambda loaded: loaded.radius_neighbors(queries, 1.5),
        lambda loaded: loaded.kneighbors(),
        lambda loaded: loaded.summary(),
        lambda loaded: loaded.partial_fit(X, y),
    ]
    assert fuzz(model, uses, tmp_path / "model.npl") > ENOUGH_SURVIVORS


def test_a_tampered_tree_never_crashes(cpp, tmp_path):
    X = np.random.default_rng(0).integers(0, 5, (300, 3)) * 1.0
    uses = [
        lambda tree: tree.query(X[:9], k=4),
        lambda tree: tree.query_radius(X[:9], 1.5, return_distance=True, sort_results=True),
        lambda tree: tree.query_radius(X[:9], 3, count_only=True),
        lambda tree: tree.data,
    ]
    assert fuzz(nearplane.KDTree(X, leaf_size=4), uses, tmp_path / "model.npl") > ENOUGH_SURVIVORS


def test_a_tampered_table_model_never_crashes(cpp, tmp_path):
    pytest.importorskip("polars")
    table = tmp_path / "table.csv"
    table.write_text("a,b,y\n1,u,no\n,v,no\n3,u,yes\n4,,yes\n")
    model = nearplane.batch.fit_file(nearplane.SVC(), table, target="y")
    uses = [lambda loaded: nearplane.predict_file(loaded, table, tmp_path / "out.csv")]
    assert fuzz(model, uses, tmp_path / "model.npl") > ENOUGH_SURVIVORS
