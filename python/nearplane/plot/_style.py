"""Colours, labels and legends."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
lazy from matplotlib import pyplot

# Okabe and Ito's palette, whose colours stay distinct under the common colour blindnesses.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
BLUE, ORANGE, GREEN, _, SKY, VERMILION, _ = COLORS
INK = "#222222"
GREY = "#999999"
# Classes differ in shape as well as in colour.
MARKERS = "o^sDvPX<>p*"


def class_colors(count: int) -> list[Any]:
    if count <= len(COLORS):
        return list(COLORS[:count])
    return list(matplotlib.colormaps["viridis"](np.linspace(0, 1, count)))


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    return pyplot.subplots(layout="constrained")[1]


def label_axes(ax: Axes, x: object, y: object) -> None:
    """Names come from users, so a dollar sign in one does not start a formula."""
    ax.set_xlabel(str(x), parse_math=False)
    ax.set_ylabel(str(y), parse_math=False)


def show_legend(ax: Axes) -> None:
    """List the labelled artists, with their labels as plain text."""
    # Matplotlib hides a label that starts with an underscore, as the name of a class may.
    points = [artist for artist in ax.collections if artist.get_gid() == "points"]
    entries = {str(artist.get_label()): artist for artist in points}
    handles, labels = ax.get_legend_handles_labels()
    named = {**entries, **dict(zip(labels, handles, strict=True))}
    legend = ax.legend(named.values(), ["-"] * len(named), fontsize="small", framealpha=0.9)
    for text, label in zip(legend.get_texts(), named, strict=True):
        text.set(text=label, parse_math=False)
