"""Functions of text, on Arrow's kernels. Arrow is slow to import, so this is imported on use."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamagg.columns.arrays import Ints
from streamagg.columns.arrow import from_arrow, to_arrow
from streamagg.columns.column import BAD, JSON, LONGEST_VALUE, TEXT, Column
from streamagg.columns.json.exact import json_texts
from streamagg.columns.text.numerals import NUMBER

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_KERNELS = {
    operator.eq: pc.equal,
    operator.lt: pc.less,
    operator.le: pc.less_equal,
    operator.gt: pc.greater,
    operator.ge: pc.greater_equal,
}


def as_arrow(texts: Column) -> pa.Array:
    return to_arrow(texts).cast(pa.large_string())  # no rows have no type


def compare_texts(test: Callable[[Any, Any], Any], a: Column, b: Column) -> NDArray[np.bool_]:
    return np.asarray(_KERNELS[test](as_arrow(a), as_arrow(b)))


def resemble_numbers(texts: Column) -> NDArray[np.bool_]:
    """Under either decimal mark."""
    return np.asarray(pc.match_substring_regex(as_arrow(texts), "|".join(NUMBER.values())))


def lower(texts: Column) -> Column:
    return from_arrow(pc.utf8_lower(as_arrow(texts)))


def upper(texts: Column) -> Column:
    """Arrow maps each letter to one, and so would not give SS for a sharp s."""
    array = as_arrow(texts)
    others = np.flatnonzero(~np.asarray(pc.string_is_ascii(array)))
    wide = Column.of([text.upper() for text in texts.take(others).to_list()])
    return from_arrow(pc.ascii_upper(array)).replace(others, wide)


def trim(texts: Column) -> Column:
    return from_arrow(pc.utf8_trim(as_arrow(texts), _SPACES))


def text(values: Column) -> Column:
    """Any but text is spelt as in JSON."""
    if not (others := values.kinds != TEXT).any():
        return values
    return Column.of_parts(
        len(values), [(slice(None), values), (others, json_texts(values.take(others)))]
    )


def concat(*parts: Column) -> Column:
    arrays = (as_arrow(text(part)) for part in parts)
    return from_arrow(pc.binary_join_element_wise(*arrays, _large("")))


def _large(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def starts_with(texts: Column, starts: Column) -> Column:
    return _test(pc.starts_with, str.startswith, texts, starts)


def ends_with(texts: Column, ends: Column) -> Column:
    return _test(pc.ends_with, str.endswith, texts, ends)


def _test(kernel: Any, plain: Callable[[str, str], bool], texts: Column, parts: Column) -> Column:
    if parts.cells.min() < parts.cells.max():  # Arrow takes only a constant
        return Column.of([*map(plain, texts.to_list(), parts.to_list())])
    return Column.of_truths(np.asarray(kernel(as_arrow(texts), parts.take(slice(1)).to_list()[0])))


def sliced(texts: Column, start: int, stop: int) -> Column:
    start, stop = (min(max(bound, -LONGEST_VALUE), LONGEST_VALUE) for bound in (start, stop))
    return from_arrow(pc.utf8_slice_codeunits(as_arrow(texts), start, stop))


def pieces(texts: Column, separator: str) -> tuple[Column, Ints]:
    """All the pieces, and how many each text has."""
    lists = pc.split_pattern(as_arrow(texts), separator)
    return from_arrow(lists.flatten()), np.asarray(lists.value_lengths(), np.int64)


def split(separator: str, texts: Column) -> Column:
    found, counts = pieces(texts, separator)
    lists = pa.LargeListArray.from_arrays(
        np.append(0, np.cumsum(counts)), as_arrow(json_texts(found))
    )
    joined = pc.binary_join(lists, _large(","))
    arrays = from_arrow(pc.binary_join_element_wise(_large("["), joined, _large("]"), _large("")))
    arrays.kinds[:] = JSON
    return arrays


def length(values: Column) -> Column:
    """Of text, in code points; of an array or an object, in members."""
    texts, nested = values.kinds == TEXT, values.kinds == JSON
    result = Column.of_numbers(np.zeros(len(values), np.int64))
    result.cells[texts] = np.asarray(pc.utf8_length(as_arrow(values.take(texts))))
    result.cells[nested] = [*map(len, values.take(nested).to_list())]
    result.kinds[~(texts | nested)] = BAD
    return result


def have_part(texts: Column, part: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring(as_arrow(texts), part))


def mentions(values: Column, part: str) -> NDArray[np.bool_]:
    """Whether each value holds `part`, in any letter case. Any but text is spelt as JSON."""
    return np.asarray(pc.match_substring(as_arrow(text(values)), part, ignore_case=True))
