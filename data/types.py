"""Aliases used throughout."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Json = dict[str, Any]
PathName = str | PathLike[str]
