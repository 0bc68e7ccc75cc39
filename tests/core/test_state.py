import pickle

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from nearplane import KNeighborsClassifier
from tests.support import base_problem


@pytest.mark.parametrize("container", [np.asarray, csr_matrix])
def test_a_model_unpickled_from_misaligned_buffers_predicts(container):
    X, y, _ = base_problem()
    model, buffers = KNeighborsClassifier().fit(container(X), y), []
    data = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(b"\0" + buffer.raw().tobytes())[1:] for buffer in buffers]
    copy = pickle.loads(data, buffers=shifted)
    np.testing.assert_array_equal(copy.predict(container(X)), model.predict(container(X)))
