"""Labelled points, and where a classifier's prediction changes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from nearplane._types import Array, DataLike, Doubles
from nearplane._validation import encode_labels
from nearplane.plot._plane import Plane, classes_of, level_lines, positions_in
from nearplane.plot._style import INK, class_colors, show_legend

# Each halves the distance between a drawn boundary and the true one, from half a grid cell.
_BISECTIONS = 6
_REGION_OPACITY = 0.2


def points(X: DataLike, y: DataLike, *, ax: Axes | None = None, legend: bool = True) -> Axes:
    """Draw points, with a colour and a shape for each class.

    Parameters
    ----------
    X : array-like of shape (n_samples, 2)
    y : array-like of shape (n_samples,)
    ax : Axes, default=None
        Where to draw; None makes a new figure. Limits already set on it are kept.
    legend : bool, default=True
    """
    plane = Plane(X, ax)
    classes, codes = encode_labels(y, len(plane.rows))
    plane.scatter(codes, classes)
    if legend:
        show_legend(plane.ax)
    return plane.ax


def decision_regions(
    model: Any,
    X: DataLike,
    y: DataLike = None,
    *,
    ax: Axes | None = None,
    legend: bool = True,
    resolution: int = 300,
) -> Axes:
    """Colour the plane by the class that a classifier predicts, and draw the boundaries.

    Parameters
    ----------
    model : classifier
        Any fitted classifier or pipeline with two input columns.
    X : array-like of shape (n_samples, 2)
        The picture covers these points.
    y : array-like of shape (n_samples,), default=None
        If given, the points are drawn too.
    ax : Axes, default=None
        Where to draw; None makes a new figure. Limits already set on it are kept.
    legend : bool, default=True
    resolution : int, default=300
        The number of predictions along each side.
    """
    classes = classes_of(model)
    plane = Plane(X, ax)
    codes = None if y is None else plane.codes(y, classes)
    regions = _predict_grid(model, plane, resolution, "decision_regions")
    (left, bottom), (right, top) = plane.from_grid(np.c_[[-0.5, resolution - 0.5]], resolution)
    plane.ax.imshow(
        to_rgba_array(class_colors(len(classes)), _REGION_OPACITY)[regions],
        extent=(left, right, bottom, top),
        origin="lower",
        aspect=plane.ax.get_aspect(),
        interpolation="nearest",
        gid="regions",
    )
    plane.draw(_boundaries(model, plane, regions), "boundary", color=INK, linewidth=1)
    if codes is not None:
        plane.scatter(codes, classes)
        if legend:
            show_legend(plane.ax)
    return plane.ax


def boundary(
    model: Any, X: DataLike, *, ax: Axes | None = None, resolution: int = 300, **style: Any
) -> Axes:
    """Draw only a classifier's boundaries, so that several models can share a picture.

    The parameters are those of `decision_regions`. `style` takes Matplotlib's `color`,
    `linestyle`, `linewidth` and so on; a `label` goes into the legend.
    """
    classes_of(model)
    plane = Plane(X, ax)
    regions = _predict_grid(model, plane, resolution, "boundary")
    plane.draw(_boundaries(model, plane, regions), "boundary", **{"color": INK, **style})
    if "label" in style:
        show_legend(plane.ax)
    return plane.ax


def _predict(model: Any, plane: Plane, rows: Doubles) -> Array:
    return positions_in(classes_of(model), model.predict(plane.as_input(rows)))


def _predict_grid(model: Any, plane: Plane, resolution: int, owner: str) -> Array:
    return _predict(model, plane, plane.grid(resolution, owner)).reshape(resolution, resolution)


def _boundaries(model: Any, plane: Plane, regions: Array) -> list[Doubles]:
    """Smooth outlines of the regions, from `predict` alone.

    Each corner of an outline lies midway between two grid points whose classes differ, so
    bisection finds the true boundary between them.
    """
    # The other classes' outlines already include all of the first one's.
    lines = [line for code in np.unique(regions)[1:] for line in level_lines(regions == code, 0.5)]
    if not lines:
        return []
    # Rounding to halves keeps noise from moving a corner to the next grid line.
    corners = np.rint(2 * np.concatenate(lines)) / 2
    near, far = np.floor(corners), np.ceil(corners)
    near_class = regions[near[:, 1].astype(int), near[:, 0].astype(int)]
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        same = _predict(model, plane, plane.from_grid(middle, len(regions))) == near_class
        near[same], far[~same] = middle[same], middle[~same]
    refined = plane.from_grid((near + far) / 2, len(regions))
    return np.split(refined, np.cumsum([len(line) for line in lines[:-1]], dtype=int))
