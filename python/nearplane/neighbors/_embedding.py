"""Metrics that become a fast one after a change of coordinates."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from nearplane._state import Persistent
from nearplane._threads import single_threaded_blas
from nearplane._types import Doubles, Features
from nearplane.neighbors._index import Metric
from nearplane.neighbors._metrics import NAME_OF_POWER, SCAN_METRICS, EffectiveMetric
from nearplane.neighbors._sampling import spread_rows


@dataclass(frozen=True)
class Embedding(Persistent):
    """Maps rows to the space that is searched, and its distances back. This one is the identity.

    A row's image must not depend on the other rows, so that a copy is at distance zero.
    """

    @property
    def keeps_rows(self) -> bool:
        return type(self).rows is Embedding.rows

    def rows(self, X: Features) -> Features:
        return X

    def restore(self, distances: Doubles) -> None:
        """Turn distances between images into those between rows, in place."""

    def radii(self, radii: Doubles) -> Doubles:
        """Radii that are at least as wide between images as `radii` are between rows."""
        return radii


@dataclass(frozen=True)
class SquaredDistances(Embedding):
    def restore(self, distances: Doubles) -> None:
        with np.errstate(over="ignore"):
            squares = distances * distances
        # Of the squares that have this root, prefer a short one: sqrt(2) gives back exactly 2.
        short = ((squares.view(np.int64) + 4) & ~7).view(np.float64)
        distances[...] = np.where(np.sqrt(short) == distances, short, squares)

    def radii(self, radii: Doubles) -> Doubles:
        return np.sqrt(radii) * (1 + 1e-14)


@dataclass(frozen=True)
class SpherePoints(Embedding):
    """Latitude and longitude as points on the unit sphere, where a chord grows with its arc."""

    def rows(self, X: Features) -> Features:
        latitude, longitude = np.array(X.T, dtype=np.float64, order="C")
        ring = np.cos(latitude)
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)

    def restore(self, distances: Doubles) -> None:
        distances /= 2
        np.arcsin(np.minimum(distances, 1, out=distances), out=distances)
        distances *= 2

    def radii(self, radii: Doubles) -> Doubles:
        return 2 * np.sin(np.minimum(radii, np.pi) / 2) * (1 + 1e-14)


@dataclass(frozen=True)
class CentredRows(Embedding):
    """The correlation distance is the cosine distance between centred rows."""

    def rows(self, X: Features) -> Features:
        # Shifting first leaves a constant row at exactly zero.
        shifted = np.subtract(X, X[:, :1], dtype=np.float64)
        return shifted - shifted.mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class LinearMap(Embedding):
    """Multiplies by one factor for each column, or by a matrix."""

    # Subtracted first, so that data far from the origin keeps its digits.
    centre: Doubles
    factors: Doubles

    def rows(self, X: Features) -> Features:
        with np.errstate(over="raise"):
            try:
                return self._multiply(X - self.centre)
            except FloatingPointError:
                raise ValueError("X overflows float64 when scaled by metric_params.") from None

    def _multiply(self, X: Doubles) -> Doubles:
        if self.factors.ndim == 1:
            return X * self.factors
        # BLAS would round a row differently according to its place in the block.
        images = np.zeros_like(X)
        step = max(2**15 // X.shape[1], 1)
        for begin in range(0, len(X), step):
            for column, factors in zip(X[begin : begin + step].T, self.factors, strict=True):
                images[begin : begin + step] += column[:, None] * factors
        return images


def embed(metric: EffectiveMetric, X: Features) -> tuple[Embedding, Metric | None]:
    """Return an embedding of `X`, and the fast metric to search it with if there is one."""
    name, params = metric.name, metric.params
    if name == "minkowski" and set(params) == {"p", "w"}:
        p = float(params["p"])
        fast = Metric(NAME_OF_POWER[p]) if p in NAME_OF_POWER else Metric(name, p)
        if params["w"] is None:
            return Embedding(), fast
        weights = _per_column(params["w"], "w", X)
        return _linear_map(X, np.sign(weights) if p == math.inf else weights ** (1 / p)), fast
    if name == "seuclidean" and set(params) <= {"V"}:
        variances = _per_column(_required(params, "V", name), "V", X)
        if variances.min() == 0:
            raise ValueError("metric_params['V'] must be positive: it holds the variances.")
        return _linear_map(X, variances**-0.5), Metric("euclidean")
    if name == "mahalanobis" and set(params) <= {"V", "VI"}:
        return _linear_map(X, _whitening_matrix(params, X.shape[1])), Metric("euclidean")
    if name == "haversine":
        if X.shape[1] != 2 or params:
            raise ValueError(
                "Haversine distance only valid in 2 dimensions, latitude and longitude in "
                f"radians, and with no metric_params. X has {X.shape[1]} columns."
            )
        return SpherePoints(), Metric("euclidean")
    if params:
        return Embedding(), None
    if name == "sqeuclidean":
        return SquaredDistances(), Metric("euclidean")
    if name == "correlation":
        return CentredRows(), Metric("cosine")
    return Embedding(), Metric(name) if name in SCAN_METRICS else None


def _linear_map(X: Features, factors: Doubles) -> LinearMap:
    sample = np.sort(X[spread_rows(len(X), 128)], axis=0)
    return LinearMap(sample[len(sample) // 2].astype(np.float64), factors)


def _required(params: dict[str, Any], key: str, name: str) -> Any:
    if params.get(key) is None:
        raise ValueError(f"metric={name!r} needs metric_params={{{key!r}: ...}}.")
    return params[key]


def _per_column(values: Any, key: str, X: Features) -> Doubles:
    array = np.asarray(values, dtype=np.float64)
    if array.shape != X.shape[1:] or not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(
            f"metric_params[{key!r}] must hold a finite, non-negative number for each of the "
            f"{X.shape[1]} columns of X; got {values!r}."
        )
    return array


def _whitening_matrix(params: dict[str, Any], n_features: int) -> Doubles:
    """Return W with W @ W.T equal to the inverse covariance, given as VI or as its inverse V."""
    key = "V" if params.get("VI") is None and "V" in params else "VI"
    matrix = np.asarray(_required(params, key, "mahalanobis"), dtype=np.float64)
    if matrix.shape != (n_features, n_features) or not np.isfinite(matrix).all():
        raise ValueError(
            f"metric_params[{key!r}] must be a finite matrix of shape {(n_features, n_features)}; "
            f"got shape {matrix.shape}."
        )
    # With a unit diagonal, columns in very different units keep their small eigenvalues.
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    with single_threaded_blas():
        values, vectors = linalg.eigh((matrix + matrix.T) / 2 / np.outer(scales, scales))
    noise = 4 * n_features * np.finfo(np.float64).eps * values[-1]
    if values[0] < -noise or (key == "V" and values[0] <= noise):
        raise ValueError(f"metric_params[{key!r}] is not positive definite, so gives no distance.")
    if key == "V":
        return vectors / np.sqrt(values) / scales[:, None]
    return vectors * np.sqrt(np.maximum(values, 0)) * scales[:, None]
