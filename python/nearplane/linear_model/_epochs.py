"""A perceptron's training run: when each learner stops, and which of its weights it keeps."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Rows, as_rows
from nearplane._backend.contract.perceptron import PerceptronProblem, PerceptronState
from nearplane._progress import progress_bar
from nearplane._types import Array, Codes, Doubles, Features, Indices

_MAX_EPOCHS_PER_CALL = 1024
_SCORES_PER_BLOCK = 1 << 20


class Schedule(NamedTuple):
    first_epoch: int
    max_epochs: int
    min_epochs: int  # No learner stops for lack of progress before this.
    tol: float | None
    patience: int


@dataclass
class ErrorCounter:
    """Weighs the rows that each learner gets wrong."""

    X: Features
    labels: Codes
    weights: Doubles | None
    positive_labels: Codes
    threads: int

    def on(self, rows: Indices, weights: Doubles) -> "ErrorCounter":
        return replace(self, X=self.X[rows], labels=self.labels[rows], weights=weights)

    def count(self, weights: Doubles) -> Doubles:
        total = np.zeros(len(weights))
        for rows in self._blocks():
            scores, positive = self._scores(weights, rows)
            wrong = (scores > 0) != positive
            total += (wrong if self.weights is None else wrong * self.weights[rows, None]).sum(0)
        return total

    def separates(self, weights: Doubles) -> bool:
        """Whether no row is wrong or on a boundary. The first few nearly always settle a no."""
        for rows in (slice(64), *self._blocks()):
            scores, positive = self._scores(weights, rows)
            right = np.where(positive, scores, -scores) > 0
            if not (right if self.weights is None else right[self.weights[rows] > 0]).all():
                return False
        return True

    def _blocks(self) -> list[slice]:
        size = 1 + _SCORES_PER_BLOCK // len(self.positive_labels)
        return [slice(begin, begin + size) for begin in range(0, len(self.labels), size)]

    def _scores(self, weights: Doubles, rows: slice) -> tuple[Doubles, Array]:
        labels = self.labels[rows]
        X = self.X if len(labels) == len(self.labels) else self.X[rows]
        coef, intercept = weights[:, :-1].copy(), weights[:, -1].copy()
        scores, _ = get_backend().linear.scores(as_rows(X), coef, intercept, self.threads)
        return scores, labels[:, None] == self.positive_labels


class Training:
    """Runs epochs on `state`, in as few calls to the back end as the stopping rule allows.

    Parameters
    ----------
    pocket : ndarray or None
        The weights with the fewest training errors so far, which `run` improves in place.
    """

    def __init__(
        self,
        errors: ErrorCounter,
        validation: ErrorCounter | None,
        problem: PerceptronProblem,
        state: PerceptronState,
        pocket: Doubles | None,
    ) -> None:
        self._errors, self._validation = errors, validation
        self._problem, self._state, self._pocket = problem, state, pocket
        if pocket is not None:
            self._pocket_errors = errors.count(pocket)
        self._lowest_loss = np.full(len(state.weights), np.inf)
        self._stalled = np.zeros(len(state.weights), np.int64)
        self._has_stalled = np.zeros(len(state.weights), bool)

    def cut_short(self) -> bool:
        """Whether the epochs ran out on a learner whose loss had never stalled."""
        return bool((self._state.active & ~self._has_stalled).any())

    def model(self) -> Doubles:
        """The weights to predict with."""
        state = self._state
        if state.timed_updates is not None:
            return state.weights - state.timed_updates / state.n_steps[:, None]
        return state.weights if self._pocket is None else self._pocket

    def run(self, schedule: Schedule, verbose: bool) -> Indices:
        """Train until every learner stops or the epochs run out; return each epoch's mistakes."""
        one_by_one = verbose or self._validation is not None or self._pocket is not None
        X, history, done = as_rows(self._errors.X), [], 0
        with progress_bar(verbose, schedule.max_epochs, "Perceptron", "epoch") as advance:
            while done < schedule.max_epochs and self._state.active.any():
                count = 1 if one_by_one else self._epochs_before_a_stop(schedule, done)
                mistakes, losses = self._run_epochs(X, schedule.first_epoch + done, count)
                history.append(np.maximum(mistakes, 0).sum(axis=0)[mistakes.max(axis=0) >= 0])
                done += count
                self._fill_pocket()
                self._stop_stalled(schedule, done, losses)
                advance(count)
        return np.concatenate(history)

    def _run_epochs(self, X: Rows, first: int, count: int) -> tuple[Indices, Doubles]:
        mistakes, losses = get_backend().perceptron.run_epochs(
            X, self._problem, self._state, first, count, self._errors.threads
        )
        if not (np.isfinite(losses).all() and np.isfinite(self._state.weights).all()):
            raise ValueError(
                f"Floating-point under-/overflow occurred by epoch {first + count}. Scale X or "
                "lower eta0."
            )
        return mistakes, losses

    def _epochs_before_a_stop(self, schedule: Schedule, done: int) -> int:
        count = min(schedule.max_epochs - done, _MAX_EPOCHS_PER_CALL)
        if schedule.tol is None:
            return count
        patience_left = schedule.patience - int(self._stalled[self._state.active].max())
        return min(count, max(patience_left, schedule.min_epochs - done))

    def _fill_pocket(self) -> None:
        """Gallant's pocket with ratchet (IEEE Trans. Neural Networks 1, 1990), once an epoch."""
        if self._pocket is None or self._state.longest_run is None:
            return
        for candidate in (self._state.longest_run, self._state.weights):
            errors = self._errors.count(candidate)
            better = errors <= self._pocket_errors
            self._pocket[better], self._pocket_errors[better] = candidate[better], errors[better]

    def _stop_stalled(self, schedule: Schedule, done: int, losses: Doubles) -> None:
        if schedule.tol is None:
            return
        if self._validation is not None:
            losses = self._validation.count(self.model())[:, None]
        lowest = np.minimum.accumulate(np.hstack([self._lowest_loss[:, None], losses]), axis=1)
        improved = losses <= lowest[:, :-1] - schedule.tol
        epochs = np.arange(losses.shape[1])
        latest = np.where(improved, epochs, -1 - self._stalled[:, None])
        stalled = epochs - np.maximum.accumulate(latest, axis=1)
        self._has_stalled |= stalled.max(axis=1) >= schedule.patience
        self._stalled = stalled[:, -1]
        self._lowest_loss = lowest[:, -1]
        if done >= schedule.min_epochs:
            self._state.active[self._stalled >= schedule.patience] = False
