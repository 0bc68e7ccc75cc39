"""The visible part of the plane, and models evaluated over it."""

from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from nearplane._types import Array, DataLike, Doubles
from nearplane._validation import as_dense, check_matrix, encode_labels
from nearplane._validation.parameters import integer
from nearplane.plot._style import MARKERS, axes_or_new, class_colors, label_axes

_PADDING = 0.08
# Axes get one scale, so that right angles look right, unless that would leave only a sliver.
_MAX_EQUAL_SCALE_RATIO = 4


class Plane:
    """Points on an `ax`, whose limits are fitted to them unless they were set before."""

    def __init__(self, X: DataLike, ax: Axes | None) -> None:
        rows = check_matrix(X, dtype=np.float64)
        if rows.shape[1] != 2:
            raise ValueError(
                f"X has {rows.shape[1]} columns, but this picture needs 2. Choose two, or project "
                "with PCA, and fit the model to those."
            )
        self.rows: Doubles = as_dense(rows)
        self._X = X
        self.ax = axes_or_new(ax)
        self._fit_limits()
        self.low, self.high = np.sort([self.ax.get_xlim(), self.ax.get_ylim()]).T
        if hasattr(X, "columns"):
            label_axes(self.ax, *X.columns)

    def as_input(self, rows: Doubles) -> DataLike:
        """Give `rows` the form of X, for a model that was fitted to a data frame."""
        if hasattr(self._X, "columns"):
            return type(self._X)(dict(zip(self._X.columns, rows.T, strict=True)))
        return rows

    def grid(self, resolution: int, owner: str) -> Doubles:
        """Evenly spaced points that cover the view, row by row from the bottom."""
        integer(2, 4000).check(resolution, "resolution", owner)
        xs, ys = np.linspace(self.low, self.high, resolution).T
        return np.column_stack([np.tile(xs, resolution), np.repeat(ys, resolution)])

    def from_grid(self, positions: Doubles, resolution: int) -> Doubles:
        """The coordinates of (column, row) positions in the grid."""
        return self.low + positions * (self.high - self.low) / (resolution - 1)

    def codes(self, y: DataLike, classes: Array) -> Array:
        labels, codes = encode_labels(y, len(self.rows))
        return positions_in(classes, labels)[codes]

    def scatter(self, codes: Array, classes: Array) -> None:
        size = float(np.clip(6000 / len(codes), 3, 28))
        for code, color in enumerate(class_colors(len(classes))):
            self.ax.scatter(
                self.rows[codes == code, 0],
                self.rows[codes == code, 1],
                s=size,
                color=color,
                marker=MARKERS[code % len(MARKERS)],
                edgecolors="white",
                linewidths=size / 70,
                label=str(classes[code]),
                gid="points",
                zorder=3,
            )

    def draw(self, lines: Any, gid: str, **style: Any) -> None:
        self.ax.add_collection(LineCollection(lines, gid=gid, **style), autolim=False)

    def _fit_limits(self) -> None:
        low, high = self.rows.min(axis=0), self.rows.max(axis=0)
        span = high - low
        padding = np.where(span > 0, _PADDING * span, np.maximum(np.abs(low) * 1e-6, 1))
        low, high = low - padding, high + padding
        if self.ax.get_autoscalex_on():
            self.ax.set_xlim(low[0], high[0])
        if self.ax.get_autoscaley_on():
            self.ax.set_ylim(low[1], high[1])
        spans = np.ptp([self.ax.get_xlim(), self.ax.get_ylim()], axis=1)
        if spans.max() <= _MAX_EQUAL_SCALE_RATIO * spans.min():
            self.ax.set_aspect("equal")


def level_lines(values: Array, level: float) -> list[Doubles]:
    """Where a square table of values crosses `level`, as (column, row) positions."""
    return [np.asarray(line) for line in contour_generator(z=values).lines(level)]


def classes_of(model: Any) -> Array:
    classes = getattr(model, "classes_", None)
    if classes is None or np.ndim(classes[0]) != 0:
        raise ValueError(
            f"This picture needs a fitted classifier with one output, not {type(model).__name__}"
            f"{' without classes_' if classes is None else ' with several'}."
        )
    return np.asarray(classes)


def positions_in(classes: Array, labels: Array) -> Array:
    """The position of each label in `classes`, which need not be sorted."""
    position_of = {label: position for position, label in enumerate(classes.tolist())}
    try:
        return np.array([position_of[label] for label in np.ravel(labels).tolist()])
    except KeyError as error:
        raise ValueError(
            f"The label {error} is not among the model's classes, {classes}."
        ) from None
