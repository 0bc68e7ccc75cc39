"""From the parameters `metric`, `p` and `metric_params` to one name and its settings."""

import math
import warnings
from typing import Any, NamedTuple

from sklearn.metrics import DistanceMetric

from nearplane._validation.parameters import CALLABLE, instance_of, one_of, real
from nearplane.neighbors._boolean import BOOLEAN_METRICS

POWER = real(0, ends="(]")

TREE_METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine")
SCAN_METRICS = (*TREE_METRICS, "hamming")
SPARSE_METRICS = ("euclidean", "sqeuclidean", "manhattan", "cosine", "precomputed")
_OTHER_METRICS = (
    *("braycurtis", "canberra", "correlation", "haversine", "jensenshannon", "mahalanobis"),
    *("nan_euclidean", "precomputed", "pyfunc", "seuclidean", "sqeuclidean"),
)
ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
NAME_OF_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}

METRIC = (
    one_of(*sorted([*SCAN_METRICS, *BOOLEAN_METRICS, *_OTHER_METRICS, *ALIASES]))
    | CALLABLE
    | instance_of(DistanceMetric, "a DistanceMetric")
)


class EffectiveMetric(NamedTuple):
    """scikit-learn's `effective_metric_` and `effective_metric_params_`."""

    metric: Any
    params: dict[str, Any]

    @property
    def name(self) -> str:
        """The name that aliases stand for, or "callable"."""
        return ALIASES.get(self.metric, self.metric) if isinstance(self.metric, str) else "callable"


def effective_metric(metric: Any, p: float | None, params: Any) -> EffectiveMetric:
    params = dict(params or {})
    if "p" in params and p is not None:
        warnings.warn(
            "Parameter p is found in metric_params, so the estimator's own p is ignored. Set "
            "that one to None.",
            SyntaxWarning,
            stacklevel=5,
        )
    if metric == "pyfunc":
        if not callable(params.get("func")):
            raise ValueError("metric='pyfunc' needs metric_params={'func': a callable}.")
        return EffectiveMetric(params.pop("func"), params)
    if metric not in ("minkowski", "p"):
        return EffectiveMetric(metric, params)
    power = params.pop("p", p)
    POWER.check(power, "p", "the Minkowski metric")
    weights = params.pop("w", None)
    if weights is None and power in NAME_OF_POWER:
        return EffectiveMetric(NAME_OF_POWER[power], params)
    return EffectiveMetric("minkowski", {**params, "p": power, "w": weights})
