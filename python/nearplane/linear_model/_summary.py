"""Standard errors, tests and confidence intervals for the coefficients of a linear model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from nearplane._types import Doubles
from nearplane._validation.parameters import real


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The coefficients of a fitted model with their uncertainty. Print it for a table.

    Each array has the shape (n_terms,), or (n_outputs, n_terms) for a model with several outputs.

    Attributes
    ----------
    terms : tuple of str
        "intercept", if there is one, and then the names of the features.
    coef, std_error : ndarray
    score : ndarray
        `coef / std_error`: a t score, or a z score if `degrees_of_freedom` is None.
    p_value : ndarray
        Two-sided, for the hypothesis that the coefficient is zero.
    lower, upper : ndarray
        The ends of the confidence interval.
    confidence : float
    degrees_of_freedom : float or None
    statistics : dict
        Figures for the fit as a whole, each a number or an array with one for each output.
    outputs : tuple of str
        The names of the outputs, if there are several.
    """

    terms: tuple[str, ...]
    coef: Doubles
    std_error: Doubles
    score: Doubles
    p_value: Doubles
    lower: Doubles
    upper: Doubles
    confidence: float
    degrees_of_freedom: float | None
    statistics: Mapping[str, Any]
    outputs: tuple[str, ...]

    def __repr__(self) -> str:
        if self.coef.ndim == 1:
            return self._table(())
        tables = (f"{name}\n{self._table((i,))}" for i, name in enumerate(self.outputs))
        return "\n\n".join(tables)

    def _table(self, output: tuple[int, ...]) -> str:
        tail = 50 * (1 - self.confidence)
        columns = {
            "coef": (self.coef, ".6g"),
            "std error": (self.std_error, ".4g"),
            "z" if self.degrees_of_freedom is None else "t": (self.score, ".2f"),
            "p-value": (self.p_value, ".3g"),
            f"{tail:g}%": (self.lower, ".4g"),
            f"{100 - tail:g}%": (self.upper, ".4g"),
        }
        width = max(map(len, self.terms))
        lines = [term.ljust(width) for term in ("", *self.terms)]
        for heading, (values, style) in columns.items():
            cells = [heading, *(format(value, style) for value in values[output])]
            width = max(map(len, cells)) + 2
            lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
        for name, value in self.statistics.items():
            value = value[output] if np.ndim(value) else value
            lines.append(f"{name}: {value if isinstance(value, int) else format(value, '.6g')}")
        return "\n".join(lines)


def term_names(model: Any) -> list[str]:
    """The intercept of a fitted `model`, if it has one, and then its features."""
    names = getattr(model, "feature_names_in_", (f"x{j}" for j in range(model.n_features_in_)))
    return ["intercept"] * bool(model.fit_intercept) + list(names)


def summarize(
    terms: Sequence[str],
    coef: Doubles,
    std_error: Doubles,
    *,
    confidence: float,
    statistics: Mapping[str, Any],
    degrees_of_freedom: float | None = None,
    outputs: Sequence[str] = (),
) -> Summary:
    """Test each coefficient against zero, by Student's t or else by the normal distribution."""
    real(0, 1).check(confidence, "confidence", "summary")
    with np.errstate(divide="ignore", invalid="ignore"):  # An exact fit has no error.
        score = coef / std_error
    tail = (1 - confidence) / 2
    if degrees_of_freedom is None:
        p_value, quantile = 2 * special.ndtr(-np.abs(score)), -special.ndtri(tail)
    else:
        p_value = 2 * special.stdtr(degrees_of_freedom, -np.abs(score))
        quantile = -special.stdtrit(degrees_of_freedom, tail)
    return Summary(
        terms=tuple(terms),
        coef=coef,
        std_error=std_error,
        score=score,
        p_value=p_value,
        lower=coef - quantile * std_error,
        upper=coef + quantile * std_error,
        confidence=confidence,
        degrees_of_freedom=degrees_of_freedom,
        statistics=dict(statistics),
        outputs=tuple(outputs),
    )
