"""Generated problems for the suites of linear models."""

from typing import Any

import numpy as np


def correlated(n_rows: int, n_features: int, n_outputs: int = 1) -> tuple[Any, Any]:
    """Columns that share a few factors, and noisy linear functions of them."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((n_rows, 4)) @ rng.normal(size=(4, n_features))
    X = rng.standard_normal((n_rows, n_features), dtype=np.float32) + factors
    signal = X @ rng.normal(size=(n_features, n_outputs))
    Y = signal + 0.3 * signal.std() * rng.standard_normal(signal.shape)
    return X, Y[:, 0] if n_outputs == 1 else Y
