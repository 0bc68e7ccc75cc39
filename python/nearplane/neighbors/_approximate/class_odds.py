"""Class probabilities from the distance to each class's nearest prototype.

They fall as a power of that distance, so they do not depend on the unit of length, they favour the
class that is predicted, and they even out far from all the data.
"""

import numpy as np

from nearplane._types import Array, Doubles

# A class with no prototype among this many nearest has probability zero.
NEAR_PROTOTYPES = 16
SHARPNESS_RANGE = (0.01, 1000.0)
# What an absent class and an exact match stand at, in logarithms of a distance.
_ABSENT, _MATCH = 1e6, -1e3


def class_distances(distances: Doubles, codes: Array, n_classes: int) -> Doubles:
    """Each class's least distance in a row of prototypes' distances and classes, or else NaN."""
    least = np.full((len(codes), n_classes), np.nan)
    rows = np.arange(len(codes))
    for distance, code in zip(distances.T, codes.T, strict=True):
        least[rows, code] = np.fmin(least[rows, code], distance)
    return least


@np.errstate(all="ignore")
def without_own_share(distances: Doubles, shares: Doubles, metric: str) -> Doubles:
    """The distances from rows to means, if each row had not had its share in the mean."""
    # The mean would move straight away from the row. Cosine distances grow as squares.
    shrinking = (1 - shares) ** (2 if metric == "cosine" else 1)
    return np.where(shrinking > 0, distances / shrinking, np.nan)


def probabilities(distances: Doubles, sharpness: float) -> Doubles:
    odds = np.exp(-sharpness * _excess(distances))
    return odds / odds.sum(axis=1, keepdims=True)


def fit_sharpness(distances: Doubles, codes: Array) -> float:
    """The power that best predicts the rows' classes, by the Brier score.

    Unlike the log loss, that is not ruled by a few mislabelled rows.
    """
    excess, rows = _excess(distances), np.arange(len(codes))

    def loss(sharpness: float) -> float:
        odds = np.exp(-sharpness * excess)
        totals = odds.sum(axis=1)
        scores = np.vecdot(odds, odds) / totals**2 - 2 * odds[rows, codes] / totals
        # Where the classes separate, this slight preference stops short of false certainty.
        return float(scores.sum() + 0.1 * np.log(sharpness) ** 2)

    best = min(np.geomspace(*SHARPNESS_RANGE, 12), key=loss)
    return float(min(best * np.geomspace(0.5, 2, 9), key=loss))


def _excess(distances: Doubles) -> Doubles:
    """The logarithm of each distance over the least of its row. NaN marks an absent class."""
    with np.errstate(divide="ignore"):
        logs = np.nan_to_num(np.log(distances), nan=_ABSENT, posinf=-_MATCH, neginf=_MATCH)
    return logs - logs.min(axis=1, keepdims=True)
