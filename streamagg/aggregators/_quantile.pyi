from streamagg.aggregators._bags import Bags
from streamagg.columns.arrays import Floats, Ints

LAST_BUCKET: int

def widen(ranges: Floats, groups: Ints, numbers: Floats) -> Ints: ...
def quantiles(bags: Bags, ranges: Floats, groups: Ints, above: int, below: int) -> Floats: ...
