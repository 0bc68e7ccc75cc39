import sys
import tracemalloc

import numpy as np
import pytest

from tests.zoo import ESTIMATOR_NAMES, Specimen

PREDICTORS = [name for name in ESTIMATOR_NAMES if hasattr(Specimen(name).new(), "predict")]


@pytest.mark.resources
@pytest.mark.parametrize("name", [name for name in PREDICTORS if not name.endswith("CV")])
def test_a_memory_map_of_any_type_is_predicted_in_blocks(name, cpp, monkeypatch):
    block_bytes = 1 << 19
    for module in list(sys.modules.values()):
        if getattr(module, "__name__", "").startswith("nearplane") and hasattr(
            module, "BLOCK_BYTES"
        ):
            monkeypatch.setattr(module, "BLOCK_BYTES", block_bytes)
    model, _ = Specimen(name, n_cols=100).fitted()
    rows = np.random.default_rng(0).integers(0, 2, (50, 100))
    for dtype, order in [
        ("?", "C"),
        ("u1", "F"),
        ("i8", "C"),
        ("f2", "C"),
        (">f4", "C"),
        ("f8", "F"),
    ]:
        np.save("X.npy", np.tile(rows, (400, 1)).astype(dtype, order=order))
        X = np.load("X.npy", mmap_mode="r")
        tracemalloc.start()
        result = model.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        # A copy of X as float32 would take 8 MB.
        assert peak - result.nbytes < 6 * block_bytes, dtype
        expected = model.predict(rows.astype(float))
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result[-50:], expected, atol=1e-4)
        else:
            np.testing.assert_array_equal(result[-50:], expected)
        del X
