"""Searches for any number of queries, in blocks of bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, issparse

from nearplane._state import Persistent
from nearplane._types import Array, DataLike, Doubles, Features, Indices
from nearplane._validation.features import as_floats, require_finite, rows_per_block
from nearplane._validation.sparse import canonical_csr
from nearplane.neighbors._embedding import Embedding
from nearplane.neighbors._index import Index, Matches

# A distance and an index.
NEIGHBOR_BYTES = 16
# What an index needs for each query, to sort them for instance.
_QUERY_BYTES = 32


class Queries(NamedTuple):
    """A numeric matrix of the right width, whose values have not been checked yet."""

    X: Any
    # If so, they are as the index holds them, and none is its own neighbour.
    are_training_rows: bool = False

    @property
    def size(self) -> int:
        return self.X.shape[0]


class Block(NamedTuple):
    """Some of the queries, as the index takes them."""

    rows: slice
    X: Features
    # The training row that each query is, if it is one.
    own_rows: Indices | None

    def take(self, chosen: Indices) -> Block:
        own_rows = None if self.own_rows is None else self.own_rows[chosen]
        return Block(slice(0, len(chosen)), self.X[chosen], own_rows)


@dataclass(frozen=True)
class Searcher(Persistent):
    index: Index
    embedding: Embedding
    # What the index takes; queries are converted to that.
    layout: Literal["dense", "sparse", "any"]
    allows_nan: bool = False

    def training_queries(self) -> Queries:
        rows = self.index.training_rows()
        # SciPy trusts a matrix's indices, and these may have come from anywhere.
        return Queries(canonical_csr(rows) if issparse(rows) else rows, are_training_rows=True)

    def original_rows(self) -> Features:
        if not self.embedding.keeps_rows:
            raise ValueError(
                "This metric's index holds the training rows in other coordinates, so it cannot "
                "give them back. Pass the rows themselves."
            )
        return self.index.training_rows()

    def blocks(self, queries: Queries, row_bytes: int, threads: int) -> Iterator[Block]:
        """Validate the queries a block at a time, leaving `row_bytes` of scratch for each."""
        X, size = queries.X, queries.size
        is_dense = isinstance(X, np.ndarray) or not issparse(X)
        if self.layout != "any" and is_dense != (self.layout == "dense"):
            row_bytes += 16 * X.shape[1]
        step = rows_per_block(X, row_bytes + _QUERY_BYTES)
        for begin in range(0, size, step):
            rows = slice(begin, min(begin + step, size))
            block = as_floats(
                X if step >= size else X[rows], not self.allows_nan, None, False, threads
            )
            if self.layout == "dense" and not is_dense:
                block = block.toarray()
            elif self.layout == "sparse" and is_dense:
                block = csr_matrix(block)
            if self.allows_nan:
                refuse_infinity(block)
            if queries.are_training_rows:
                yield Block(rows, block, np.arange(rows.start, rows.stop))
            else:
                yield Block(rows, self.embedding.rows(block), None)

    def check_k(self, k: int, queries: Queries) -> None:
        if k > self.index.n_rows - queries.are_training_rows:
            relation = "<" if queries.are_training_rows else "<="
            raise ValueError(
                f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.index.n_rows}, n_samples = {queries.size}"
            )

    def nearest(
        self, queries: Queries, k: int, with_distances: bool, threads: int
    ) -> tuple[Doubles | None, Indices]:
        self.check_k(k, queries)
        indices = np.empty((queries.size, k), np.int64)
        distances = np.empty(indices.shape) if with_distances else None
        row_bytes = NEIGHBOR_BYTES * (k + 1) * queries.are_training_rows
        for block in self.blocks(queries, row_bytes + 8 * k * (not with_distances), threads):
            found = indices[block.rows]
            lengths = np.empty(found.shape) if distances is None else distances[block.rows]
            self._fill_nearest(block, lengths, found, threads)
        return distances, indices

    def nearest_to_block(self, block: Block, k: int, threads: int) -> tuple[Doubles, Indices]:
        shape = (block.X.shape[0], k)
        distances, indices = np.empty(shape), np.empty(shape, np.int64)
        self._fill_nearest(block, distances, indices, threads)
        return distances, indices

    def within(self, queries: Queries, radii: Doubles, by_distance: bool, threads: int) -> Matches:
        parts = []
        for block in self.blocks(queries, 0, threads):
            limits = radii[block.rows]
            widened = self.embedding.radii(limits)
            matches = self.index.within(block.X, widened, threads)
            self.embedding.restore(matches.distances)
            if widened is not limits:
                matches = matches.where(matches.distances <= limits[matches.queries()])
            if block.own_rows is not None:
                matches = matches.where(matches.indices != block.own_rows[matches.queries()])
            if by_distance:
                matches.sort_by_distance(threads)
            parts.append(matches)
        return Matches.concatenate(parts)

    def _fill_nearest(
        self, block: Block, distances: Doubles, indices: Indices, threads: int
    ) -> None:
        if block.own_rows is None:
            self.index.nearest(block.X, distances, indices, threads)
        else:
            shape = (len(indices), indices.shape[1] + 1)
            wider = np.empty(shape), np.empty(shape, np.int64)
            self.index.nearest(block.X, *wider, threads)
            _drop_own_rows(block.own_rows, wider, (distances, indices))
        self.embedding.restore(distances)


def _drop_own_rows(
    own_rows: Indices, wider: tuple[Doubles, Indices], results: tuple[Doubles, Indices]
) -> None:
    # A row usually comes first among its neighbours. Its copies can push it back, or out.
    displaced = np.flatnonzero(wider[1][:, 0] != own_rows)
    is_past = np.logical_or.accumulate(wider[1][displaced, :-1] == own_rows[displaced, None], 1)
    for source, result in zip(wider, results, strict=True):
        result[:] = source[:, 1:]
        result[displaced] = np.where(is_past, source[displaced, 1:], source[displaced, :-1])


def refuse_infinity(X: Array) -> None:
    if np.isinf(X).any():
        require_finite(np.where(np.isnan(X), 0, X))


def check_radii(radius: DataLike, name: str, n_queries: int) -> Doubles:
    """Return a radius for each query, from one number or as many as there are queries."""
    radii = np.asarray(radius, dtype=np.float64)
    if radii.shape not in ((), (1,), (n_queries,)):
        raise ValueError(
            f"{name} must be broadcastable to the {n_queries} queries; its shape is {radii.shape}."
        )
    if not (radii >= 0).all():
        raise ValueError(f"{name} must be zero or more; got {radius!r}.")
    return np.broadcast_to(radii, n_queries).copy()


def split_by_query(values: Array, offsets: Indices) -> Array:
    """An array of arrays, even if they all have one length."""
    edges = offsets.tolist()
    return np.fromiter(
        map(values.__getitem__, map(slice, edges, edges[1:], strict=False)), object, len(edges) - 1
    )


def check_sort_results(sort_results: bool, return_distance: bool) -> None:
    if sort_results and not return_distance:
        raise ValueError("return_distance must be True if sort_results is True.")
