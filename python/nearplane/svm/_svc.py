"""The kernel support vector classifier."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from nearplane._backend import get_backend
from nearplane._base import Classifier, fit_method
from nearplane._threads import thread_count
from nearplane._types import Array, Codes, DataLike, Doubles, Features, Indices
from nearplane._validation import check_sample_weight, class_weights, encode_labels
from nearplane._validation.parameters import BOOLEAN, CLASS_WEIGHT, RANDOM_STATE, Rule, one_of
from nearplane.svm._base import KernelMachine
from nearplane.svm._kernels import TrainingRows
from nearplane.svm._probability import N_FOLDS, couple, fit_sigmoids, held_out_decisions
from nearplane.svm._problems import Task, class_pairs, classification_task
from nearplane.svm._smo import Solution
from nearplane.svm._solver import solve


def _offers_probabilities(model: SVC) -> bool:
    if not model._wants_probabilities():
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(Classifier, KernelMachine):
    """Support vector classifier, with one machine for each pair of classes.

    Each minimises ``|w|^2 / 2 + C * sum(slack)`` in the kernel's feature space.

    Parameters
    ----------
    C : float, default=1.0
        The price of slack. ``np.inf`` asks for a hard margin, and `fit` raises a ValueError if
        there is none.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two sets of rows and returns the matrix of their kernel values.
    degree : int, default=3
        The power in the polynomial kernel ``(gamma x.z + coef0) ** degree``.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())``, with rows counted by their weights, and "auto"
        is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Whether to set aside, for a while, the rows that seem settled. It only changes the time.
    probability : bool, default=False
        Whether to calibrate probabilities by five-fold cross-validation. `predict` then returns
        the most probable class.
    tol : float, default=1e-3
        The largest optimality gap accepted.
    cache_size : float, default=200
        Megabytes for kernel values, for all threads together. It only changes the time.
    class_weight : dict, "balanced" or None, default=None
        Multiplies `C` for each class.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    max_iter : int, default=-1
        The most steps for each pair of classes; -1 for no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Beyond two classes, whether `decision_function` has a column for each class or pair.
    break_ties : bool, default=False
        Whether a tied vote goes to the class with the higher decision values, not the first.
    random_state : int, RandomState or None, default=None
        Draws the folds for `probability`. Nothing else is random.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients, matched to rows by position.
    n_jobs : int or None, default=None
        The number of threads; None for all cores.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
        The labels, and their multipliers of `C`.
    support_ : ndarray of shape (n_SV,)
        The training rows that are support vectors, grouped by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those rows; empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,)
        Their number in each class.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        Each support vector's signed coefficient against each of the other classes.
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        The normal vectors; for the linear kernel only.
    intercept_ : ndarray of shape (n_pairs,)
    margin_ : ndarray of shape (n_pairs,)
        The full width ``2 / |w|``, in feature space.
    dual_objective_ : ndarray of shape (n_pairs,)
        The minimised ``|w|^2 / 2 - sum(|dual_coef|)``; minus the primal objective, at the optimum.
    optimality_gap_ : ndarray of shape (n_pairs,)
        The largest remaining violation of the optimality conditions; `tol` bounds it.
    n_iter_ : ndarray of shape (n_pairs,)
    fit_status_ : int
        1 if the solver stopped short of `tol`, otherwise 0.
    probA_, probB_ : ndarray of shape (n_pairs,)
        The sigmoids' parameters, as in scikit-learn; empty without `probability`.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **KernelMachine._rules,
        # The string is scikit-learn's default since 1.9, and means False.
        "probability": BOOLEAN | one_of("deprecated"),
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": one_of("ovr", "ovo"),
        "break_ties": BOOLEAN,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Find the support vectors. A row's weight multiplies `C`, and acts like repeating it."""
        X = self._read_training_input(X)
        classes, codes = encode_labels(y, X.shape[0])
        weights = check_sample_weight(sample_weight, X.shape[0])
        task = self._pose(classes, codes, weights)
        data, settings = self._training_rows(X, weights), self._settings()
        start = self._start(task, _public_sign(task))
        n_pairs, calibrated = len(task.problems.sizes), self._wants_probabilities()
        with self._progress(n_pairs * (1 + calibrated * N_FOLDS)) as report:
            (solution,) = solve(data, task.problems, [self.C], settings, start, partial(report, 0))
            self._store_classifier(X, data, task, solution)
            if calibrated:
                self._calibrate(data, task, solution, weights, partial(report, n_pairs))
        return self

    def _pose(
        self, classes: Array, codes: Codes, weights: Doubles | None, subset: Indices | None = None
    ) -> Task:
        """Set the attributes that describe the classes, and return their problems on `subset`."""
        if len(classes) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class")
        self.classes_ = classes
        self.class_weight_ = class_weights(self.class_weight, classes, codes, weights)
        costs = self.class_weight_[codes] * (1 if weights is None else weights)
        # Weights may leave a class without rows. It keeps its place, and is never predicted.
        self._has_rows = np.bincount(codes, costs, minlength=len(classes)) > 0
        if self._has_rows.sum() < 2:
            raise ValueError(
                "Invalid input - all samples with positive weights belong to the same class."
            )
        return classification_task(codes, len(classes), costs, subset)

    def _store_classifier(
        self, X: Features, data: TrainingRows, task: Task, solution: Solution
    ) -> None:
        self._store(X, data, task, solution, _public_sign(task))
        self.n_iter_ = np.minimum(solution.n_iter, np.iinfo(np.int32).max).astype(np.int32)
        self.probA_: Doubles = np.empty(0)
        self.probB_: Doubles = np.empty(0)

    def _calibrate(
        self,
        data: TrainingRows,
        task: Task,
        solution: Solution,
        weights: Doubles | None,
        progress: Callable[[int], object] | None,
    ) -> None:
        problems, rng = task.problems, check_random_state(self.random_state)
        decisions = held_out_decisions(
            data, task, self.C, solution, self._settings(), rng, progress
        )
        counts: Any = (problems.lower < problems.upper) * (
            1.0 if weights is None else weights[problems.rows]
        )
        self.probA_, self.probB_ = -fit_sigmoids(problems, decisions, counts)

    def _wants_probabilities(self) -> bool:
        return not isinstance(self.probability, str) and bool(self.probability)

    def decision_function(self, X: DataLike) -> Doubles:
        """Return decision values, computed in float64.

        With two classes there is one a row, positive for `classes_[1]`. Beyond that, "ovo" gives
        one for each pair, positive for its first class, and "ovr" gives each class's votes plus
        a fraction that grows with its decision values.
        """
        self._check_fitted()
        if len(self.classes_) == 2:
            return self._map_decisions(X, np.ravel)
        return self._map_decisions(
            X, self._tally if self.decision_function_shape == "ovr" else np.asarray
        )

    def predict(self, X: DataLike) -> Array:
        """Return the class with most votes or, if fitted with `probability`, the most probable."""
        self._check_fitted()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if len(self.probA_):
            winners = self._map_probabilities(X, lambda p: p.argmax(axis=1))
        elif len(self.classes_) == 2:
            winners = self._map_decisions(X, lambda f: f.ravel() > 0, signs_only=True)
        elif self.break_ties:
            winners = self._map_decisions(X, lambda f: self._tally(f).argmax(axis=1))
        else:
            winners = self._map_decisions(
                X, lambda f: np.rint(self._tally(f)).argmax(axis=1), signs_only=True
            )
        return self.classes_.take(winners)

    @available_if(_offers_probabilities)
    def predict_proba(self, X: DataLike) -> Doubles:
        """Return each row's probability of each of `classes_`."""
        self._check_fitted()
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._map_probabilities(X, np.asarray)

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: DataLike) -> Doubles:
        """Return the logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):  # For a class that had no weight.
            return np.log(self.predict_proba(X))

    def slack(self, X: DataLike, y: DataLike) -> Doubles:
        """Return ``max(0, 1 - y f(x))``, with y = +1 or -1: how far a row is from its own side.

        It is positive inside the margin, and above 1 for a misclassified row. With two classes
        there is one value a row. Beyond that there is one for each pair of classes, which is
        zero for the pairs that the row's class is not in.
        """
        decisions = self._map_decisions(X, np.asarray)
        labels, codes = encode_labels(y, len(decisions))
        position = {label: i for i, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in position]:
            raise ValueError(f"y has labels that the model was not fitted on: {unknown}.")
        own = np.array([position[label] for label in labels.tolist()])[codes, None]
        first, second = class_pairs(len(self.classes_))
        if len(first) == 1:
            return np.maximum(1 - (2 * own - 1) * decisions, 0).ravel()
        signs = (own == first) * 1.0 - (own == second)
        slack: Doubles = np.maximum(1 - signs * decisions, 0) * np.abs(signs)
        return slack

    def _tally(self, decisions: Doubles) -> Doubles:
        return get_backend().svm.tally(decisions, len(self.classes_), thread_count(self.n_jobs))

    def _map_probabilities(self, X: DataLike, finish: Callable[[Doubles], Array]) -> Array:
        slopes = self.probA_ if len(self.classes_) == 2 else -self.probA_
        threads = thread_count(self.n_jobs)

        def convert(decisions: Doubles) -> Array:
            decisions *= slopes
            decisions -= self.probB_
            return finish(couple(decisions, self._has_rows, threads))

        return self._map_decisions(X, convert, row_bytes=48 * len(self.classes_) ** 2)


def _public_sign(task: Task) -> int:
    """A pair's first class is its positive one, except that a lone pair's is its second."""
    return -1 if task.n_groups == 2 else 1
