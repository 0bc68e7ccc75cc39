import numpy as np
import pytest
from scipy.sparse import csr_array

from nearplane import LogisticRegression


@pytest.mark.parametrize("form", ["csc", "coo", "csr"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_predictions_from_every_sparse_format(form, dtype, n_classes):
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % n_classes
    counts = np.rint(2 * X).clip(0).astype(dtype)
    model, queries = LogisticRegression().fit(X, y), csr_array(counts).asformat(form)
    expected = (counts @ model.coef_.T + model.intercept_).squeeze()
    np.testing.assert_allclose(model.decision_function(queries), expected, atol=1e-14)
    np.testing.assert_array_equal(model.predict(queries), model.predict(counts))
    if counts.dtype.kind == "f":
        queries.data[0] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            model.predict(queries)
