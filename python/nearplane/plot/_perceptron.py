"""The perceptron's updates."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from sklearn.base import clone

from nearplane._types import Array, DataLike, Doubles
from nearplane._validation import encode_labels
from nearplane._validation.parameters import integer
from nearplane.plot._plane import Plane
from nearplane.plot._style import GREEN, GREY, INK, VERMILION, show_legend

# More old boundaries than this would hide the points.
_TRAIL = 6
# The limits of the longest arrow, as shares of the shorter side of the view.
_ARROW_SHARES = np.array([0.15, 0.45])


class _Update(NamedTuple):
    # The mistaken row, or None for a random start.
    row: int | None
    coef: Doubles
    intercept: float


def perceptron_updates(
    model: Any,
    X: DataLike,
    y: DataLike,
    n_updates: int = 100,
    *,
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """Draw a perceptron after some updates, with the last update as a sum of vectors.

    A new copy of `model` visits the rows in their order, again and again. The picture has the
    boundary and its normal vector w, the last few boundaries before it, and the mistaken point
    that moved it. Call this with `n_updates` of 1, 2, 3 and so on to follow each step.

    Parameters
    ----------
    model : Perceptron
        Ours or scikit-learn's, fitted or not. Only its parameters are used.
    X : array-like of shape (n_samples, 2)
    y : array-like of shape (n_samples,)
        Two classes.
    n_updates : int, default=100
        Stop after this many updates, or once no row is mistaken.
    ax, legend
        As in `decision_regions`.
    """
    integer(1).check(n_updates, "n_updates", "perceptron_updates")
    if not hasattr(model, "partial_fit") or not hasattr(model, "decision_function"):
        raise ValueError(f"perceptron_updates needs a Perceptron, not {type(model).__name__}.")
    plane = Plane(X, ax)
    classes, codes = encode_labels(y, len(plane.rows))
    if len(classes) != 2:
        raise ValueError(f"perceptron_updates needs two classes, but y has {len(classes)}.")
    run = _updates(model, plane.rows, classes, codes)
    first = next(run)
    updates = [first, *islice(run, n_updates - (first.row is not None))]

    plane.scatter(codes, classes)
    *earlier, last = updates[-_TRAIL:]
    if older := [line for update in earlier[:-1] for line in _line(plane, update)]:
        plane.draw(older, "earlier", color=GREY, linewidth=0.6, alpha=0.6, label="earlier")
    if earlier:
        plane.draw(_line(plane, earlier[-1]), "before", color=GREY, ls="--", label="before")
    plane.draw(_line(plane, last), "boundary", color=INK, linewidth=1.5, label="after")
    if last.row is not None:
        style: dict[str, Any] = {"facecolors": "none", "edgecolors": VERMILION, "linewidths": 1.5}
        across, up = plane.rows[last.row]
        plane.ax.scatter(across, up, s=150, label="mistake", gid="mistake", **style)
    _draw_vectors(plane, earlier[-1] if earlier else None, last)
    plane.ax.set_title(f"Update {len(updates) - (first.row is None)}")
    if legend:
        show_legend(plane.ax)
    return plane.ax


def _updates(model: Any, rows: Doubles, classes: Array, codes: Array) -> Iterator[_Update]:
    model = clone(model)
    if hasattr(model, "variant"):  # The other variants hide the weights that are updated.
        model.set_params(variant="standard")
    row = 0
    while True:
        model.partial_fit(rows[[row]], classes[codes[[row]]], classes=classes)
        mistaken = row if getattr(model, "n_updates_", 1) else None
        yield _Update(mistaken, model.coef_[0].astype(np.float64), float(model.intercept_[0]))
        wrong = np.flatnonzero((2 * codes - 1) * model.decision_function(rows) <= 0)
        if not len(wrong):
            return
        row = int(wrong[np.searchsorted(wrong, row, side="right") % len(wrong)])


def _nearest_on_boundary(update: _Update, point: Doubles) -> Doubles:
    w = update.coef
    return point - w * (w @ point + update.intercept) / (w @ w)


def _line(plane: Plane, update: _Update) -> list[Doubles]:
    """A piece of the boundary that spans the view; none while w is zero."""
    if not update.coef.any():
        return []
    along = np.array([-update.coef[1], update.coef[0]]) / np.hypot(*update.coef)
    middle = _nearest_on_boundary(update, (plane.low + plane.high) / 2)
    return [middle + np.outer([-1, 1], along) * np.hypot(*(plane.high - plane.low))]


def _draw_vectors(plane: Plane, before: _Update | None, after: _Update) -> None:
    """Draw old w + step = new w from a point of the boundary, to scale if that suits the view."""
    if not after.coef.any():
        return
    through_origin = after.intercept == 0 and (plane.low < 0).all() and (plane.high > 0).all()
    tail = _nearest_on_boundary(after, (plane.low + plane.high) / 2 * (not through_origin))
    longest = max(np.hypot(*update.coef) for update in (before, after) if update)
    scale = np.clip(longest, *_ARROW_SHARES * (plane.high - plane.low).min()) / longest
    tip = tail + scale * after.coef
    if before:
        _arrow(plane.ax, tail, tail + scale * before.coef, GREY, "old w")
        _arrow(plane.ax, tail + scale * before.coef, tip, VERMILION, "step")
    _arrow(plane.ax, tail, tip, GREEN, "normal w")


def _arrow(ax: Axes, tail: Doubles, tip: Doubles, color: str, name: str) -> None:
    style: dict[str, Any] = {"color": color, "linewidth": 1.8, "zorder": 5}
    head: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 12, "shrinkA": 0, "shrinkB": 0}
    ax.add_artist(FancyArrowPatch(tuple(tail), tuple(tip), **head, **style))
    # An arrow has no fitting legend entry, so a line under it stands in.
    ax.plot(*np.transpose([tail, tip]), **{**style, "linewidth": 1}, label=name, gid=name)
