"""Real data sets from the shared folder, for the suites to load."""

import gzip
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy.sparse import csr_matrix, issparse

from tests.support import SHARED

FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


class Split(NamedTuple):
    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any

    def standardised(self) -> Split:
        if issparse(self.X_train):
            return self
        mean, deviation = self.X_train.mean(axis=0), self.X_train.std(axis=0)
        deviation[deviation == 0] = 1
        return self._replace(
            X_train=(self.X_train - mean) / deviation, X_test=(self.X_test - mean) / deviation
        )


def _archive(name: str) -> Any:
    for folder in ("data", "data/unseen"):
        if (path := SHARED / folder / f"{name}.npz").exists():
            return np.load(path)
    pytest.skip(f"needs the shared data set {name}")


def points(name: str) -> Any:
    """An unlabelled set, such as lidar or cities, in its own dtype."""
    return np.ascontiguousarray(_archive(name)["X"])


def split(name: str, dtype: Any = np.float64) -> Split:
    """A labelled set, unscaled. Sparse sets come as CSR, and adult with one-hot categories."""
    archive = _archive(name)

    def features(key: str) -> Any:
        if key in archive:
            return np.ascontiguousarray(archive[key], dtype=dtype)
        parts = tuple(archive[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
        return csr_matrix(parts, shape=archive[f"{key}_shape"], dtype=dtype)

    X_train, X_test = features("X_train"), features("X_test")
    if "categorical" in archive:
        columns = archive["categorical"]
        sizes = np.maximum(X_train.max(axis=0), X_test.max(axis=0)).astype(int) + 1
        X_train, X_test = (
            np.hstack(
                [np.delete(X, columns, axis=1)]
                + [np.eye(sizes[j], dtype=dtype)[X[:, j].astype(int)] for j in columns]
            )
            for X in (X_train, X_test)
        )
        X_train, X_test = np.ascontiguousarray(X_train), np.ascontiguousarray(X_test)
    return Split(X_train, archive["y_train"], X_test, archive["y_test"])


def fashion_mnist(n_train: int = 60_000, n_test: int = 10_000, dtype: Any = np.float32) -> Split:
    """Fashion-MNIST with pixels in [0, 1], from Debian's package dataset-fashion-mnist."""
    if not FASHION_MNIST.exists():
        pytest.skip("needs Fashion-MNIST: install dataset-fashion-mnist or set FASHION_MNIST")

    def read(part: str, header_bytes: int, size: int) -> Any:
        with gzip.open(FASHION_MNIST / f"{part}-ubyte.gz") as file:
            return np.frombuffer(file.read(header_bytes + size), np.uint8, offset=header_bytes)

    arrays = []
    for part, count in (("train", n_train), ("t10k", n_test)):
        images = read(f"{part}-images-idx3", 16, count * 784).reshape(count, 784)
        arrays += [images.astype(dtype) / 255, read(f"{part}-labels-idx1", 8, count).astype(int)]
    return Split(*arrays)
