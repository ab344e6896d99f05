import numpy as np
from numpy.typing import NDArray

from streamagg.columns.column import Column

def read(values: Column) -> tuple[Column, NDArray[np.bool_]]: ...
