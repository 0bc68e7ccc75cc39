import numpy as np
import pytest

from nearplane._backend import get_backend

DTYPES = [np.float32, np.float64]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_a_fault_is_found_in_every_position(engine, dtype, fault):
    all_finite = get_backend().arrays.all_finite
    for size in (*range(1, 36), 600_001):
        values = np.full(size, np.finfo(dtype).max, dtype)
        assert all_finite(values, 2)
        for position in range(size) if size < 99 else (0, 300_000, size - 1):
            values[position] = fault
            assert not all_finite(values, 2)
            values[position] = -0.0


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (67, 35), (9001, 40), (3, 1000)])
def test_any_layout_is_copied_to_rows(engine, dtype, shape):
    X = np.random.default_rng(0).normal(size=shape).astype(dtype)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), dtype, offset=1).reshape(shape)
    repeated = np.broadcast_to(X[0], shape)
    for view in (np.asfortranarray(X), X.T, X[::-1, ::-1], X[::2, ::3], unaligned, repeated):
        rows = get_backend().arrays.copy_to_rows(view, 2)
        assert rows.flags.c_contiguous
        np.testing.assert_array_equal(rows, view, strict=True)
