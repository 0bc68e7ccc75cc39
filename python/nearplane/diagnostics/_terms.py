"""The parts of the expected error, gathered one round of predictions at a time."""

from dataclasses import dataclass, field

import numpy as np

from nearplane._types import Array, Doubles


@dataclass(frozen=True, eq=False, kw_only=True)
class Terms[Value: (float, Doubles)]:
    """The parts of an expected loss. For either loss, `error = bias2_plus_noise + variance`.

    Attributes
    ----------
    error
        The loss, averaged over training sets.
    bias2_plus_noise
        The loss of the central prediction: the mean one, or the most frequent class.
    variance
        What the differences between training sets add. For the 0-1 loss this is
        `variance_unbiased - variance_biased`, which can be negative.
    bias2, noise
        The two parts of `bias2_plus_noise`; None unless the true function is known.
    variance_unbiased, variance_biased
        For the 0-1 loss, how often a model errs where the most frequent class is right, and how
        often it is right where that class is wrong. None for the squared loss.
    """

    error: Value
    bias2_plus_noise: Value
    variance: Value
    bias2: Value | None = None
    noise: Value | None = None
    variance_unbiased: Value | None = None
    variance_biased: Value | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class BiasVariance(Terms[float]):
    """The `Terms` averaged over the test rows.

    Attributes
    ----------
    loss : {"squared", "zero_one"}
    per_point : Terms
        The same terms as arrays, with a value for each test row.
    prediction : ndarray
        The central prediction for each test row.
    """

    loss: str
    per_point: Terms[Doubles] = field(repr=False)
    prediction: Array = field(repr=False)


def _summarise(loss: str, prediction: Array, **terms: Doubles) -> BiasVariance:
    terms["error"] = terms["bias2_plus_noise"] + terms["variance"]
    means = {name: float(values.mean()) for name, values in terms.items()}
    return BiasVariance(loss=loss, per_point=Terms(**terms), prediction=prediction, **means)


class Spread:
    """The running mean and variance of predicted values, by Welford's update.

    `targets` are observed values or, if the variance of the `noise` is given, the true ones.
    """

    def __init__(self, targets: Doubles, noise: Doubles | None = None) -> None:
        self._targets = targets
        self._noise = noise
        self._count = 0
        self._mean = np.zeros(targets.shape)
        self._squares = np.zeros(targets.shape)

    def add(self, predicted: Array) -> None:
        self._count += 1
        step = predicted - self._mean
        self._mean += step / self._count
        self._squares += step * (predicted - self._mean)

    def result(self) -> BiasVariance:
        miss = _mean_of_outputs((self._mean - self._targets) ** 2)
        terms = {"variance": _mean_of_outputs(self._squares / self._count)}
        if self._noise is None:
            terms.update(bias2_plus_noise=miss)
        else:
            terms.update(bias2=miss, noise=self._noise, bias2_plus_noise=miss + self._noise)
        return _summarise("squared", self._mean, **terms)


class Votes:
    """How often each class is predicted for each row; the terms are those of Domingos (2000).

    `truth` holds positions in `classes`, or -1 for a label that no model has seen.
    """

    def __init__(self, truth: Array, classes: Array) -> None:
        self._truth = truth
        self._classes = classes
        self._rows = np.arange(len(truth))
        self._votes = np.zeros((len(truth), len(classes)), np.int32)

    def add(self, predicted: Array) -> None:
        self._votes[self._rows, predicted] += 1

    def result(self) -> BiasVariance:
        central = self._votes.argmax(axis=1)
        biased = central != self._truth
        right = self._votes[self._rows, self._truth] * (self._truth >= 0) / self._votes[0].sum()
        harm, benefit = np.where(biased, 0, 1 - right), np.where(biased, right, 0)
        return _summarise(
            "zero_one",
            self._classes[central],
            bias2_plus_noise=biased.astype(np.float64),
            variance=harm - benefit,
            variance_unbiased=harm,
            variance_biased=benefit,
        )


def _mean_of_outputs(values: Doubles) -> Doubles:
    return values.reshape(len(values), -1).mean(axis=1)
