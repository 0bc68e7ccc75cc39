"""Names for the array types used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Doubles = NDArray[np.float64]
type Indices = NDArray[np.int64]
type Codes = NDArray[np.int32]

# What users pass as X or y: an array, a list, a data frame or a SciPy sparse matrix.
type DataLike = Any
# A validated X: C-contiguous float32 or float64, or a canonical SciPy CSR matrix of those.
type Features = Any
