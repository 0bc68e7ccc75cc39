"""Each partitioner cuts points into about `n_cells` cells, and returns every point's label.

None of them depends on the origin or on the unit of length.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from nearplane._threads import single_threaded_blas
from nearplane._types import Array, Floats, Indices
from nearplane.neighbors._approximate.cells import Cells, Points

Partitioner = Callable[[Points, int, np.random.Generator], Indices]

# Longer training moves the recall of an index by less than its seed does.
TRAINING_ROWS_PER_CELL = 24
LLOYD_STEPS = 3
# Beyond this, k-means first cuts coarse cells, which keeps its time from growing as rows squared.
MOST_FLAT_CELLS = 4096
CELLS_PER_COARSE_CELL = 512

SAMPLE_ROWS = 1024
TREE_AXES = 16
MAX_HYPERPLANES = 64
PLANES_AT_ONCE = 32


def new_generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def k_means(
    points: Points, n_cells: int, rng: np.random.Generator, held_out: Indices | None = None
) -> Indices:
    """A few steps of Lloyd's algorithm from random rows, on a sample without `held_out`."""
    may_train = np.ones(len(points.rows), bool)
    if held_out is not None:
        may_train[held_out] = False
    if n_cells <= MOST_FLAT_CELLS:
        return _flat_k_means(points, n_cells, rng, may_train)
    coarse = Cells.from_labels(k_means(points, n_cells // CELLS_PER_COARSE_CELL, rng, held_out))
    labels, n_labels = np.empty_like(coarse.order), 0
    for begin, end in pairwise(coarse.offsets):
        members = coarse.order[begin:end]
        share = max(round(n_cells * len(members) / len(labels)), 1)
        fine = _flat_k_means(points.take(members), share, rng, may_train[members])
        labels[members] = n_labels + fine
        n_labels += share
    return labels


def truncated_tree(points: Points, n_cells: int, rng: np.random.Generator) -> Indices:
    """A k-d tree that stops at `n_cells` leaves of equal size.

    A path through it looks at few coordinates, so those are the principal ones.
    """
    frame = _Frame(points, rng)
    coordinates = frame.project(frame.principal_axes(rng))
    labels = np.empty(len(coordinates), np.int64)
    nodes = [(rng.permutation(len(labels)), 0, n_cells)]
    while nodes:
        members, first_label, n_leaves = nodes.pop()
        if n_leaves == 1:
            labels[members] = first_label
            continue
        axis = coordinates[members[:: len(members) // 128 + 1]].var(axis=0).argmax()
        n_left = n_leaves // 2
        cut = len(members) * n_left // n_leaves
        members = members[coordinates[members, axis].argpartition(cut)]
        nodes.append((members[:cut], first_label, n_left))
        nodes.append((members[cut:], first_label + n_left, n_leaves - n_left))
    return labels


def hash_buckets(
    points: Points, n_cells: int, rng: np.random.Generator, n_bits: int | None = None
) -> Indices:
    """The cells between `n_bits` random hyperplanes, or about `n_cells` cells of similar size.

    For those, a bucket takes a further bit only while it is crowded (Bawa, Condie and Ganesan's LSH
    forest, 2005). With equally long hashes a query reads about four times as many rows.
    """
    labels, sizes = np.zeros(len(points.rows), np.int64), np.array([len(points.rows)])
    sides = _sides_of_hyperplanes(_Frame(points, rng), rng)
    for _ in range(n_bits or MAX_HYPERPLANES):
        is_cut = np.ones(len(sizes), bool)
        if n_bits is None:
            is_cut = sizes * n_cells >= 2 * len(labels)
            is_cut[np.argsort(-sizes, kind="stable")[n_cells - len(sizes) :]] = False
            if not is_cut.any():
                break
        labels = 2 * labels + (next(sides) & is_cut[labels])
        sizes = np.bincount(labels)
        labels, sizes = (np.cumsum(sizes > 0) - 1)[labels], sizes[sizes > 0]
    return labels


PARTITIONERS: dict[str, Partitioner] = {
    "kmeans": k_means,
    "lsh": hash_buckets,
    "truncated_tree": truncated_tree,
}


def _flat_k_means(
    points: Points, n_cells: int, rng: np.random.Generator, may_train: Array
) -> Indices:
    size = min(TRAINING_ROWS_PER_CELL * n_cells, int(may_train.sum()))
    if min(n_cells, size) <= 1:
        return np.zeros(len(may_train), np.int64)
    sample = points.take(rng.choice(np.flatnonzero(may_train), size, replace=False))
    means = sample.rows[:n_cells]
    for _ in range(LLOYD_STEPS):
        means = sample.means(Cells.from_labels(sample.assign(means)))
    return points.assign(means)


class _Frame:
    """An origin and a unit of length, from a sample, in which products keep their digits."""

    @np.errstate(all="ignore")
    def __init__(self, points: Points, rng: np.random.Generator) -> None:
        self.points = points
        self.chosen = rng.choice(len(points.rows), min(SAMPLE_ROWS, len(points.rows)), False)
        sample = points.read(self.chosen)
        self.origin = np.sort(sample[:63], axis=0)[len(sample[:63]) // 2]
        strays = np.abs(sample - self.origin).max(axis=1)
        self.unit = np.sort(strays)[len(strays) * 9 // 10] or strays.max() or 1

    def random_normals(self, count: int, rng: np.random.Generator) -> Floats:
        """Gaussian, with the sample's covariance. Round ones would mostly cut along noise."""
        sample = self._centred_sample()
        with single_threaded_blas():
            return sample.T @ rng.standard_normal((len(sample), count))

    def principal_axes(self, rng: np.random.Generator) -> Floats:
        """By subspace iteration on the sample."""
        sample = self._centred_sample()
        axes = rng.standard_normal((sample.shape[1], min(TREE_AXES, sample.shape[1])))
        with single_threaded_blas():
            for _ in range(4):
                axes = np.linalg.qr(sample.T @ (sample @ axes)).Q
        return axes

    @np.errstate(all="ignore")
    def project(self, directions: Floats) -> Floats:
        n_rows, n_cols = self.points.rows.shape
        directions = directions.astype(self.origin.dtype)
        projections = np.empty((n_rows, directions.shape[1]), np.float32)
        step = 2**17 // n_cols + 1
        with single_threaded_blas():
            for begin in range(0, n_rows, step):
                block = slice(begin, begin + step)
                projections[block] = np.nan_to_num(self._read(block) @ directions).clip(-1e9, 1e9)
        return projections

    @np.errstate(all="ignore")
    def _centred_sample(self) -> Floats:
        """With its outliers pulled in."""
        sample = np.nan_to_num(self._read(self.chosen)).clip(-2, 2).astype(np.float64)
        return sample - sample.mean(axis=0)

    def _read(self, chosen: Indices | slice) -> Floats:
        return (self.points.read(chosen) - self.origin) / self.unit


def _sides_of_hyperplanes(frame: _Frame, rng: np.random.Generator) -> Iterator[Array]:
    """For one plane after another, whether each point lies above it."""
    spread = 0.1
    while True:
        for heights in frame.project(frame.random_normals(PLANES_AT_ONCE, rng)).T:
            # Planes through one point could only cut wedges. The first pass near the middle of the
            # data, and later ones also reach the buckets at its edges.
            yield heights > np.quantile(heights[frame.chosen], 0.5 + rng.uniform(-spread, spread))
            spread = min(spread + 0.025, 0.48)
