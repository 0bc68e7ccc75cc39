"""The geometry of a support vector machine."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import KDTree

from nearplane._types import Array, DataLike, Doubles
from nearplane._validation import as_dense
from nearplane.plot._plane import Plane, classes_of, level_lines
from nearplane.plot._style import INK, VERMILION, show_legend

# Solvers put a point on the margin to within their default `tol`; that is no slack.
_TOLERANCE = 1e-3
# A decision function this close to a plane, relative to its size, is linear but for rounding.
_FLATNESS = 1e-5


def margins(
    model: Any,
    X: DataLike,
    y: DataLike,
    *,
    ax: Axes | None = None,
    legend: bool = True,
    resolution: int = 300,
) -> Axes:
    """Draw a two-class SVM's boundary f = 0, margins f = +1 and -1, support vectors and slacks.

    A slack runs from a point to the nearest place on its own class's margin. For a linear model
    its length is `max(0, 1 - y f) / |w|`.

    Parameters
    ----------
    model : classifier
        Fitted, with a `decision_function` f. If it has no `support_vectors_`, as `LinearSVC`
        and pipelines have not, the points with `y f <= 1` are circled.
    X : array-like of shape (n_samples, 2)
    y : array-like of shape (n_samples,)
    ax, legend, resolution
        As in `decision_regions`.
    """
    classes = classes_of(model)
    if len(classes) != 2 or not hasattr(model, "decision_function"):
        raise ValueError(
            "margins needs a model of two classes with a decision_function. decision_regions "
            "draws any classifier."
        )
    plane = Plane(X, ax)
    codes = plane.codes(y, classes)
    grid = plane.grid(resolution, "margins")
    values = np.asarray(model.decision_function(plane.as_input(grid)), np.float64)
    table = values.reshape(resolution, resolution)
    lines = {
        level: [plane.from_grid(line, resolution) for line in level_lines(table, level)]
        for level in (-1, 0, 1)
    }
    signs = 2 * codes - 1
    slacks = 1 - signs * model.decision_function(plane.as_input(plane.rows))

    plane.scatter(codes, classes)
    plane.draw(lines[0], "boundary", color=INK, linewidth=1.5, label="f = 0")
    plane.draw(lines[-1] + lines[1], "margins", color=INK, linewidth=1, ls="--", label="f = ±1")
    normal = _normal_if_linear(grid, values)
    if len(segments := _slack_segments(plane.rows, signs, slacks, lines, normal)):
        plane.draw(segments, "slacks", color=VERMILION, linewidth=1.2, label="slack")
    vectors: Any = getattr(model, "support_vectors_", plane.rows[slacks > -_TOLERANCE])
    across, up = as_dense(vectors, "support_vectors_").T
    plane.ax.scatter(
        across,
        up,
        s=90,
        facecolors="none",
        edgecolors=INK,
        linewidths=0.8,
        label="support vector",
        gid="support vectors",
        zorder=4,
    )
    if legend:
        show_legend(plane.ax)
    return plane.ax


def _normal_if_linear(grid: Doubles, values: Doubles) -> Doubles | None:
    # A grid's two centred columns are orthogonal, so each slope is found on its own.
    offsets, rises = grid - grid.mean(axis=0), values - values.mean()
    normal = rises @ offsets / (offsets**2).sum(axis=0)
    return normal if np.abs(offsets @ normal - rises).max() < _FLATNESS * np.ptp(values) else None


def _slack_segments(
    rows: Doubles,
    signs: Array,
    slacks: Doubles,
    lines: dict[int, list[Doubles]],
    normal: Doubles | None,
) -> list[Doubles]:
    segments: list[Doubles] = []
    for sign in (-1, 1):
        short = (signs == sign) & (slacks > _TOLERANCE)
        if normal is not None:
            ends = rows[short] + np.outer(sign * slacks[short], normal / (normal @ normal))
        elif lines[sign]:
            margin = np.concatenate(lines[sign])
            ends = margin[KDTree(margin).query(rows[short])[1]]
        else:  # This margin is nowhere in view.
            continue
        segments.extend(np.stack([rows[short], ends], axis=1))
    return segments
