"""What the classifier and the regressor share: from queries to their neighbours' ballots."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nearplane._backend.contract.tree import Ballots
from nearplane._threads import thread_count
from nearplane._types import Array, DataLike, Doubles, Indices
from nearplane._validation.features import BLOCK_BYTES
from nearplane._validation.parameters import CALLABLE, NONE, Rule, one_of
from nearplane.neighbors._base import NeighborsBase
from nearplane.neighbors._searcher import NEIGHBOR_BYTES, Block, Queries, Searcher


class Neighborhood(NamedTuple):
    """A block of queries and their neighbours, of which the first `k` vote."""

    block: Block
    distances: Doubles
    indices: Indices
    k: int
    threads: int


# Gives some arrays with one row for each query.
Tally = Callable[[Neighborhood], list[Array]]


class VotingNeighbors(NeighborsBase):
    _rules: ClassVar[Mapping[str, Rule]] = {
        **NeighborsBase._rules,
        "weights": one_of("uniform", "distance") | CALLABLE | NONE,
    }

    weights: Any

    def _tally(self, X: DataLike, tally: Tally, row_bytes: int) -> list[Array]:
        """Apply `tally`, which uses about `row_bytes` for each query, to all of `X`."""
        queries = self._check_queries(X)
        results: list[Array] = []
        for near in self._neighborhoods(queries, row_bytes):
            parts = tally(near)
            if len(near.indices) == queries.size:
                return parts
            results = results or [np.empty((queries.size, *p.shape[1:]), p.dtype) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[near.block.rows] = part
            del near  # Before the next block is allocated.
        return results

    def _neighborhoods(self, queries: Queries, row_bytes: int) -> Iterator[Neighborhood]:
        searcher, k, threads = self._searcher, self._check_k(), thread_count(self.n_jobs)
        searcher.check_k(k, queries)
        row_bytes += NEIGHBOR_BYTES * k * (1 + queries.are_training_rows)
        for block in searcher.blocks(queries, row_bytes, threads):
            yield Neighborhood(block, *searcher.nearest_to_block(block, k, threads), k, threads)

    def _ballots(self, near: Neighborhood, row_weights: Doubles | None) -> Ballots:
        distances, indices, k = near.distances, near.indices, near.k
        if row_weights is not None and not row_weights.all():
            distances, indices = _with_a_voter_each(self._searcher, near, row_weights)
        if not callable(self.weights):
            by_distance = self.weights == "distance"
            return Ballots(indices, k, distances if by_distance else None, None, row_weights)
        indices = np.ascontiguousarray(indices[:, :k])
        can_vote = True if row_weights is None else row_weights[indices] > 0
        strengths = _called_weights(self.weights, distances[:, :k].copy(), can_vote)
        return Ballots(indices, k, None, strengths, row_weights)


def own_weights(weights: Doubles | None) -> Doubles | None:
    """A copy, scaled exactly so that sums of weights cannot overflow."""
    if weights is None:
        return None
    if not weights.any():
        raise ValueError("sample_weight and class_weight together leave no row with any weight.")
    return np.ldexp(weights, 1 - np.frexp(weights.max())[1])


def _called_weights(function: Any, distances: Doubles, can_vote: Any) -> Doubles:
    weights = np.asarray(function(distances), dtype=np.float64)
    if weights.shape != distances.shape or np.isnan(weights).any():
        raise ValueError(
            f"The function given as `weights` must return an array of shape {distances.shape} "
            f"with no NaN; it returned one of shape {weights.shape}."
        )
    weights = np.where(can_vote, weights, 0)
    # Such as 1 / d**2 at zero: in the limit, only those neighbours count.
    is_infinite = weights == np.inf
    weights = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
    if not (weights.sum(axis=1) > 0).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    return np.ascontiguousarray(weights)


def _with_a_voter_each(
    searcher: Searcher, near: Neighborhood, row_weights: Doubles
) -> tuple[Doubles, Indices]:
    """Where all k neighbours weigh zero, put the nearest row that does not in the last place."""
    distances, indices = near.distances[:, : near.k].copy(), near.indices[:, : near.k].copy()
    silent = np.flatnonzero(~row_weights[indices].any(axis=1))
    k, most = near.k, searcher.index.n_rows - (near.block.own_rows is not None)
    while len(silent):
        if k == most:
            raise ValueError("Only one training row has any weight, and it cannot vote for itself.")
        k = min(4 * k, most)
        for chosen in _chunks(silent, BLOCK_BYTES // (2 * NEIGHBOR_BYTES * k) + 1):
            lengths, found = searcher.nearest_to_block(near.block.take(chosen), k, near.threads)
            first = np.arange(len(chosen)), (row_weights[found] > 0).argmax(axis=1)
            distances[chosen, -1], indices[chosen, -1] = lengths[first], found[first]
        silent = silent[row_weights[indices[silent, -1]] == 0]
    return distances, indices


def _chunks(values: Indices, size: int) -> Iterator[Indices]:
    return (values[begin : begin + size] for begin in range(0, len(values), size))
