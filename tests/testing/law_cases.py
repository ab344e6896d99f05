"""The samples and aggregators that the tests of the laws at scale share."""

import zlib

import pytest

from streamagg import Fold
from streamagg.testing import check_laws

NUMBERS = [{"x": n} for n in (3, 1, 4, 5, 9, 2, 6)]
USERS = [{"x": name} for name in ("ann", "bo", "cyrus")]


def cases(**named):
    return pytest.mark.parametrize(("aggregator", "samples"), named.values(), ids=named)


def failure(*arguments):
    with pytest.raises(AssertionError) as caught:
        check_laws(*arguments)
    return str(caught.value)


def merging(zero, state_of, comb, result=None, **options):
    return Fold(zero, lambda state, r: comb(state, state_of(r)), comb, result, **options)


def crc(value):
    return zlib.crc32(str(value).encode())
