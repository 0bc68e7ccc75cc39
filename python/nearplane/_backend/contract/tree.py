"""The k-d tree, and the votes of the neighbours that any search finds."""

from typing import NamedTuple, Protocol

from nearplane._types import Codes, Doubles, Floats, Indices

# These four are as in cpp/neighbors/kd_tree.hpp.
FANOUT = 8
COLUMN_PADDING = 64
INNER = -1
DAMAGED_TREE = "The arrays of this k-d tree are damaged."


class Tree(NamedTuple):
    """Three levels of binary splits make one node, which has up to FANOUT children."""

    # (features, points + COLUMN_PADDING or more): the points in tree order, then zeros.
    columns: Floats
    # The training row that each point came from.
    rows: Codes
    # (nodes, FANOUT * 2): pairs (node, INNER) and, for leaves, (first point, count). Node 0 is the
    # root. An unused child is an empty leaf, and its box runs from +inf to -inf.
    children: Codes
    # (nodes, features * 2 * FANOUT): for each feature, the children's lower sides, then upper.
    boxes: Doubles
    # A larger leaf holds copies of one point, in the order of their rows.
    leaf_size: int
    metric: str
    p: float
    # Empty unless the metric is cosine. Then it has each point's inverse norm, padded like a
    # column, and the boxes bound the points times these.
    scales: Doubles


class Ballots(NamedTuple):
    """The first `k` neighbours of each query vote, with the product of the weights given here."""

    indices: Indices
    k: int
    # Shaped like `indices`. A vote weighs the nearest voter's distance over its own, and 1 if the
    # two are equal. Rows whose `row_weights` are zero do not count as voters.
    distances: Doubles | None
    # Shaped like `indices`.
    strengths: Doubles | None
    # One for each training row.
    row_weights: Doubles | None


class TreeBackend(Protocol):
    def build(
        self, X: Floats, leaf_size: int, columns: Floats, rows: Codes, threads: int
    ) -> tuple[Codes, Doubles]:
        """Fill `columns` and `rows` of a tree over `X`, and return its `children` and `boxes`."""

    def nearest(
        self, tree: Tree, queries: Floats, distances: Doubles, indices: Indices, threads: int
    ) -> int:
        """Fill both arrays in (distance, index) order; return the points and boxes measured."""

    def count_within(self, tree: Tree, queries: Floats, radii: Doubles, threads: int) -> Indices:
        """How many rows are no further from each query than its radius."""

    def within(
        self, tree: Tree, queries: Floats, radii: Doubles, threads: int
    ) -> tuple[Indices, Indices, Doubles]:
        """Offsets, indices and distances of those rows, in the order of index."""

    def sort_by_distance(
        self, offsets: Indices, indices: Indices, distances: Doubles, threads: int
    ) -> None:
        """Put each query's neighbours in (distance, index) order, in place."""

    def winning_classes(
        self, ballots: Ballots, labels: Codes, n_classes: int, threads: int
    ) -> Indices:
        """The class with the most weight for each query; the lowest of those that tie."""

    def class_shares(
        self, ballots: Ballots, labels: Codes, n_classes: int, threads: int
    ) -> Doubles:
        """Each class's share of each query's weight."""

    def mean_targets(self, ballots: Ballots, targets: Doubles, threads: int) -> Doubles:
        """The weighted mean of the neighbours' rows of `targets`."""
