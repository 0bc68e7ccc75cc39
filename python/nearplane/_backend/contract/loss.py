"""Passes for the logistic and hinge losses.

The design is Z = [X - shift, 1]; `shift` must be zero for sparse X. Coefficients and sums have a
row for each column of Z and a column for each score. Per-row arrays are indexed by the row of X,
and `rows`, unless None, lists the only rows to visit.
"""

from enum import IntEnum
from typing import NamedTuple, Protocol

from nearplane._backend.contract.arrays import Csr, Rows
from nearplane._types import Codes, Doubles, Floats, Indices


class Loss(IntEnum):
    """Softmax has one score for each class. The others have one score and labels 0 and 1."""

    LOGISTIC = 0
    SOFTMAX = 1
    SQUARED_HINGE = 2
    # The hinge, with a parabola over its corner: within `smoothing` / 2 of it on either side.
    SMOOTH_HINGE = 3


class QuadraticModel(NamedTuple):
    """A loss to second order about a point, plus l1 |coef| + l2 coef^2 / 2 for each feature.

    Its Hessian is that of `hessian_product`, for the design whose transpose is `columns`.
    """

    columns: Csr
    weights: Doubles
    probabilities: Doubles | None
    gradient: Doubles
    l1: Doubles
    l2: Doubles


class DualProblem(NamedTuple):
    """Linear SVMs that each set one class of `positives` against the rest."""

    labels: Codes
    positives: Codes
    # The price of each row's slack: one set for all the problems, or one for each.
    costs: Doubles
    squared_norms: Doubles
    squared: bool
    # How far the intercept moves for a unit of signs . alpha; zero for no intercept.
    intercept_step: float


class HingeProblem(NamedTuple):
    """Squared hinges plus |w|^2 / 2, or the L1 norm if `l1`; the rest is as in `DualProblem`."""

    labels: Codes
    positives: Codes
    costs: Doubles
    fit_intercept: bool
    l1: bool = False


class LogisticProblem(NamedTuple):
    """L2-penalised logistic regression; the fields are as in `DualProblem`."""

    labels: Codes
    n_classes: int
    costs: Doubles
    squared_norms: Doubles
    intercept_step: float


class LossBackend(Protocol):
    def evaluate(
        self,
        X: Rows,
        shift: Doubles,
        coef: Doubles,
        loss: int,
        smoothing: float,
        labels: Codes,
        weights: Doubles | None,
        threads: int,
    ) -> tuple[float, Doubles, Doubles]:
        """The weighted sum of losses, its gradient, and an array of shape (n_scores, n_rows).

        That holds the probabilities for softmax, and otherwise the weighted second derivatives.
        """

    def hessian_product(
        self,
        X: Rows,
        shift: Doubles,
        vector: Doubles,
        rows: Indices | None,
        weights: Doubles,
        probabilities: Doubles | None,
        threads: int,
    ) -> Doubles:
        """The sum of weight z z' vector over rows, times diag(p) - p p' given probabilities."""

    def column_sums(
        self,
        X: Rows,
        shift: Doubles,
        rows: Indices | None,
        weights: Doubles,
        squared: bool,
        threads: int,
    ) -> Doubles:
        """Z' weights', with the entries of Z squared first if asked."""

    def row_norms(self, X: Rows, shift: Doubles, scales: Doubles, threads: int) -> Doubles:
        """(Z^2 scales)', with the square taken entry by entry."""

    def precondition(
        self, residual: Doubles, means: Doubles, inverse: Doubles, threads: int
    ) -> Doubles:
        """`residual * inverse`, in the coordinates that centre each column of Z on `means`.

        With several scores, each row of the result is then made to sum to zero.
        """

    def probabilities(self, scores: Doubles, logarithm: bool, threads: int) -> Doubles:
        """The softmax of each row, or its logarithm. A lone score s stands for [0, s]."""

    def descend_l1(
        self, model: QuadraticModel, order: Indices, coef: Doubles, least_gain: float, sweeps: int
    ) -> tuple[float, bool]:
        """Minimise over the flat indices of `coef` in `order`, one at a time and in place.

        It stops at a sweep that gains `least_gain` of the average, and returns the decrease of the
        model and whether that happened within `sweeps`.
        """

    def descend_quadratic(
        self,
        hessian: Doubles,
        gradient: Doubles,
        l1: Doubles,
        order: Indices,
        coef: Doubles,
        least_gain: float,
        sweeps: int,
    ) -> tuple[float, bool]:
        """As `descend_l1`, for a flat `coef` and a given Hessian; `gradient` follows `coef`."""

    def ascend_logistic(
        self, X: Csr, problem: LogisticProblem, tol: float, max_epochs: int
    ) -> tuple[Doubles, int, float]:
        """Run dual coordinate ascent; return the coefficients, the epochs and the relative gap."""

    def finite_newton(
        self,
        X: Floats,
        shift: Doubles,
        problem: HingeProblem,
        coef: Doubles,
        tol: float,
        max_steps: int,
        threads: int,
    ) -> tuple[Indices, Doubles]:
        """Run Newton's method on each problem, from its row of `coef` and in place.

        Returns the steps taken and the relative gaps. A gap is that of duality, which bounds what
        the weights can gain, plus the slope along the intercept. It ends above `tol`, or as NaN, if
        rounding, overflow or, under L1, correlated columns get in the way.
        """

    def descend_dual(
        self,
        X: Rows,
        shift: Doubles,
        problem: DualProblem,
        tol: float,
        max_epochs: int,
        threads: int,
    ) -> tuple[Doubles, Indices, Doubles]:
        """Run dual coordinate descent until the relative duality gap is below `tol`.

        Returns, for each problem, a row of weights and the intercept, the epochs, and that gap.
        """
