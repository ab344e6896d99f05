import numpy as np
from numpy.typing import NDArray

def outside(
    hull: NDArray[np.complex128], xs: NDArray[np.float64], ys: NDArray[np.float64]
) -> NDArray[np.complex128]: ...
def wrap(ordered: NDArray[np.complex128]) -> NDArray[np.complex128]: ...
