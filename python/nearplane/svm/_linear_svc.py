"""The linear support vector classifier."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearplane._base import fit_method
from nearplane._progress import progress_bar
from nearplane._threads import single_threaded_blas, thread_count
from nearplane._types import Array, Codes, DataLike, Doubles
from nearplane._validation import check_features, check_sample_weight, class_weights, encode_labels
from nearplane._validation import parameters as rules
from nearplane.linear_model._base import LinearClassifier
from nearplane.linear_model._columns import drop_empty_columns
from nearplane.linear_model._newton.cholesky import require_representable
from nearplane.linear_model._newton.design import Design, ModelMap
from nearplane.linear_model._newton.driver import Penalty
from nearplane.linear_model._newton.loss import require_two_classes
from nearplane.svm._linear_solvers import OneVsRest, solve_hinge, solve_squared_hinge


class LinearSVC(LinearClassifier):
    """A linear support vector machine, one against the rest beyond two classes.

    It minimises `|w|^2 / 2`, or `|w|_1`, plus `C * sum(weight * loss)`. The intercept is not
    penalised, and the columns need no scaling.

    Parameters
    ----------
    penalty : {"l1", "l2"}, default="l2"
    loss : {"hinge", "squared_hinge"}, default="squared_hinge"
        The slack `max(0, 1 - y f)` or its square. The hinge needs the L2 penalty.
    dual : "auto" or bool, default="auto"
        Has no effect: the method follows from the loss and the shape of the data.
    tol : float, default=1e-4
        How far above its minimum the objective may end, as a share of its value.
    C : float, default=1.0
        The weight of the loss against the penalty.
    multi_class : "ovr", default="ovr"
        "crammer_singer" is refused.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        Has no effect, as the intercept is never penalised.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`. Beyond two classes, a class's weight applies only in the
        problem that sets it against the rest.
    verbose : int, default=0
        If positive, show a progress bar over the classes.
    random_state : int or RandomState, default=None
        Has no effect: the fit is deterministic.
    max_iter : int, default=1000
        The most iterations for each class: Newton steps, or passes over the data.
    warm_start : bool, default=False
        Start from the previous coefficients, where the method is Newton's and they are better
        than none. It changes the time taken, not the optimum.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        One row for two classes.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The number 0.0 if `fit_intercept` is false.
    n_iter_ : int
        The most that any class took.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> model = LinearSVC().fit([[998], [999], [1001], [1002]], [0, 0, 1, 1])
    >>> model.coef_.round(6), model.intercept_.round(6)
    (array([[0.8]]), array([-800.]))
    """

    _rules: ClassVar = {
        "penalty": rules.one_of("l1", "l2"),
        "loss": rules.one_of("hinge", "squared_hinge"),
        "dual": rules.BOOLEAN | rules.one_of("auto"),
        "tol": rules.real(0),
        "C": rules.real(0),
        "multi_class": rules.one_of("ovr"),
        "fit_intercept": rules.BOOLEAN,
        "intercept_scaling": rules.real(0),
        "class_weight": rules.CLASS_WEIGHT,
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
        "max_iter": rules.integer(0),
        "warm_start": rules.BOOLEAN,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.warm_start = warm_start

    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Find the separating planes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 is the same as a repeated row.

        Returns
        -------
        self
        """
        self._fit(X, y, sample_weight, None)
        return self

    def _fit_path(self, X: DataLike, y: DataLike) -> list[tuple[Doubles, Doubles]]:
        """Fit, and return `coef_` and `intercept_` after each Newton step.

        The hinge takes no such steps, and gives only its result.
        """
        iterates: dict[int, list[Doubles]] = {}
        to_model = self._fit(X, y, None, lambda k, coef: iterates.setdefault(k, []).append(coef))
        return [
            to_model(np.column_stack([path[min(i, len(path) - 1)] for path in iterates.values()]))
            for i in range(max(map(len, iterates.values()), default=0))
        ] or [(self.coef_, self.intercept_)]

    @fit_method
    def _fit(
        self,
        X: DataLike,
        y: DataLike,
        sample_weight: DataLike,
        watch: Callable[[int, Doubles], None] | None,
    ) -> ModelMap:
        if self.penalty == "l1" and self.loss == "hinge":
            raise ValueError(
                "Unsupported set of arguments: The combination of penalty='l1' and loss='hinge' "
                f"is not supported (dual={self.dual}). Use loss='squared_hinge' or penalty='l2'."
            )
        X, kept = drop_empty_columns(check_features(self, X, reset=True, finite=False))
        classes, labels = encode_labels(y, X.shape[0])
        design = Design.of(X, self.fit_intercept, thread_count())
        problems = self._problems(design, classes, labels, sample_weight)
        to_model, planes = ModelMap(design.offset, kept, self.n_features_in_), []
        problems = replace(problems, previous=to_model.warm_start(self, len(problems.positives)))
        hinge = self.loss == "hinge"
        solutions = solve_hinge(problems) if hinge else solve_squared_hinge(problems, watch)
        bar = progress_bar(bool(self.verbose), len(problems.positives), "LinearSVC", "class")
        with single_threaded_blas(), np.errstate(all="ignore"), bar as advance:
            for plane in solutions:
                planes.append(plane)
                advance(1)
            self.coef_, intercept = to_model(np.array([plane.coef for plane in planes]).T)
        self.intercept_ = intercept if self.fit_intercept else 0.0
        self.classes_, self.n_iter_ = classes, max(plane.n_iter for plane in planes)
        if not all(plane.converged for plane in planes):
            message = (
                f"LinearSVC failed to converge, increase the number of iterations "
                f"(max_iter={self.max_iter}), raise tol or lower C."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return to_model

    def _problems(
        self, design: Design, classes: Array, labels: Codes, sample_weight: DataLike
    ) -> OneVsRest:
        weights = check_sample_weight(sample_weight, len(labels))
        factors = class_weights(self.class_weight, classes, labels, weights)
        positives = np.arange(len(classes), dtype=np.int32)
        if len(classes) == 2:
            if self.class_weight is not None:
                weights = factors[labels] if weights is None else factors[labels] * weights
            positives, factors = positives[1:], np.ones(1)
        require_two_classes(classes, labels, weights)
        strength, l1 = 1 / float(self.C), self.penalty == "l1"
        require_representable(strength)
        penalty = Penalty(strength * l1, strength * (not l1), bool(self.fit_intercept))
        tol = float(self.tol)
        return OneVsRest(design, labels, positives, weights, factors, penalty, tol, self.max_iter)
