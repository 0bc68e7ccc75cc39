"""Pictures of models and their errors. Each function takes a Matplotlib `ax` and returns it."""

from nearplane._extras import require_extra

require_extra("plot", "matplotlib")

from nearplane.plot._curves import complexity_curve, decomposition, training_curve  # noqa: E402
from nearplane.plot._margins import margins  # noqa: E402
from nearplane.plot._overview import overview  # noqa: E402
from nearplane.plot._perceptron import perceptron_updates  # noqa: E402
from nearplane.plot._regions import boundary, decision_regions, points  # noqa: E402
from nearplane.plot._style import COLORS  # noqa: E402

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
