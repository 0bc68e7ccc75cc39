"""`cv_results_`, and the choice of the best candidate."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from nearplane._types import Array, Doubles


def tabulate(candidates: list[dict[str, Any]], scores: Mapping[str, Doubles]) -> dict[str, Any]:
    """Lay out scores of shape (candidates, folds) as GridSearchCV does."""
    results: dict[str, Any] = {
        f"param_{name}": _column([candidate[name] for candidate in candidates])
        for name in candidates[0]
    }
    results["params"] = candidates
    for name, table in scores.items():
        results.update((f"split{i}_test_{name}", column) for i, column in enumerate(table.T))
        results[f"mean_test_{name}"] = mean = table.mean(axis=1)
        with np.errstate(invalid="ignore"):  # An infinite score has no deviation.
            results[f"std_test_{name}"] = table.std(axis=1)
        # Equal scores share the best of their ranks, and NaN sorts last.
        results[f"rank_test_{name}"] = np.searchsorted(np.sort(-mean), -mean).astype(np.int32) + 1
    return results


def best_index(results: dict[str, Any], refit: Any, name: str) -> int:
    """The candidate that a callable `refit` picks, or else the first with the highest score."""
    if not callable(refit):
        return int(results[f"rank_test_{name}"].argmin())
    index, count = refit(results), len(results["params"])
    if not (isinstance(index, int | np.integer) and 0 <= index < count):
        raise ValueError(f"refit must return an int from 0 to {count - 1}, but gave {index!r}.")
    return int(index)


def _column(values: list[Any]) -> Array:
    if all(isinstance(value, Real) for value in values):
        return np.array(values)
    return np.fromiter(values, object, len(values))
