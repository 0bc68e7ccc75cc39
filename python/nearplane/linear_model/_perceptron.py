"""Rosenblatt's perceptron."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from nearplane._backend.contract.perceptron import PerceptronProblem, PerceptronState
from nearplane._base import fit_method
from nearplane._state import Persistent
from nearplane._threads import thread_count
from nearplane._types import Array, Codes, DataLike, Doubles, Features, Indices
from nearplane._validation import (
    as_dense,
    check_features,
    check_sample_weight,
    class_weights,
    encode_labels,
)
from nearplane._validation import parameters as rules
from nearplane.linear_model._base import LinearClassifier
from nearplane.linear_model._classes import encode_known_labels, require_two_classes
from nearplane.linear_model._epochs import ErrorCounter, Schedule, Training


@dataclass(frozen=True)
class PerceptronMemory(Persistent):
    """What `partial_fit` needs beyond `coef_`. See `PerceptronState` for the arrays."""

    n_epochs: int
    n_steps: Indices
    last_weights: Doubles | None  # None if they are `coef_` and `intercept_`.
    timed_updates: Doubles | None
    l1_paid: Doubles | None


class Perceptron(LinearClassifier):
    """The perceptron: on each mistake, y f(x) <= 0, add `eta0 * y * x` to the weights.

    More than two classes are learned one against the rest. Training ends at the first epoch
    without a mistake, or when the loss has stopped falling.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"} or None, default=None
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The share of L1 in "elasticnet".
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs that `fit` runs.
    tol : float or None, default=1e-3
        Stop after `n_iter_no_change` epochs that did not lower the weighted loss by this much.
        Small data whose classes may be separable get longer. None runs all `max_iter` epochs.
    shuffle : bool, default=True
        Whether each epoch visits the rows in a new order.
    verbose : int, default=0
        Whether to show a progress bar.
    eta0 : float, default=1.0
        The step size.
    n_jobs : int or None, default=None
        Threads; None means all. The model does not depend on it.
    random_state : int, RandomState or None, default=0
    early_stopping : bool, default=False
        Whether `tol` applies to the error rate on held-out rows instead of to the loss.
    validation_fraction : float, default=0.1
        The share of each class to hold out.
    n_iter_no_change : int, default=5
    class_weight : dict, "balanced" or None, default=None
    warm_start : bool, default=False
        Whether `fit` starts from the previous `coef_` and `intercept_`.
    variant : {"standard", "pocket", "averaged"}, default="standard"
        Keep the last weights, those found to make the fewest training errors, or the mean of the
        weights after every step. The last two are far steadier when the classes overlap.
    init : {"zeros", "random"}, default="zeros"
        The starting weights; "random" draws them from a normal distribution of scale `eta0`.
    max_updates : int or None, default=None
        Stop each two-class problem after this many updates in one call, even within an epoch.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : int
        The epochs of the last call, for the class that ran longest.
    mistakes_per_epoch_ : ndarray of shape (n_iter_,)
        The updates in each of them, summed over the classes.
    n_updates_ : int
        All updates since the model was new.
    separated_ : bool
        Whether the model puts every training row of the last call strictly on its own side of
        every boundary.
    t_ : float
        One more than the number of rows visited.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.
    """

    _rules: ClassVar = {
        "penalty": rules.one_of("l2", "l1", "elasticnet") | rules.NONE,
        "alpha": rules.real(0, ends="[)"),
        "l1_ratio": rules.real(0, 1, "[]"),
        "fit_intercept": rules.BOOLEAN,
        "max_iter": rules.integer(1),
        "tol": rules.real(0, ends="[)") | rules.NONE,
        "shuffle": rules.BOOLEAN,
        "verbose": rules.VERBOSE,
        "eta0": rules.real(0),
        "n_jobs": rules.N_JOBS,
        "random_state": rules.RANDOM_STATE,
        "early_stopping": rules.BOOLEAN,
        "validation_fraction": rules.real(0, 1),
        "n_iter_no_change": rules.integer(1),
        "class_weight": rules.CLASS_WEIGHT,
        "warm_start": rules.BOOLEAN,
        "variant": rules.one_of("standard", "pocket", "averaged"),
        "init": rules.one_of("zeros", "random"),
        "max_updates": rules.integer(1) | rules.NONE,
    }

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        variant: str = "standard",
        init: str = "zeros",
        max_updates: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.variant = variant
        self.init = init
        self.max_updates = max_updates

    @fit_method
    def fit(
        self,
        X: DataLike,
        y: DataLike,
        coef_init: DataLike = None,
        intercept_init: DataLike = None,
        sample_weight: DataLike = None,
    ) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        coef_init, intercept_init : array-like or None, default=None
            Starting values, shaped like `coef_` and `intercept_`.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Factors for the rows' updates.
        """
        X = check_features(self, X, reset=True)
        self.classes_, labels = encode_labels(y, X.shape[0])
        require_two_classes(self.classes_)
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        self._forget()
        seeks_separator = not self.early_stopping and self.penalty is None
        schedule = Schedule(
            0, self.max_iter, self.tol, self.n_iter_no_change, self.eta0, seeks_separator
        )
        unfinished = self._train(X, labels, sample_weight, (coef_init, intercept_init), schedule)
        if unfinished and self.tol is not None and not self.separated_:
            message = (
                "Maximum number of iteration reached before convergence: the loss was still "
                f"falling at max_iter={self.max_iter}. Raise it, or set tol=None for a fixed count."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    @fit_method
    def partial_fit(
        self, X: DataLike, y: DataLike, classes: DataLike = None, sample_weight: DataLike = None
    ) -> Self:
        """Run one epoch over these rows, from the present model.

        With an int `random_state`, m calls on the same rows equal `max_iter=m, tol=None`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like or None, default=None
            Every label that may ever appear. The first call needs it.
        sample_weight : array-like of shape (n_samples,) or None, default=None
        """
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which never sees all "
                "of y. Pass a dict of weights instead."
            )
        first_call = not hasattr(self, "_memory")
        X = check_features(self, X, reset=first_call)
        self.classes_, labels = encode_known_labels(self, y, X.shape[0], classes)
        if first_call:
            self._forget()
        start = (getattr(self, "coef_", None), getattr(self, "intercept_", None))
        schedule = Schedule(self._memory.n_epochs, 1, None, 1, self.eta0)
        self._train(X, labels, sample_weight, start, schedule)
        return self

    def _forget(self) -> None:
        n_learners = 1 if len(self.classes_) == 2 else len(self.classes_)
        self._memory = PerceptronMemory(0, np.zeros(n_learners, np.int64), None, None, None)
        self.n_updates_, self.t_ = 0, 1.0

    def _train(
        self,
        X: Features,
        labels: Codes,
        sample_weight: DataLike,
        start: tuple[DataLike, DataLike],
        schedule: Schedule,
    ) -> bool:
        """Set the fitted attributes; return whether more epochs were needed."""
        if self.variant == "averaged" and self.penalty is not None:
            raise ValueError("variant='averaged' does not take a penalty; set penalty=None.")
        seed = _draw_seed(self.random_state)
        weights = check_sample_weight(sample_weight, len(labels))
        held_out = None
        if self.early_stopping:
            weights, held_out = _hold_out(labels, weights, self.validation_fraction, seed)
        problem = self._problem(labels, weights, seed, schedule)
        errors = ErrorCounter(
            X, labels, weights, problem.positive_labels, thread_count(self.n_jobs)
        )
        model = self._starting_weights(*start, seed)
        state = self._state(model, problem)
        pocket = model if self.variant == "pocket" else None
        training = Training(errors, held_out and errors.on(*held_out), problem, state, pocket)
        self.mistakes_per_epoch_ = training.run(schedule, bool(self.verbose))

        model = training.model().astype(X.dtype, copy=False)
        self.coef_, self.intercept_ = model[:, :-1].copy(), model[:, -1].copy()
        self.separated_ = errors.separates(self.coef_, self.intercept_)
        self.n_iter_ = len(self.mistakes_per_epoch_)
        self.n_updates_ += int(self.mistakes_per_epoch_.sum())
        self.t_ += self.n_iter_ * len(labels)
        self._memory = PerceptronMemory(
            schedule.first_epoch + self.n_iter_,
            state.n_steps,
            None if model is state.weights else state.weights,
            state.timed_updates,
            state.l1_paid,
        )
        return training.cut_short()

    def _problem(
        self, labels: Codes, weights: Doubles | None, seed: int, schedule: Schedule
    ) -> PerceptronProblem:
        by_class = self.eta0 * class_weights(self.class_weight, self.classes_, labels, weights)
        if len(by_class) == 2:
            positive_labels, step_sizes = np.ones(1, np.int32), by_class[None]
        else:
            positive_labels = np.arange(len(by_class), dtype=np.int32)
            step_sizes = np.column_stack([np.full(len(by_class), float(self.eta0)), by_class])
        strength = 0.0 if self.penalty is None else float(self.eta0 * self.alpha)
        l1_share = {"l1": 1.0, "elasticnet": float(self.l1_ratio)}.get(self.penalty or "", 0.0)
        # A penalty or an average keeps moving after the mistakes have ended.
        settles = self.penalty is None and self.variant != "averaged"
        return PerceptronProblem(
            labels=labels,
            sample_weight=weights,
            subset=None if weights is None or weights.all() else np.flatnonzero(weights),
            positive_labels=positive_labels,
            step_sizes=step_sizes,
            fit_intercept=bool(self.fit_intercept),
            decay=max(1 - (1 - l1_share) * strength, 0.0),
            l1_rate=l1_share * strength,
            seed=seed if self.shuffle else None,
            stop_when_clean=settles and schedule.tol is not None,
        )

    def _starting_weights(self, coef: DataLike, intercept: DataLike, seed: int) -> Doubles:
        shape = (len(self._memory.n_steps), self.n_features_in_ + 1)
        weights = np.zeros(shape)
        if self.init == "random" and coef is None:
            weights[:] = np.random.default_rng(seed).normal(scale=self.eta0, size=shape)
            weights[:, -1] = weights[:, -1] if self.fit_intercept else 0
        if coef is not None:
            weights[:, :-1] = _checked_start(coef, "coef_init", weights[:, :-1].shape)
        if intercept is not None:
            weights[:, -1] = _checked_start(intercept, "intercept_init", shape[:1])
        return weights

    def _state(self, model: Doubles, problem: PerceptronProblem) -> PerceptronState:
        """Writable copies of what the last call left, for the features now in use."""
        memory, averaged = self._memory, self.variant == "averaged"

        def resume(kept: Doubles | None) -> Doubles:
            if kept is None:
                return np.zeros(model.shape)
            return _checked_start(kept, "state", model.shape).copy()

        last = memory.last_weights
        # The last weights apply unless the user has since assigned `coef_`.
        if last is None or (self.variant == "standard" and (last.astype("f4") != model).any()):
            last = model
        continues = not averaged or memory.timed_updates is not None
        return PerceptronState(
            weights=model if last is model and self.variant != "pocket" else resume(last),
            timed_updates=resume(memory.timed_updates) if averaged else None,
            longest_run=resume(last) if self.variant == "pocket" else None,
            l1_paid=resume(memory.l1_paid) if problem.l1_rate else None,
            n_steps=memory.n_steps * continues,
            updates_left=np.full(len(model), self.max_updates or np.iinfo(np.int64).max, np.int64),
            active=np.ones(len(model), bool),
        )


