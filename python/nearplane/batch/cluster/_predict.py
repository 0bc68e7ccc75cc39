"""Prediction over Dask collections."""

from typing import Any

import numpy as np
import pandas as pd

from nearplane._types import Array, DataLike
from nearplane.batch._model import TableModel
from nearplane.batch.cluster._blocks import is_frame, shared, whole_rows
from nearplane.batch.cluster._neighbors import ShardedNeighbors

_METHODS = ("predict", "predict_proba", "decision_function")


def predict(model: Any, X: DataLike, method: str = "predict") -> Any:
    """Apply a model to each block of `X`, lazily. Each worker receives the model once.

    Parameters
    ----------
    model : fitted estimator, TableModel, ShardedNeighbors, or the path of a model file
    X : Dask array or data frame of shape (n_samples, n_features)
    method : {"predict", "predict_proba", "decision_function"}, default="predict"

    Returns
    -------
    Dask array, series or data frame
        An array for an array. For a data frame the result has its index and partitions.
    """
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(_METHODS)}, not {method!r}.")
    if isinstance(model, ShardedNeighbors):
        return getattr(model, method)(X)
    X, model = whole_rows(X), TableModel.of(model)
    no_rows = model.call(method, model.blank_row())
    if not isinstance(no_rows, np.ndarray):
        raise ValueError(f"{method} gives a list for a model with several outputs; use predict.")
    no_rows = model.classes_[:0] if method == "predict" and model.labels else no_rows[:0]
    if is_frame(X):
        names = model.classes_ if method == "predict_proba" else None
        meta = _to_pandas(no_rows, X._meta.index, names)
        return X.map_partitions(_predict_partition, shared(model), method, names, meta=meta)
    chunks = (X.chunks[0], *no_rows.shape[1:])
    drop_axis = 1 if no_rows.ndim == 1 else None
    return X.map_blocks(
        _predict_block, shared(model), method, chunks=chunks, drop_axis=drop_axis, meta=no_rows
    )


def _predict_block(X: DataLike, model: TableModel, method: str) -> Array:
    if model.coding.fill is not None:
        return getattr(model, method)(X)
    if not X.shape[0]:
        return model.call(method, model.blank_row())[:0]
    return getattr(model.estimator, method)(X)


def _predict_partition(X: Any, model: TableModel, method: str, names: Any) -> Any:
    return _to_pandas(_predict_block(X, model, method), X.index, names)


def _to_pandas(values: Array, index: Any, names: Any) -> Any:
    if values.ndim == 2:
        return pd.DataFrame(values, index, names)
    dtype = "string" if values.dtype.kind in "OUT" else None
    return pd.Series(values, index, dtype=dtype, name="prediction")
