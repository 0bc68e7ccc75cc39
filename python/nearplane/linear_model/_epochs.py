"""A perceptron's training run: when each learner stops, and which of its weights it keeps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import nnls

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import Csr, Rows, as_rows
from nearplane._backend.contract.perceptron import PerceptronProblem, PerceptronState
from nearplane._progress import progress_bar
from nearplane._types import Array, Codes, Doubles, Features, Floats, Indices

_MAX_EPOCHS_PER_CALL = 1024
_SCORES_PER_BLOCK = 1 << 20
# The loss does not fall steadily on the way to a separator, so a stall proves little. A learner
# that might yet separate goes on until it has taken this many products, about a millisecond's.
_PRODUCTS_BEFORE_GIVING_UP = 1 << 23
_PRODUCTS_PER_VISIT = 32
# A test for overlap on this many values and features takes under a tenth of that.
_OVERLAP_VALUES, _OVERLAP_FEATURES = 8192, 32


class Schedule(NamedTuple):
    first_epoch: int
    max_epochs: int
    tol: float | None
    patience: int
    eta0: float  # The back end's losses include this factor.
    seeks_separator: bool = False  # Whether a stalled learner on small data may try for longer.


@dataclass
class ErrorCounter:
    """Weighs the rows that each learner gets wrong."""

    X: Features
    labels: Codes
    weights: Doubles | None
    positive_labels: Codes
    threads: int

    @cached_property
    def rows(self) -> Rows:
        return as_rows(self.X)

    def on(self, rows: Indices, weights: Doubles) -> ErrorCounter:
        return replace(self, X=self.X[rows], labels=self.labels[rows], weights=weights)

    def count(self, weights: Doubles, costs: Doubles | None = None) -> Doubles:
        """`costs` are each learner's factors for a negative and for a positive row."""
        total, model = np.zeros(len(weights)), (weights[:, :-1].copy(), weights[:, -1].copy())
        for rows in self._blocks():
            scores, positive = self._scores(*model, rows)
            wrong = (scores > 0) != positive
            if costs is not None:
                wrong = wrong * np.where(positive, costs[:, 1], costs[:, 0])
            total += (wrong if self.weights is None else wrong * self.weights[rows, None]).sum(0)
        return total

    def separates(self, coef: Floats, intercept: Floats) -> bool:
        """Whether no row is wrong or on a boundary. The first few nearly always settle a no."""
        model = np.asarray(coef, np.float64), np.asarray(intercept, np.float64)
        for rows in (slice(0, 64), *self._blocks()):
            scores, positive = self._scores(*model, rows)
            right = np.where(positive, scores, -scores) > 0
            if not (right if self.weights is None else right[self.weights[rows] > 0]).all():
                return False
        return True

    def _blocks(self) -> list[slice]:
        size = 1 + _SCORES_PER_BLOCK // len(self.positive_labels)
        return [slice(begin, begin + size) for begin in range(0, len(self.labels), size)]

    def _scores(self, coef: Doubles, intercept: Doubles, rows: slice) -> tuple[Doubles, Array]:
        X = _slice_rows(self.rows, rows)
        scores, _ = get_backend().linear.scores(X, coef, intercept, self.threads)
        return scores, self.labels[rows, None] == self.positive_labels


def _slice_rows(X: Rows, rows: slice) -> Rows:
    if isinstance(X, np.ndarray):
        return X[rows]
    offsets = X.offsets[rows.start : rows.stop + 1]
    stored = slice(offsets[0], offsets[-1])
    return Csr(X.values[stored], X.columns[stored], offsets - offsets[0], X.n_cols)


