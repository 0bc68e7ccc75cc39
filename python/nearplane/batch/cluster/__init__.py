"""Fitting and predicting on Dask arrays and data frames. Needs the `dask` extra."""

from nearplane._extras import require_extra

require_extra("dask", "dask", "distributed")

from nearplane.batch.cluster._fit import fit  # noqa: E402
from nearplane.batch.cluster._neighbors import ShardedNeighbors  # noqa: E402
from nearplane.batch.cluster._predict import predict  # noqa: E402

__all__ = ["ShardedNeighbors", "fit", "predict"]
