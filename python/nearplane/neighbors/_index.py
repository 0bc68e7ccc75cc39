"""What every way of searching offers to the estimators."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearplane._backend import get_backend
from nearplane._state import Persistent
from nearplane._types import Array, Doubles, Features, Indices


@dataclass(frozen=True)
class Metric(Persistent):
    """A distance that the back ends compute themselves.

    `name` is euclidean, manhattan, chebyshev, minkowski, cosine or hamming. Only minkowski reads
    `p`, which is then positive and none of 1, 2 and infinity.
    """

    name: str
    p: float = 2.0


class Matches(NamedTuple):
    """Query i has the neighbours `indices[offsets[i]:offsets[i + 1]]`."""

    offsets: Indices
    indices: Indices
    distances: Doubles

    @classmethod
    def concatenate(cls, parts: list[Matches]) -> Matches:
        if len(parts) == 1:
            return parts[0]
        counts = [np.zeros(1, np.int64), *(np.diff(part.offsets) for part in parts)]
        return cls(
            np.cumsum(np.concatenate(counts)),
            np.concatenate([part.indices for part in parts]),
            np.concatenate([part.distances for part in parts]),
        )

    def queries(self) -> Indices:
        """The query that each match belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def where(self, keep: Array) -> Matches:
        kept = np.flatnonzero(keep)
        return Matches(kept.searchsorted(self.offsets), self.indices[kept], self.distances[kept])

    def sort_by_distance(self, threads: int) -> None:
        """Put each query's matches in (distance, index) order."""
        get_backend().tree.sort_by_distance(*self, threads)


class Index(Persistent, ABC):
    """A dataclass of plain arrays that owns the training rows and searches them.

    Queries come in blocks of bounded size. They are finite float32 or float64, whichever the
    training rows are: canonical CSR if those are sparse, otherwise C-contiguous.
    """

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @abstractmethod
    def training_rows(self) -> Features:
        """All training rows, in their first order and as numbers of any type. Not to be changed."""

    @abstractmethod
    def nearest(
        self, queries: Features, distances: Doubles, indices: Indices, threads: int
    ) -> None:
        """Fill two C-contiguous arrays, of `n_rows` columns at most, in (distance, index) order."""

    @abstractmethod
    def within(self, queries: Features, radii: Doubles, threads: int) -> Matches:
        """Return the rows no further from each query than its radius, in the order of index."""
