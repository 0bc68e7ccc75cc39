"""Class probabilities from the distance to each class's nearest prototype.

They fall as a power of that distance, so they do not depend on the unit of length, they favour the
class that is predicted, and they even out far from all the data. The functions take the distances
and the classes of a few prototypes for each query.
"""

import numpy as np

from nearplane._types import Array, Doubles

# A class with no prototype among this many nearest has probability zero.
NEAR_PROTOTYPES = 16
SHARPNESS_RANGE = (0.01, 1000.0)
# Enough that the odds of a further class stay below 1 at any sharpness, despite rounding.
LEAST_EXCESS = 1e-13


@np.errstate(all="ignore")
def without_own_share(distances: Doubles, shares: Doubles, metric: str) -> Doubles:
    """The distances from rows to means, if each row had not had its share in the mean."""
    # The mean would move straight away from the row. Cosine distances grow as squares.
    shrinking = (1 - shares) ** (2 if metric == "cosine" else 1)
    return np.where(shrinking > 0, distances / shrinking, np.inf)


def probabilities(distances: Doubles, codes: Array, n_classes: int, sharpness: float) -> Doubles:
    """Each row of `distances` is in increasing order."""
    rows, places, excess = _class_excess(distances, codes)
    odds = np.exp(-sharpness * excess)
    result = np.zeros((len(codes), n_classes))
    result[rows, codes[rows, places]] = odds / np.bincount(rows, odds)[rows]
    return result


def fit_sharpness(distances: Doubles, codes: Array, true_codes: Array) -> float:
    """The power that best predicts the rows' classes, by the Brier score.

    Unlike the log loss, that is not ruled by a few mislabelled rows.
    """
    order = distances.argsort(axis=1, kind="stable")
    distances, codes = (np.take_along_axis(part, order, axis=1) for part in (distances, codes))
    rows, places, excess = _class_excess(distances, codes)
    twice_truth = 2.0 * (codes[rows, places] == true_codes[rows])

    def loss(sharpness: float) -> float:
        odds = np.exp(-sharpness * excess)
        shares = odds / np.bincount(rows, odds)[rows]
        # Where the classes separate, this slight preference stops short of false certainty.
        return float(np.sum(shares * (shares - twice_truth)) + 0.1 * np.log(sharpness) ** 2)

    best = min(np.geomspace(*SHARPNESS_RANGE, 12), key=loss)
    return float(min(best * np.geomspace(0.5, 2, 9), key=loss))


@np.errstate(all="ignore")
def _class_excess(distances: Doubles, codes: Array) -> tuple[Array, Array, Doubles]:
    """Where each class first comes in each row, and the log of that distance over the least."""
    columns = np.ascontiguousarray(codes.T)
    is_first = [(columns[:place] != column).all(axis=0) for place, column in enumerate(columns)]
    places, rows = np.nonzero(is_first)
    own, least = distances[rows, places], distances[rows, 0]
    return rows, places, np.where(own == least, 0, np.log(own / least).clip(LEAST_EXCESS))
