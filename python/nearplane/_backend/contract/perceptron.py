"""Epochs of the perceptron, for k two-class learners that see the rows in the same order."""

from typing import NamedTuple, Protocol

from nearplane._backend.contract.arrays import Rows
from nearplane._types import Array, Codes, Doubles, Indices


class PerceptronProblem(NamedTuple):
    labels: Codes
    sample_weight: Doubles | None
    subset: Indices | None  # The rows to learn from; None means all.
    positive_labels: Codes  # (k,)
    step_sizes: Doubles  # (k, 2): for a negative and for a positive row.
    fit_intercept: bool
    decay: float  # Each step multiplies the weights by this,
    l1_rate: float  # and moves them this far towards zero.
    seed: int | None  # With the epoch's number it fixes the shuffle; None keeps the order.
    stop_when_clean: bool  # Whether an epoch without a mistake ends a learner.


class PerceptronState(NamedTuple):
    """Arrays that `run_epochs` changes in place. Matrices are (k, d + 1), the intercept last."""

    weights: Doubles
    # The sum of the updates, each times the number of steps before it.
    timed_updates: Doubles | None
    # Receives the weights that lasted longest without a mistake within an epoch of one call.
    longest_run: Doubles | None
    # What the L1 penalty has added to each weight; last, the most it could have taken from one.
    l1_paid: Doubles | None
    n_steps: Indices
    updates_left: Indices  # A learner stops at the update that brings this to zero.
    active: Array  # Of bool; cleared when a learner stops.


class PerceptronBackend(Protocol):
    def run_epochs(
        self,
        X: Rows,
        problem: PerceptronProblem,
        state: PerceptronState,
        first_epoch: int,
        n_epochs: int,
        threads: int,
    ) -> tuple[Indices, Doubles]:
        """Train the active learners. Return their mistakes and mean losses, each (k, n_epochs).

        A row is a mistake if y f(x) <= 0, and its loss is then -y f(x) times its step size and
        weight. An epoch that a learner did not run has -1 mistakes and no loss.
        """
