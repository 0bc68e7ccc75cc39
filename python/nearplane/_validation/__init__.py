"""Checks of users' input, made once so that both back ends fail alike."""

from nearplane._validation.features import (
    check_features,
    check_matrix,
    map_blocks,
    require_finite,
)
from nearplane._validation.sparse import as_dense
from nearplane._validation.targets import check_targets, encode_labels, flat_targets, target_array
from nearplane._validation.weights import check_sample_weight, class_weights

__all__ = [
    "as_dense",
    "check_features",
    "check_matrix",
    "check_sample_weight",
    "check_targets",
    "class_weights",
    "encode_labels",
    "flat_targets",
    "map_blocks",
    "require_finite",
    "target_array",
]
