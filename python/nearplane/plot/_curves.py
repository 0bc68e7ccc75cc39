"""The results of `nearplane.diagnostics`."""

from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from nearplane._types import Array, Doubles
from nearplane._validation.parameters import instance_of
from nearplane.diagnostics import BiasVariance, ComplexityCurve, TrainingCurve
from nearplane.plot._style import BLUE, GREY, INK, ORANGE, SKY, axes_or_new, label_axes, show_legend

_LOSS_NAMES = {"squared": "mean squared error", "zero_one": "error rate"}
_MAX_MARKED_POINTS = 30


def complexity_curve(curve: ComplexityCurve, *, ax: Axes | None = None) -> Axes:
    """Draw training and test error against a parameter, and mark its best value.

    Parameters
    ----------
    curve : ComplexityCurve
        The result of `nearplane.diagnostics.complexity_curve`.
    ax : Axes, default=None
        Where to draw; None makes a new figure.
    """
    instance_of(ComplexityCurve, "a ComplexityCurve").check(curve, "curve", "complexity_curve")
    ax = axes_or_new(ax)
    best = f"{curve.best_value:.3g}" if _are_numbers([curve.best_value]) else curve.best_value
    _draw_errors(ax, _lay_out(ax, curve.param_range), curve, curve.param_name, f"best: {best}")
    return ax


def training_curve(curve: TrainingCurve, *, ax: Axes | None = None) -> Axes:
    """Draw training and test error against the length of training, and mark where to stop.

    Parameters
    ----------
    curve : TrainingCurve
        The result of `nearplane.diagnostics.training_curve`.
    ax : Axes, default=None
        Where to draw; None makes a new figure.
    """
    instance_of(TrainingCurve, "a TrainingCurve").check(curve, "curve", "training_curve")
    ax = axes_or_new(ax)
    positions = _lay_out(ax, curve.steps.tolist())
    _draw_errors(ax, positions, curve, curve.unit, f"stop at {curve.best_step}")
    return ax


def decomposition(
    results: BiasVariance | ComplexityCurve | Mapping[Any, BiasVariance], *, ax: Axes | None = None
) -> Axes:
    """Stack the parts of the error: as areas against numbers, or as bars against names.

    Under the 0-1 loss, the variance that helps is a hatched part taken off the top.

    Parameters
    ----------
    results : BiasVariance, ComplexityCurve or dict
        One decomposition, those of a curve, or a dict from numbers or names to decompositions.
    ax : Axes, default=None
        Where to draw; None makes a new figure.
    """
    name, keys, terms = _unpack(results)
    ax = axes_or_new(ax)
    as_areas = len(keys) > 1 and _are_numbers(keys)
    positions = _lay_out(ax, keys if as_areas else [str(key) for key in keys])
    order = np.argsort(positions)
    positions = positions[order]

    def values(attribute: str) -> Doubles:
        return np.array([getattr(term, attribute) for term in terms])[order]

    def draw(base: Doubles, height: Doubles, **style: Any) -> None:
        if as_areas:
            ax.fill_between(positions, base, base + height, linewidth=0, **style)
        else:
            ax.bar(positions, height, 0.6, base, linewidth=0, **style)

    top = np.zeros(len(terms))
    for attribute, label, color in _parts(terms):
        draw(top, values(attribute), facecolor=color, label=label, gid=attribute)
        top = top + values(attribute)
    if terms[0].loss == "zero_one":
        hatched = {"facecolor": (1, 1, 1, 0.6), "edgecolor": GREY, "hatch": "////"}
        label, gid = "variance that helps (taken off)", "variance_biased"
        draw(values("error"), values(gid), label=label, gid=gid, **hatched)
    ax.plot(positions, values("error"), "-" if as_areas else "D", c=INK, label="error", gid="error")
    if as_areas:
        ax.set_xlim(positions[0], positions[-1])
    else:
        ax.set_xlim(-0.75, len(keys) - 0.25)
    # The room above the stack is for the legend.
    ax.set_ylim(0, 1.4 * top.max() or None)
    label_axes(ax, name, _LOSS_NAMES[terms[0].loss])
    show_legend(ax)
    return ax


def _unpack(results: Any) -> tuple[str, list[Any], list[BiasVariance]]:
    if isinstance(results, ComplexityCurve):
        if not results.decompositions:
            raise ValueError("This curve has no decompositions, because n_rounds was 0.")
        return results.param_name, results.param_range, results.decompositions
    named = results if isinstance(results, Mapping) else {"": results}
    if not named or not all(isinstance(term, BiasVariance) for term in named.values()):
        raise ValueError("results must be a BiasVariance, a dict of them or a ComplexityCurve.")
    if len({term.loss for term in named.values()}) > 1:
        raise ValueError("results mixes the squared and the 0-1 loss, which cannot share an axis.")
    return "", list(named), list(named.values())


def _parts(terms: list[BiasVariance]) -> list[tuple[str, str, str]]:
    """The attribute, label and colour of each part, from the bottom."""
    if terms[0].loss == "zero_one":
        return [
            ("bias2_plus_noise", "bias + noise", SKY),
            ("variance_unbiased", "variance that harms", ORANGE),
        ]
    variance = ("variance", "variance", ORANGE)
    if any(term.noise is None for term in terms):
        return [("bias2_plus_noise", "bias² + noise", SKY), variance]
    return [("noise", "noise", "#CCCCCC"), ("bias2", "bias²", SKY), variance]


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(v, Real) and not isinstance(v, bool) and isfinite(v) for v in values)


def _lay_out(ax: Axes, values: Sequence[Any]) -> Array:
    """Set up the horizontal axis for these values, and return their positions on it."""
    if not _are_numbers(values):
        positions = np.arange(len(values))
        ax.set_xticks(positions, [str(value) for value in values], parse_math=False)
        return positions
    positions = np.array(values)
    # Values that crowd the low end of their range were chosen on a logarithmic scale.
    low, high = positions.min(), positions.max()
    if low > 0 and high >= 20 * low and np.median(positions) < low + (high - low) / 3:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        if high < 300 * low:
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif positions.dtype.kind == "i":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return positions


def _draw_errors(
    ax: Axes, positions: Array, curve: ComplexityCurve | TrainingCurve, name: str, best: str
) -> None:
    order = np.argsort(positions)
    size = 4 if len(positions) <= _MAX_MARKED_POINTS else 0
    for errors, style, color, label in (
        (curve.train_error, "o--", BLUE, "training"),
        (curve.test_error, "^-", ORANGE, "test"),
    ):
        ax.plot(positions[order], errors[order], style, c=color, ms=size, label=label, gid=label)
    ax.axvline(positions[curve.test_error.argmin()], c=INK, ls=":", lw=1, label=best, gid="best")
    label_axes(ax, name, _LOSS_NAMES[curve.loss])
    show_legend(ax)
