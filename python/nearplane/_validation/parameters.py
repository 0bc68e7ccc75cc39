"""Rules for parameter values. Combine them with `|`: `real(0) | one_of("scale", "auto")`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. Like scikit-learn's, it is both kinds of error."""


@dataclass(frozen=True)
class Rule:
    accepts: Callable[[Any], bool]
    description: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.description} or {other.description}",
        )

    def check(self, value: object, name: str, owner: str) -> None:
        if not self.accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {self.description}. "
                f"Got {value!r} instead."
            )


def instance_of(kinds: type | tuple[type, ...], description: str) -> Rule:
    return Rule(lambda value: isinstance(value, kinds), description)


def one_of(*options: str) -> Rule:
    description = ", ".join(map(repr, options))
    return Rule(
        lambda value: isinstance(value, str) and value in options,
        f"one of {description}" if len(options) > 1 else description,
    )


def integer(low: float = -math.inf, high: float = math.inf) -> Rule:
    """An integer from `low` to `high`, inclusive, that fits 64 bits."""
    description = "an int"
    if math.isfinite(low):
        description += f" from {low} to {high}" if math.isfinite(high) else f" of at least {low}"
    low, high = max(low, -(2**63)), min(high, 2**63 - 1)
    return Rule(lambda v: isinstance(v, int | np.integer) and low <= int(v) <= high, description)


def real(
    low: float = -math.inf, high: float = math.inf, ends: Literal["()", "[)", "(]", "[]"] = "()"
) -> Rule:
    """A number in an interval: `real(0)` is positive and finite, `real(0, ends="[)")` admits 0."""

    def accepts(value: Any) -> bool:
        return isinstance(value, int | float | np.integer | np.floating) and bool(
            low < value < high
            or (ends[0] == "[" and value == low)
            or (ends[1] == "]" and value == high)
        )

    return Rule(accepts, f"a float in the range {ends[0]}{low}, {high}{ends[1]}")


NONE = Rule(lambda value: value is None, "None")
CALLABLE = Rule(callable, "a callable")
BOOLEAN = instance_of((bool, np.bool_), "a bool")
DICT = instance_of(dict, "a dict")
VERBOSE = integer(0) | BOOLEAN
N_JOBS = (
    Rule(lambda value: isinstance(value, int | np.integer) and value != 0, "a nonzero int") | NONE
)
CLASS_WEIGHT = DICT | one_of("balanced") | NONE
RANDOM_STATE = integer(0, 2**32 - 1) | instance_of(np.random.RandomState, "a RandomState") | NONE
