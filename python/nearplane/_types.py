"""Names for the array types used throughout."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Doubles: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]

# What users pass as X or y: an array, a list, a data frame or a SciPy sparse matrix.
DataLike: TypeAlias = Any
# A validated X: C-contiguous float32 or float64, or a canonical SciPy CSR matrix of those.
Features: TypeAlias = Any
