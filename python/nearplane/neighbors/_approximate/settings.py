"""What a user can ask of an approximate index."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from nearplane._validation.parameters import Rule, integer
from nearplane.neighbors._approximate.partitioners import MAX_HYPERPLANES

SETTINGS: Mapping[str, Mapping[str, Rule]] = {
    "lsh": {
        "n_bits": integer(1, MAX_HYPERPLANES),
        "n_tables": integer(1, 64),
        "n_probes": integer(1),
    },
    "prototypes": {"n_cells": integer(1), "n_probes": integer(1)},
    "truncated_tree": {"depth": integer(0, 62), "n_probes": integer(1)},
}
APPROXIMATE_ALGORITHMS = tuple(SETTINGS)
APPROXIMATE_METRICS = ("cosine", "euclidean", "hamming")


class Approximation(NamedTuple):
    algorithm: str
    target_recall: float
    settings: Mapping[str, int]
    random_state: Any

    def cell_count(self, n_rows: int) -> int:
        bits = self.settings.get("depth", self.settings.get("n_bits"))
        usual = round(1.5 * math.sqrt(n_rows))
        return min(self.settings.get("n_cells", usual) if bits is None else 2**bits, n_rows)


def check_settings(algorithm: str, settings: Mapping[str, Any] | None) -> dict[str, int]:
    rules, settings = SETTINGS.get(algorithm, {}), settings or {}
    for name, value in settings.items():
        if name not in rules:
            raise ValueError(
                f"algorithm_params has the key {name!r}, but algorithm={algorithm!r} takes "
                f"{', '.join(rules) or 'none'}."
            )
        rules[name].check(value, name, "algorithm_params")
    return {name: int(value) for name, value in settings.items()}