def _draw_seed(random_state: Any) -> int:
    # An int serves as it is: seeding a generator takes longer than fitting a small table.
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _checked_start(values: DataLike, name: str, shape: tuple[int, ...]) -> Doubles:
    start: Array = np.asarray(as_dense(values, name), np.float64)
    if start.shape != shape and (shape[0] != 1 or start.shape != shape[1:]):
        raise ValueError(
            f"Provided {name} does not match dataset: it has shape {start.shape}, not {shape}."
        )
    if not np.isfinite(start).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return start


def _hold_out(
    labels: Codes, weights: Doubles | None, fraction: float, seed: int
) -> tuple[Doubles, tuple[Indices, Doubles]]:
    """Set aside a share of each class. Return the training weights, and the rows with theirs."""
    weights = np.ones(len(labels)) if weights is None else weights.copy()
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    rows = rows[np.argsort(labels[rows].astype(np.min_scalar_type(labels.max())), kind="stable")]
    rows = np.sort(rows[np.diff(np.floor(np.arange(len(rows) + 1) * fraction)) > 0])
    if len(rows) == 0:
        raise ValueError(
            f"validation_fraction={fraction} leaves no row to validate on. Raise it, or set "
            "early_stopping=False."
        )
    shares = weights[rows] / weights[rows].sum()
    weights[rows] = 0
    return weights, (rows, shares)
