import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearplane._validation import features
from tests.zoo import ESTIMATOR_NAMES, Specimen

pytestmark = pytest.mark.resources

BLOCK_BYTES = 1 << 19
PREDICTORS = [name for name in ESTIMATOR_NAMES if hasattr(Specimen(name).new(), "predict")]
ROWS = np.random.default_rng(0).integers(0, 2, (50, 100))
# A copy of these as float32 would take 4 MB.
MANY_ROWS = np.tile(ROWS, (200, 1))


@pytest.fixture(autouse=True)
def _small_scratch(monkeypatch):
    monkeypatch.setattr(features, "BLOCK_BYTES", BLOCK_BYTES)


def assert_predicted_in_blocks(model, X, expected):
    tracemalloc.start()
    try:
        result = model.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak - result.nbytes < 6 * BLOCK_BYTES
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(result, np.tile(expected, 200), atol=1e-4)
    else:
        np.testing.assert_array_equal(result, np.tile(expected, 200))


@pytest.mark.parametrize("name", [name for name in PREDICTORS if not name.endswith("CV")])
def test_a_memory_map_of_any_type_is_predicted_in_blocks(name, cpp):
    model, _ = Specimen(name, n_cols=100).fitted()
    expected = model.predict(ROWS.astype(float))
    for number, (dtype, order) in enumerate(
        zip(["?", "u1", "i8", "f2", ">f4", "f8"], "CFCCCF", strict=True)
    ):
        np.save(path := f"{number}.npy", MANY_ROWS.astype(dtype, order=order))
        assert_predicted_in_blocks(model, np.load(path, mmap_mode="r"), expected)


@pytest.mark.parametrize("name", ["Ridge", "SVC", "KNeighborsClassifier"])
def test_objects_and_frames_are_converted_in_blocks(name, cpp):
    specimen = Specimen(name, n_cols=100)
    model, _ = specimen.fitted()
    expected = model.predict(ROWS.astype(float))
    assert_predicted_in_blocks(model, MANY_ROWS.astype(object), expected)

    (X, y, _), names = specimen.problem(), [f"x{index}" for index in range(100)]
    model.fit(pd.DataFrame(X, columns=names), y)
    frame = pd.DataFrame(MANY_ROWS, np.arange(10_000)[::-1], names).astype({"x0": float})
    for table in (frame, pl.from_pandas(frame)):
        assert_predicted_in_blocks(model, table, expected)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[names[::-1]])
