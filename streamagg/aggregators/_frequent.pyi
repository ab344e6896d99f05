import numpy as np
from numpy.typing import NDArray

from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column

def greatest(sizes: Ints, weights: Ints, n: int) -> tuple[Ints, NDArray[np.bool_]]: ...
def json_lists(sizes: Ints, column: Column) -> Column: ...
