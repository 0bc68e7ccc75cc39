"""Logistic regression."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearplane._backend import get_backend
from nearplane._backend.contract.loss import Loss
from nearplane._base import fit_method
from nearplane._progress import progress_bar
from nearplane._threads import single_threaded_blas, thread_count
from nearplane._types import Array, DataLike, Doubles, Floats
from nearplane._validation import check_features, check_sample_weight, class_weights, encode_labels
from nearplane._validation import parameters as rules
from nearplane.linear_model._base import LinearClassifier
from nearplane.linear_model._columns import drop_empty_columns
from nearplane.linear_model._logistic_inference import Information, is_separated, summarize_logistic
from nearplane.linear_model._newton.design import Design, ModelMap
from nearplane.linear_model._newton.driver import Options, Penalty, Result
from nearplane.linear_model._newton.loss import RowLoss, require_two_classes
from nearplane.linear_model._newton.sampling import Leverage
from nearplane.linear_model._newton.solve import precision_for, solve, solve_logistic
from nearplane.linear_model._summary import Summary

# Receives `coef_` and `intercept_` as they stand after each iteration.
Watcher = Callable[[Doubles, Doubles], None]

_SOLVERS = (
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)


class LogisticRegression(LinearClassifier):
    """Binary and multinomial logistic regression, by Newton's method.

    It minimises `C * sum(weight * log loss) + l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2`.
    The intercept is not penalised, and the columns need no scaling.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        If given, it overrides `l1_ratio`; None is the same as `C=np.inf`.
    alpha : float, default=1.0
        The weight of the penalty, `1 / C`. Set this or `C`, not both.
    C : float, default=1.0
        The weight of the loss against the penalty. `np.inf` means no penalty.
    l1_ratio : float, default=0.0
        From 0, for an L2 penalty, to 1, for an L1 penalty.
    dual : bool, default=False
        Has no effect.
    tol : float, default=1e-4
        The fit takes one last step once the objective can fall by less than `tol**1.5` of its
        value; without a penalty, once the log-likelihood can rise by less than that.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        Has no effect, as the intercept is never penalised.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`. "balanced" gives all classes the same total weight.
    random_state : int or RandomState, default=None
        Has no effect: the fit is deterministic.
    solver : str, default="auto"
        Any of scikit-learn's names. Has no effect.
    max_iter : int, default=100
        The most Newton steps.
    verbose : int, default=0
        If positive, show a progress bar.
    warm_start : bool, default=False
        Start from the previous coefficients, if they are better than none.
    n_jobs : int, default=None
        Threads; None means all that are allowed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        One row for two classes. It is float32 if `X` was.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)
    solver_ : str
        Always "newton".
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    >>> model.predict_proba([[1.0]]).round(2)
    array([[0.27, 0.73]])
    """

    _rules: ClassVar = {
        "penalty": rules.one_of("l1", "l2", "elasticnet", "deprecated") | rules.NONE,
        "alpha": rules.real(0, ends="[)"),
        "C": rules.real(0, ends="(]"),
        "l1_ratio": rules.real(0, 1, "[]") | rules.NONE,
        "dual": rules.BOOLEAN,
        "tol": rules.real(0, ends="[)"),
        "fit_intercept": rules.BOOLEAN,
        "intercept_scaling": rules.real(0),
        "class_weight": rules.CLASS_WEIGHT,
        "random_state": rules.RANDOM_STATE,
        "solver": rules.one_of(*_SOLVERS),
        "max_iter": rules.integer(0),
        "verbose": rules.VERBOSE,
        "warm_start": rules.BOOLEAN,
        "n_jobs": rules.N_JOBS,
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: DataLike, y: DataLike, sample_weight: DataLike = None) -> Self:
        """Find the coefficients.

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

    def predict_proba(self, X: DataLike) -> Floats:
        """Return the probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._probabilities(X, False)

    def predict_log_proba(self, X: DataLike) -> Floats:
        """Return the logarithms of the probabilities, which stay finite where those underflow.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._probabilities(X, True)

    def summary(self, confidence: float = 0.95) -> Summary:
        """Return standard errors, z scores, p-values and intervals, for a fit with no penalty.

        Weights count as repeated rows. Beyond two classes, each is compared with the first.

        Parameters
        ----------
        confidence : float, default=0.95

        Returns
        -------
        Summary
        """
        self._check_fitted()
        return summarize_logistic(self, self._information, confidence)

    def _probabilities(self, X: DataLike, logarithm: bool) -> Floats:
        scores = self.decision_function(X)
        matrix = scores.astype(np.float64, copy=False).reshape(len(scores), -1)
        result = get_backend().loss.probabilities(matrix, logarithm, thread_count(self.n_jobs))
        return result.astype(scores.dtype, copy=False)

    def _fit_path(self, X: DataLike, y: DataLike) -> list[tuple[Doubles, Doubles]]:
        """Fit, and return `coef_` and `intercept_` after each iteration."""
        path: list[tuple[Doubles, Doubles]] = []
        self._fit(X, y, None, lambda coef, intercept: path.append((coef, intercept)))
        return path

    @fit_method
    def _fit(
        self, X: DataLike, y: DataLike, sample_weight: DataLike, watcher: Watcher | None
    ) -> None:
        penalty = self._penalty()
        self._warn_of_overridden_values()
        X = check_features(self, X, reset=True, finite=False)
        classes, labels = encode_labels(y, X.shape[0])
        weights = check_sample_weight(sample_weight, len(labels))
        if self.class_weight is not None:
            factors = class_weights(self.class_weight, classes, labels, weights)[labels]
            weights = factors if weights is None else factors * weights
        totals = require_two_classes(classes, labels, weights)

        X, kept = drop_empty_columns(X)
        design = Design.of(X, self.fit_intercept, thread_count(self.n_jobs))
        to_model = ModelMap(design.offset, kept, self.n_features_in_)
        loss = RowLoss(design, loss_for(len(classes)), labels, weights)
        lightest = 1.0 if weights is None or not penalty.absent else weights[weights > 0].min()
        bar = progress_bar(bool(self.verbose), self.max_iter, "LogisticRegression", "step")
        with single_threaded_blas(), np.errstate(all="ignore"), bar as advance:

            def watch(coef: Doubles) -> None:
                advance(1)
                if watcher:
                    watcher(*to_model(coef))

            options = self._options(totals, lightest, watch)
            leverage = Leverage(design, weights, penalty.l2)
            minimise = solve if watcher else solve_logistic  # Dual ascent has no path to show.
            result = minimise(loss, leverage, penalty, self._starts(totals, to_model), options)
            if penalty.absent:
                _refuse_underflow(leverage, result.coef)
            separated = penalty.absent and is_separated(loss, result, options)
            self._keep(result, to_model, classes, X.dtype, separated)

    def _penalty(self) -> Penalty:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        if self.alpha != 1 and self.C != 1:
            raise ValueError(
                f"You must set either 'alpha' or 'C', its inverse, but not both. Got "
                f"alpha={self.alpha} and C={self.C}."
            )
        ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty or "l2", float(self.l1_ratio or 0))
        strength = 0.0 if self.penalty is None else float(self.alpha) / float(self.C)
        return Penalty(strength * ratio, strength * (1 - ratio), bool(self.fit_intercept))

    def _warn_of_overridden_values(self) -> None:
        if self.penalty is None and self.alpha / self.C not in (0, 1):
            message = "Setting penalty=None will ignore the C and l1_ratio parameters."
        elif self.penalty in ("l1", "l2") and self.l1_ratio not in (None, 0, self.penalty == "l1"):
            message = (
                "l1_ratio parameter is only used when penalty is 'elasticnet'. "
                f"Got (penalty={self.penalty}), which overrides l1_ratio={self.l1_ratio}."
            )
        else:
            return
        warnings.warn(message, UserWarning, stacklevel=5)

    def _options(
        self, totals: Doubles, lightest: float, watch: Callable[[Doubles], None]
    ) -> Options:
        precision = precision_for(self.tol)
        if not self._penalty().absent:
            return Options(precision, self.max_iter, watch=watch)
        # Standard errors go by the log-likelihood itself, not by its share of the total. Once the
        # whole loss is a quarter of the lightest row's weight, every row is on its own side.
        unit = max(min(lightest, 1.0), 1e-10 * totals.sum())
        return Options(precision, self.max_iter, unit, unit / 4, watch)

    def _starts(self, totals: Doubles, to_model: ModelMap) -> list[Doubles]:
        """Return the best constant model, and the previous one if that is wanted."""
        n_scores = 1 if len(totals) == 2 else len(totals)
        constant = np.zeros((len(to_model.offset) + 1, n_scores))
        if self.fit_intercept and self.max_iter:
            logs = np.log(np.maximum(totals, 1e-12 * totals.sum()))
            constant[-1] = logs[1] - logs[0] if n_scores == 1 else logs - logs.mean()
        if (warm := to_model.warm_start(self, n_scores)) is None:
            return [constant]
        if n_scores > 1:
            centred = warm[-1:] if self._penalty().l1 else warm
            centred -= centred.mean(axis=1, keepdims=True)
        return [constant, warm]

    def _keep(
        self, result: Result, to_model: ModelMap, classes: Array, dtype: Any, separated: bool
    ) -> None:
        """Set the fitted attributes, and warn if they are not an optimum."""
        coef, intercept = to_model(result.coef)
        if len(intercept) > 1:
            intercept -= intercept.mean()
        self.classes_ = classes
        self.coef_, self.intercept_ = coef.astype(dtype, copy=False), intercept.astype(dtype)
        self.n_iter_ = np.array([result.n_iter], np.int32)
        self.solver_ = "newton"
        self._information = Information.of(result, to_model, self._penalty(), separated)
        if separated:
            message = (
                "Perfect separation: a plane splits the classes, or some of their rows, without "
                "error, so with no penalty the coefficients have no finite optimum. Those "
                "returned are finite but arbitrary in size. Use a finite C."
            )
        elif not result.converged:
            message = (
                f"LogisticRegression failed to converge after {result.n_iter} iteration(s). "
                "Increase the number of iterations (max_iter), raise tol or lower C."
            )
        else:
            return
        warnings.warn(message, ConvergenceWarning, stacklevel=5)


def _refuse_underflow(leverage: Leverage, coef: Doubles) -> None:
    """Without a penalty, a column is fitted however small it is, unless its squares vanish."""
    if coef[leverage.column_squares < 1e-290].any():
        raise ValueError("A column of X is too small for sums of squares in float64; rescale it.")


def loss_for(n_classes: int) -> Loss:
    return Loss.LOGISTIC if n_classes == 2 else Loss.SOFTMAX
