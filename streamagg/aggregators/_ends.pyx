"""Keeping each group's earliest or latest place: a time, a partition and an offset."""

from libc.stdint cimport int64_t

from streamagg.columns.cells cimport *

import numpy as np

cdef enum:
    TIME = 0
    PARTITION = 1
    OFFSET = 2
    FRESH = 3  # during a call: one more than the row of a value not yet stored


def pick(
    int64_t[:, ::1] places, held, const int64_t[::1] groups, offered, offered_places, bint last
):
    """Weigh each value that is not null. Of two at one place, the one offered later is later.

    Returns the groups whose value changed, and the row of each one's new value.
    """
    cdef Cells old = view(held), new = view(offered)
    cdef const int64_t[:] times, partitions, offsets
    times, partitions, offsets = offered_places
    changed_array = np.empty((2, groups.shape[0]), np.int64)
    cdef int64_t[:, ::1] changed = changed_array
    cdef Py_ssize_t row, at, changes = 0
    cdef int64_t* ours
    cdef bint later
    with nogil:
        for row in range(groups.shape[0]):
            if new.kinds[row] == NONE:
                continue
            ours = &places[groups[row], 0]
            if times[row] != ours[TIME]:
                later = times[row] > ours[TIME]
            elif partitions[row] != ours[PARTITION]:
                later = partitions[row] > ours[PARTITION]
            else:
                later = offsets[row] >= ours[OFFSET]
            if later == last or (old.kinds[groups[row]] == NONE and not ours[FRESH]):
                changed[0, changes] = groups[row]
                changes += not ours[FRESH]
                ours[TIME], ours[PARTITION] = times[row], partitions[row]
                ours[OFFSET], ours[FRESH] = offsets[row], row + 1
        for at in range(changes):
            changed[1, at] = places[changed[0, at], FRESH] - 1
            places[changed[0, at], FRESH] = 0
    return changed_array[0, :changes], changed_array[1, :changes]
