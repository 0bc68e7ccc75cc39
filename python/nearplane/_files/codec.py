"""Between a model's state and JSON with arrays set aside.

JSON's own values stand for themselves. Anything else is an object with one key, its kind.
Decoding builds only the kinds listed here, so a file cannot name code to run.
"""

import dataclasses
import inspect
import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from nearplane._files.archive import PLAIN_KINDS
from nearplane._state import Persistent, persistent_classes
from nearplane._types import Array
from nearplane._validation.sparse import is_well_formed
from nearplane._version import __version__

_MODEL_PACKAGES = ("linear_model", "svm", "neighbors", "batch._model")
_SPARSE_CLASSES = {"csr_matrix": sparse.csr_matrix, "csr_array": sparse.csr_array}


class Encoder:
    """Encodes values, collecting their arrays by member name in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[int, str] = {}

    def encode(self, value: Any, where: str) -> Any:
        """`where` names the value in the error for one that cannot be stored."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return [self.encode(item, where) for item in value]
        tag, parts = self._take_apart(value, where)
        return {tag: parts}

    def _take_apart(self, value: Any, where: str) -> tuple[str, Any]:
        def each(*parts: Any) -> Any:
            return self.encode(list(parts), where)

        kind = type(value)
        if isinstance(value, Persistent) and persistent_classes.get(kind.__name__) is kind:
            state = value.__getstate__().items()
            return "object", [kind.__name__, {k: self.encode(v, f"{where}.{k}") for k, v in state}]
        if kind is tuple:
            return "tuple", each(*value)
        if kind is dict:
            return "dict", [each(*item) for item in value.items()]
        if kind is range:
            return "range", [value.start, value.stop, value.step]
        if isinstance(value, np.ma.MaskedArray):
            return "masked", each(value.data, np.ma.getmaskarray(value))
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            return "objects", each(list(value.shape), value.ravel().tolist())
        if isinstance(value, np.ndarray) and value.dtype.kind in PLAIN_KINDS:
            name = self._names.setdefault(id(value), f"{len(self.arrays)}.npy")
            self.arrays[name] = value
            return "array", name
        if isinstance(value, np.generic):
            return "scalar", self.encode(np.asarray(value), where)
        if kind in _SPARSE_CLASSES.values():
            return "csr", each(kind.__name__, value.shape, value.data, value.indices, value.indptr)
        if kind is np.random.RandomState:
            return "random_state", self.encode(value.get_state(legacy=False), where)
        if kind.__module__.startswith("sklearn.") and kind is _splitter_class(kind.__name__):
            # The repeated splitters keep n_splits in `cvargs`.
            known = {**vars(value), **getattr(value, "cvargs", {})}
            names = inspect.signature(kind).parameters
            return "splitter", each(kind.__name__, {name: known[name] for name in names})
        what = "code" if callable(value) else f"a {kind.__module__}.{kind.__qualname__}"
        raise ValueError(
            f"Cannot save {where}: it is {what}, which a model file does not hold. Use pickle "
            "for this model."
        )


def decode(node: Any, read_array: Callable[[str], Array]) -> Any:
    if isinstance(node, list):
        return [decode(item, read_array) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, parts),) = node.items()
    if tag == "array":
        return read_array(parts)
    if tag == "object":
        name, state = parts
        return _build_object(name, {key: decode(item, read_array) for key, item in state.items()})
    return _BUILDERS[tag](decode(parts, read_array))


def _listed(items: Any) -> list[Any]:
    """A range in a list's place would unfold a few bytes of a file into gigabytes."""
    if type(items) is not list:
        raise TypeError(f"a list is a {type(items).__name__}")
    return items


def _build_object(name: str, state: dict[str, Any]) -> Persistent:
    for package in _MODEL_PACKAGES:
        if name not in persistent_classes:
            import_module(f"nearplane.{package}")
    if (kind := persistent_classes.get(name)) is None:
        raise ValueError(f"it holds a {name!r}, which nearplane {__version__} does not have")
    instance = kind.__new__(kind)
    instance.__setstate__(state)
    if dataclasses.is_dataclass(kind):
        instance.__getstate__()  # Fails if a field is missing.
    return instance


def _build_objects(shape: list[int], items: list[Any]) -> Array:
    return np.fromiter(_listed(items), dtype=object, count=len(items)).reshape(_listed(shape))


def _arrays(*parts: Any) -> Any:
    if not all(type(part) is np.ndarray for part in parts):
        raise TypeError("an array is something else")
    return parts


def _build_csr(kind: str, shape: tuple[int, int], data: Any, indices: Any, starts: Any) -> Any:
    matrix = _SPARSE_CLASSES[kind](_arrays(data, indices, starts), shape=shape)
    if not is_well_formed(matrix):
        raise ValueError("a sparse matrix has indices out of range")
    return matrix


def _build_random_state(state: dict[str, Any]) -> np.random.RandomState:
    kind = getattr(np.random, state["bit_generator"])
    # NumPy does not check the position, and would read outside the key.
    inside = 0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    if not (issubclass(kind, np.random.BitGenerator) and inside):
        raise ValueError("a random generator has an impossible state")
    generator = np.random.RandomState(kind(0))
    generator.set_state(state)
    return generator


def _splitter_class(name: str) -> Any:
    kind = vars(import_module("sklearn.model_selection")).get(name)
    return kind if hasattr(kind, "get_n_splits") else None


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": lambda items: tuple(_listed(items)),
    "dict": lambda pairs: dict(map(_listed, _listed(pairs))),
    "range": lambda parts: range(*parts),
    "masked": lambda parts: np.ma.MaskedArray(*_arrays(*parts)),
    "objects": lambda parts: _build_objects(*parts),
    "scalar": lambda array: array[()],
    "csr": lambda parts: _build_csr(*parts),
    "random_state": _build_random_state,
    "splitter": lambda parts: _splitter_class(parts[0])(**parts[1]),
}
