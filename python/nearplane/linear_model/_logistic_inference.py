"""What an unpenalised logistic fit says about its own coefficients."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearplane._backend import get_backend
from nearplane._state import Persistent
from nearplane._threads import single_threaded_blas
from nearplane._types import Doubles
from nearplane._validation import as_dense
from nearplane.linear_model._newton.cholesky import Cholesky
from nearplane.linear_model._newton.design import ModelMap
from nearplane.linear_model._newton.driver import Options, Penalty, Result
from nearplane.linear_model._newton.loss import RowLoss
from nearplane.linear_model._newton.solve import MAX_UNPENALISED_BINARY, MAX_UNPENALISED_SOFTMAX
from nearplane.linear_model._summary import Summary, summarize, term_names


def is_separated(loss: RowLoss, result: Result, options: Options) -> bool:
    """Whether the likelihood has no maximum (Albert and Anderson, Biometrika 71, 1984).

    Near a maximum, Newton's steps vanish. Without one, each step still widens the margins of the
    separated rows by about 1, however little that gains.
    """
    if result.value < options.low_enough:
        return True
    if result.step is None:
        return False
    gains = _margins(loss, result.step)
    if loss.weights is not None:
        gains[loss.weights == 0] = 0
    # Far outliers move a long way on a tiny step, but are too far out to have caused it.
    return bool(gains.max() > 0.3 and np.any((gains > 0.3) & (_margins(loss, result.coef) < 60)))


def _margins(loss: RowLoss, coef: Doubles) -> Doubles:
    """Return how far each row's own class scores above each other."""
    Z = loss.design
    weights, intercept = ModelMap(Z.shift, slice(None), len(Z.shift))(coef)
    scores, _ = get_backend().linear.scores(Z.rows, weights, intercept, Z.threads)
    if loss.softmax:
        return np.take_along_axis(scores, loss.labels[:, None], axis=1) - scores
    return scores * (2 * loss.labels[:, None] - 1)


@dataclass(frozen=True)
class Information(Persistent):
    """The last Hessian of the fit, for columns less `offset`; or the reason that there is none."""

    hessian: Doubles | None = None
    offset: Doubles | None = None
    log_likelihood: float = 0.0
    obstacle: str = ""

    @classmethod
    def of(cls, result: Result, to_model: ModelMap, penalty: Penalty, separated: bool) -> Self:
        if not penalty.absent:
            return cls(obstacle="it is penalised; fit with C=np.inf")
        if separated:
            return cls(obstacle="perfect separation leaves the coefficients with no optimum")
        if not result.converged:
            return cls(obstacle="it did not converge")
        if result.hessian is None or len(to_model.offset) < to_model.n_features:
            return cls(
                obstacle=f"it has more columns than rows, or over {MAX_UNPENALISED_BINARY} "
                f"coefficients ({MAX_UNPENALISED_SOFTMAX} with three or more classes)"
            )
        return cls(result.hessian, to_model.offset, -result.value)


def summarize_logistic(model: Any, information: Information, confidence: float) -> Summary:
    if information.hessian is None or information.offset is None:
        raise ValueError(f"This fit has no standard errors: {information.obstacle}.")
    weights = as_dense(model.coef_, "coef_")
    coef = np.column_stack([model.intercept_, weights]).astype(np.float64)
    with single_threaded_blas():
        errors = _standard_errors(information.hessian, information.offset, model.fit_intercept)
    coef = coef[:, 0 if model.fit_intercept else 1 :]
    names = [str(label) for label in model.classes_]
    binary = len(names) == 2
    return summarize(
        term_names(model),
        coef[0] if binary else coef[1:] - coef[0],
        errors[0] if binary else errors,
        confidence=confidence,
        statistics={
            "log-likelihood": information.log_likelihood,
            "AIC": 2 * (errors.size - information.log_likelihood),
        },
        outputs=[] if binary else [f"{name} against {names[0]}" for name in names[1:]],
    )


def _standard_errors(hessian: Doubles, offset: Doubles, fit_intercept: bool) -> Doubles:
    """Return a row for each class but the first, with the intercept in front."""
    n_scores = len(hessian) // (len(offset) + 1)
    terms, first = len(offset) + fit_intercept, int(n_scores > 1)
    blocks = hessian.reshape((len(offset) + 1, n_scores) * 2)[:terms, first:, :terms, first:]
    cholesky = Cholesky(blocks.reshape(terms * (n_scores - first), -1))
    if cholesky.singular:
        raise ValueError("This fit has no standard errors: its columns are collinear.")
    covariances = np.einsum(
        "ikjk->kij", cholesky.solve(np.eye(terms * (n_scores - first))).reshape(blocks.shape)
    )
    variances = np.einsum("kii->ki", covariances)
    if fit_intercept:
        origin = np.append(-offset, 1)
        variances = np.column_stack([covariances @ origin @ origin, variances[:, :-1]])
    return np.sqrt(variances)
