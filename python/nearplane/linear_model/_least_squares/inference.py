"""Standard errors of an ordinary least-squares fit."""

from typing import Any

import numpy as np

from nearplane._types import Doubles
from nearplane.linear_model._least_squares.basis import Basis, basis_from_state
from nearplane.linear_model._least_squares.factors import column_norms, solve_triangular
from nearplane.linear_model._least_squares.state import LeastSquaresState
from nearplane.linear_model._summary import Summary, summarize, term_names


def summarize_fit(model: Any, state: LeastSquaresState, confidence: float) -> Summary:
    terms, width = term_names(model), state.n_features
    freedom = state.n_rows - len(terms)
    if freedom < 1:
        raise ValueError(
            f"Standard errors need more rows than terms; got {state.n_rows} for {len(terms)}."
        )
    basis = basis_from_state(state, 0)
    if min(len(basis.kept), model.rank_) < width:
        redundant = [terms[j - width] for j in np.setdiff1d(range(width), basis.kept)]
        raise ValueError(
            f"There are no standard errors, as X has rank {model.rank_} for {width} columns. Drop "
            f"those that are constant or follow from the others: {redundant or 'lower tol'}."
        )
    residual_std = basis.residual_norms / freedom**0.5
    with np.errstate(invalid="ignore", divide="ignore"):  # A constant target.
        unexplained = (basis.residual_norms / basis.norms[width:]) ** 2
    coef = np.atleast_2d(model.coef_).astype(np.float64)
    coef = np.column_stack([np.broadcast_to(model.intercept_, len(coef)), coef])
    output: Any = 0 if model.coef_.ndim == 1 else slice(None)
    return summarize(
        terms,
        coef[output, -len(terms) :],
        np.outer(residual_std, _unit_errors(basis))[output, -len(terms) :],
        confidence=confidence,
        degrees_of_freedom=freedom,
        statistics={
            "n_samples": state.n_rows,
            "residual_std": residual_std[output],
            "r_squared": 1 - unexplained[output],
            "adjusted_r_squared": 1 - unexplained[output] * (freedom + width) / freedom,
        },
        outputs=[f"y{i}" for i in range(len(coef))] if model.coef_.ndim == 2 else (),
    )


def _unit_errors(basis: Basis) -> Doubles:
    """The standard errors of the intercept and the coefficients, for noise of variance one.

    That of c' coef is the norm of R^-T c, and the intercept is the mean of y less mean' coef.
    """
    kept = basis.kept
    combinations = np.column_stack([(basis.shift + basis.offset)[kept], np.eye(len(kept))[kept]])
    scaled = combinations / basis.norms[kept, None]
    errors = column_norms(solve_triangular(basis.R, scaled, transposed=True))
    errors[0] = np.hypot(errors[0], basis.total_weight**-0.5)
    return errors
