"""Pictures of models and their errors. Each function takes a Matplotlib `ax` and returns it."""

from nearplane._extras import require_extra
lazy from nearplane.plot._curves import complexity_curve, decomposition, training_curve
lazy from nearplane.plot._margins import margins
lazy from nearplane.plot._overview import overview
lazy from nearplane.plot._perceptron import perceptron_updates
lazy from nearplane.plot._regions import boundary, decision_regions, points
lazy from nearplane.plot._style import COLORS

require_extra("plot", "matplotlib")

__all__ = [
    "COLORS",
    "boundary",
    "complexity_curve",
    "decision_regions",
    "decomposition",
    "margins",
    "overview",
    "perceptron_updates",
    "points",
    "training_curve",
]
