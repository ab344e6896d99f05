from streamagg.columns.arrays import Bytes, Ints
from streamagg.columns.column import Column

def fold(kinds: Bytes, cells: Ints, groups: Ints, numbers: Column, sign: int) -> None: ...