def _classes_overlap(X: Array, positive: Array, fit_intercept: bool) -> bool:
    """By Gordan's theorem, no separator exists just if some mixture of the signed rows is zero."""
    signs = np.where(positive, 1.0, -1.0)
    signed = X.T * (signs / (np.abs(X).max() or 1))
    A = np.vstack([signed, signs * fit_intercept, np.ones(len(X))])
    return bool(nnls(A, np.eye(len(A))[-1], maxiter=100 * len(A))[1] < 1e-8)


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
            self._pocket_errors = errors.count(pocket, problem.step_sizes)
        self._lowest_loss = np.full(len(state.weights), np.inf)
        self._stalled = np.zeros(len(state.weights), np.int64)
        self._has_stalled = np.zeros(len(state.weights), bool)
        # Set when a learner first stalls: the epoch before which a stall does not stop it.
        self._min_epochs = np.zeros(len(state.weights), np.int64)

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
        history, done = [], 0
        with progress_bar(verbose, schedule.max_epochs, "Perceptron", "epoch") as advance:
            while done < schedule.max_epochs and self._state.active.any():
                count = 1 if one_by_one else self._epochs_before_a_stop(schedule, done)
                mistakes, losses = self._run_epochs(schedule.first_epoch + done, count)
                history.append(np.maximum(mistakes, 0).sum(axis=0)[mistakes.max(axis=0) >= 0])
                done += count
                self._fill_pocket()
                self._stop_stalled(schedule, done, losses / schedule.eta0)
                advance(count)
        return np.concatenate(history)

    def _run_epochs(self, first: int, count: int) -> tuple[Indices, Doubles]:
        mistakes, losses = get_backend().perceptron.run_epochs(
            self._errors.rows, self._problem, self._state, first, count, self._errors.threads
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
        waits = np.maximum(schedule.patience - self._stalled, self._min_epochs - done)
        return min(count, int(waits[self._state.active].min()))

    def _epochs_worth_trying(self, learner: int, max_epochs: int) -> int:
        X, problem = self._errors.X, self._problem
        rows = np.arange(X.shape[0]) if problem.subset is None else problem.subset
        cost = len(rows) * (_PRODUCTS_PER_VISIT + X.size // X.shape[0])
        budget = _PRODUCTS_BEFORE_GIVING_UP // cost
        if budget == 0 or X.shape[1] > _OVERLAP_FEATURES:
            return budget
        sample = rows[:: 1 + len(rows) * (X.shape[1] + 2) // _OVERLAP_VALUES]
        values = X[sample] if isinstance(X, np.ndarray) else X[sample].toarray()
        positive = problem.labels[sample] == problem.positive_labels[learner]
        # The rows that the learner finds hardest usually overlap already, and are few to test.
        ranking = np.argsort(values @ self._state.weights[learner, :-1])
        few = 2 * X.shape[1] + 8
        hard = np.concatenate(
            [ranking[positive[ranking]][:few], ranking[~positive[ranking]][-few:]]
        )
        for part in (hard, slice(None))[2 * len(hard) > len(sample) :]:
            if _classes_overlap(values[part], positive[part], problem.fit_intercept):
                return 0
        return max_epochs if len(sample) == len(rows) else budget

    def _fill_pocket(self) -> None:
        """Gallant's pocket with ratchet (IEEE Trans. Neural Networks 1, 1990), once an epoch."""
        if self._pocket is None or self._state.longest_run is None:
            return
        for candidate in (self._state.longest_run, self._state.weights):
            errors = self._errors.count(candidate, self._problem.step_sizes)
            better = errors <= self._pocket_errors
            self._pocket[better], self._pocket_errors[better] = candidate[better], errors[better]

    def _stop_stalled(self, schedule: Schedule, done: int, losses: Doubles) -> None:
        if schedule.tol is None:
            return
        if self._validation is not None:
            losses = self._validation.count(self.model())[:, None]
        lowest = np.minimum.accumulate(np.hstack([self._lowest_loss[:, None], losses]), axis=1)
        improved = losses <= lowest[:, :-1] - schedule.tol
        since = improved[:, ::-1].argmax(axis=1)
        self._stalled = np.where(improved.any(axis=1), since, self._stalled + losses.shape[1])
        self._lowest_loss = lowest[:, -1]
        stuck = self._state.active & (self._stalled >= schedule.patience)
        if schedule.seeks_separator:
            for learner in np.flatnonzero(stuck & ~self._has_stalled).tolist():
                self._min_epochs[learner] = self._epochs_worth_trying(learner, schedule.max_epochs)
        self._has_stalled |= stuck
        self._state.active[stuck & (done >= self._min_epochs)] = False
