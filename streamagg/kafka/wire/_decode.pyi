import numpy as np
from numpy.typing import NDArray

from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column

def end_offset(data: bytes, offset: int) -> int: ...
def headers(data: bytes) -> NDArray[np.void]: ...
def records(
    data: bytes | memoryview, batches: NDArray[np.void]
) -> tuple[Column, Column, Ints, Ints, Column]: ...
