import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from nearplane import SVC, KNeighborsClassifier, Ridge
from tests.support import base_problem


@pytest.mark.parametrize("container", [np.asarray, csr_matrix])
def test_a_model_unpickled_from_misaligned_buffers_predicts(container):
    X, y, _ = base_problem()
    model, buffers = KNeighborsClassifier().fit(container(X), y), []
    data = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(b"\0" + buffer.raw().tobytes())[1:] for buffer in buffers]
    copy = pickle.loads(data, buffers=shifted)
    np.testing.assert_array_equal(copy.predict(container(X)), model.predict(container(X)))


@dataclass
class DataclassRidge(Ridge):
    alpha: float = 2.0

    def __post_init__(self):
        super().__init__(self.alpha)


class RidgeWithOwnState(Ridge):
    def __getstate__(self):
        return dict(vars(self))


def dot_products(A, B):
    return np.asarray(A) @ np.asarray(B).T


@pytest.mark.parametrize(
    "model",
    [DataclassRidge(), RidgeWithOwnState(), SVC(kernel=dot_products)],
    ids=["dataclass", "own state", "stored frame"],
)
def test_a_customised_model_survives_pickling(model):
    X, y, _ = base_problem()
    frame = pd.DataFrame(X, columns=["format", "size"])
    copy = pickle.loads(pickle.dumps(model.fit(frame, y)))
    np.testing.assert_array_equal(copy.predict(frame), model.predict(frame))
