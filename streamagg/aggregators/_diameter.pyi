import numpy as np
from numpy.typing import NDArray

def farthest(vertices: NDArray[np.float64]) -> list[list[float]]: ...
