from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column

def pick(
    places: Ints,
    held: Column,
    groups: Ints,
    offered: Column,
    times: Ints,
    partitions: Ints,
    offsets: Ints,
    last: bool,
) -> tuple[Ints, Ints]: ...
