"""Boyer and Moore's vote, for many groups at once."""

from libc.stdint cimport int64_t

from streamagg.columns.cells cimport *

import numpy as np

cdef enum:
    LEAD = 0
    SEEN = 1
    TOTAL = 2
    FRESH = 3  # during a call: one more than the row of a candidate not yet stored


def vote(int64_t[:, ::1] tallies, candidates, const int64_t[::1] groups, ballots, weights):
    """Count ballots, which are encoded keys. Each has a tally in `weights`, or else is one vote.

    Returns the groups whose candidate changed, and the row of each one's new candidate.
    """
    cdef Cells held = view(candidates), cast = view(ballots)
    cdef const int64_t[:, ::1] theirs = np.ones((1, 3), np.int64) if weights is None else weights
    cdef Py_ssize_t row, at, changes = 0, step = weights is not None
    changed_array = np.empty((2, groups.shape[0]), np.int64)
    cdef int64_t[:, ::1] changed = changed_array
    cdef int64_t* ours
    cdef const int64_t* other
    cdef const Cells* home
    with nogil:
        for row in range(groups.shape[0]):
            ours, other = &tallies[groups[row], 0], &theirs[row * step, 0]
            if not other[TOTAL]:
                continue
            home = &cast if ours[FRESH] else &held
            at = ours[FRESH] - 1 if ours[FRESH] else groups[row]
            if (
                home.kinds[at] == BYTES
                and length_at(home, at) == length_at(&cast, row)
                and same(bytes_at(home, at), bytes_at(&cast, row), length_at(&cast, row))
            ):
                ours[LEAD] += other[LEAD]
                ours[SEEN] += other[SEEN]
            elif ours[TOTAL] and ours[LEAD] >= other[LEAD]:
                ours[LEAD] -= other[LEAD]
            else:
                changed[0, changes] = groups[row]
                changes += not ours[FRESH]
                ours[LEAD], ours[SEEN], ours[FRESH] = other[LEAD] - ours[LEAD], other[SEEN], row + 1
            ours[TOTAL] += other[TOTAL]
        for at in range(changes):
            changed[1, at] = tallies[changed[0, at], FRESH] - 1
            tallies[changed[0, at], FRESH] = 0
    return changed_array[0, :changes], changed_array[1, :changes]
