import numpy as np
from numpy.typing import NDArray

from streamagg.columns.arrays import Ints

def sort_order(ranks: Ints, partitions: Ints, offsets: Ints) -> Ints: ...
def spanning(ends: NDArray[np.int32], order: Ints, vertices: int) -> NDArray[np.bool_]: ...
