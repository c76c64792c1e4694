"""The array types that plugins exchange with the framework: one element a node."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Rows = slice | NDArray[np.intp]
