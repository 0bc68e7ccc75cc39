"""Exact search in a k-d tree."""

from dataclasses import dataclass

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.tree import COLUMN_PADDING, Tree
from nearplane._types import Codes, Doubles, Floats, Indices
from nearplane.neighbors._index import Index, Matches, Metric

MAX_TREE_ROWS = 2**31 - 2**7


@dataclass(frozen=True)
class TreeIndex(Index):
    """The fields are those of the back ends' `Tree`."""

    columns: Floats
    rows: Codes
    children: Codes
    boxes: Doubles
    leaf_size: int
    metric: Metric
    scales: Doubles

    @classmethod
    def build(cls, X: Floats, metric: Metric, leaf_size: int, threads: int) -> TreeIndex:
        """As in scikit-learn, a leaf holds up to about twice `leaf_size` points."""
        n_rows, n_features = X.shape
        if n_rows > MAX_TREE_ROWS:
            raise ValueError(
                f"A k-d tree holds at most {MAX_TREE_ROWS} rows, but X has {n_rows}. Use "
                "algorithm='brute'."
            )
        # Points are measured in groups, so leaves that fill their last group cost no more.
        leaf_size = min(2 * int(leaf_size), n_rows)
        leaf_size = leaf_size if leaf_size < 32 else 32 * round(leaf_size / 32)
        # An odd number of cache lines keeps the columns from competing for the same cache sets.
        width = -(-(n_rows + COLUMN_PADDING) // 32) * 32 + 64 // X.itemsize
        backend = get_backend()
        points, scales = X, np.empty(0)
        if metric.name == "cosine":
            scales = backend.scan.inverse_norms(X, threads)
            points = X * scales[:, None]
        columns, rows = np.empty((n_features, width), points.dtype), np.empty(n_rows, np.int32)
        children, boxes = backend.tree.build(points, leaf_size, columns, rows, threads)
        if metric.name == "cosine":
            # Rounded unit vectors could not give back the rows, nor stay in float32.
            columns = columns if X.dtype == columns.dtype else np.zeros(columns.shape, X.dtype)
            columns[:, :n_rows] = X.take(rows, axis=0).T
            scales = np.pad(scales.take(rows), (0, width - n_rows))
        return cls(columns, rows, children, boxes, leaf_size, metric, scales)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def training_rows(self) -> Floats:
        positions = np.zeros(self.n_rows, np.intp)
        positions[self.rows] = np.arange(self.n_rows)
        return np.stack([column.take(positions) for column in self.columns], axis=1)

    def nearest(self, queries: Floats, distances: Doubles, indices: Indices, threads: int) -> None:
        get_backend().tree.nearest(self._arrays(), queries, distances, indices, threads)

    def within(self, queries: Floats, radii: Doubles, threads: int) -> Matches:
        return Matches(*get_backend().tree.within(self._arrays(), queries, radii, threads))

    def count_within(self, queries: Floats, radii: Doubles, threads: int) -> Indices:
        return get_backend().tree.count_within(self._arrays(), queries, radii, threads)

    def cost(self, queries: Floats, k: int) -> float:
        """The mean number of points and boxes that a search for k neighbours measures."""
        results = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        # Queries share work in groups, which more threads would cut differently.
        return get_backend().tree.nearest(self._arrays(), queries, *results, 1) / len(queries)

    def _arrays(self) -> Tree:
        arrays = self.columns, self.rows, self.children, self.boxes
        return Tree(*arrays, self.leaf_size, self.metric.name, self.metric.p, self.scales)
