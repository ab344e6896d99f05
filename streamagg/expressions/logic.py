"""`and`, `or`, `not` and `is None`, with SQL's three values."""

import numpy as np

from streamagg.columns.column import BAD, FALSE, NULL, TRUE, Column


def connect(decisive: int, *truths: Column) -> Column:
    """`and` if FALSE is decisive, and `or` if TRUE is. It outweighs BAD, so a test can guard."""
    result = Column.blank(len(truths[0]))
    result.kinds[:] = FALSE + TRUE - decisive
    for kind in NULL, BAD, decisive:
        result.kinds[np.logical_or.reduce([each.kinds == kind for each in truths])] = kind
    return result


def negate(truths: Column) -> Column:
    return Column.of_truths(truths.kinds == FALSE)


def is_null(values: Column) -> Column:
    result = Column.of_truths(values.kinds == NULL)
    result.kinds[values.kinds == BAD] = BAD
    return result
