"""Predictions from the neighbours that a search found. NumPy has the loops."""

import numpy as np

from nearplane._backend.contract.tree import Ballots
from nearplane._types import Array, Codes, Doubles, Indices

_TOTALS_AT_ONCE = 1 << 20


def winning_classes(ballots: Ballots, labels: Codes, n_classes: int, threads: int) -> Indices:
    votes, weights = _votes(ballots, labels), _weights(ballots)
    step = _TOTALS_AT_ONCE // n_classes + 1
    blocks = (slice(begin, begin + step) for begin in range(0, len(votes), step))
    return np.concatenate([_totals(votes[b], weights[b], n_classes).argmax(axis=1) for b in blocks])


def class_shares(ballots: Ballots, labels: Codes, n_classes: int, threads: int) -> Doubles:
    weights = _weights(ballots)
    return _totals(_votes(ballots, labels), weights, n_classes) / _sums(weights)


def mean_targets(ballots: Ballots, targets: Doubles, threads: int) -> Doubles:
    weights = _weights(ballots)
    sums = [_sums(weights * _votes(ballots, column)) for column in targets.T]
    return np.hstack(sums) / _sums(weights)


def _votes(ballots: Ballots, by_row: Array) -> Array:
    indices = ballots.indices[:, : ballots.k]
    if indices.min() < 0 or indices.max() >= len(by_row):
        raise ValueError("A neighbour's index is out of range.")
    return by_row[indices]


def _weights(ballots: Ballots) -> Doubles:
    weights = np.ones((len(ballots.indices), ballots.k))
    if ballots.row_weights is not None:
        weights = _votes(ballots, ballots.row_weights)
    if ballots.strengths is not None:
        weights *= ballots.strengths[:, : ballots.k]
    if ballots.distances is not None:
        distances, is_voter = ballots.distances[:, : ballots.k], weights != 0
        nearest = np.take_along_axis(distances, is_voter.argmax(axis=1)[:, None], axis=1)
        is_further = is_voter & (distances != nearest)
        weights *= np.divide(nearest, distances, out=np.ones_like(weights), where=is_further)
    return weights


def _sums(values: Doubles) -> Doubles:
    # Unlike sum, cumsum adds in order, as the C++ back end does.
    return values.cumsum(axis=1)[:, -1:]


def _totals(votes: Array, weights: Doubles, n_classes: int) -> Doubles:
    if votes.min() < 0 or votes.max() >= n_classes:
        raise ValueError("A training label is out of range.")
    cells = votes + np.arange(len(votes))[:, None] * n_classes
    totals = np.bincount(cells.ravel(), weights.ravel(), len(votes) * n_classes)
    return totals.reshape(-1, n_classes).astype(np.float64, copy=False)
