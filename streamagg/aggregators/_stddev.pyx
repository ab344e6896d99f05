"""Merging counts, means and sums of squared deviations, as Welford and Chan do."""

from libc.math cimport fabs, ilogb, ldexp
from libc.stdint cimport int64_t

from streamagg.columns.cells cimport *
from streamagg.columns.intrinsics cimport int128

cdef enum:
    AHEAD = 32  # rows whose cache misses overlap
    FARTHEST = 1000  # a scale is 2 to a power no farther from 0, so it is a normal float

cdef struct Moments:
    double count
    double scale  # what each number was multiplied by, so that no square overflows or vanishes
    double mean, rest  # the mean is their sum, since it may be far larger than the deviations
    double squares


cdef inline double scale_for(double number) noexcept nogil:
    return ldexp(1, -max(-FARTHEST, min(ilogb(number), FARTHEST)))


cdef inline void rescale(Moments* moments, double scale) noexcept nogil:
    cdef double ratio = scale / moments.scale
    moments.scale = scale
    moments.mean *= ratio
    moments.rest *= ratio
    moments.squares *= ratio * ratio


cdef inline void join(Moments* ours, Moments theirs) noexcept nogil:
    if not ours.count:
        ours[0] = theirs
        return
    if theirs.scale < ours.scale:
        rescale(ours, theirs.scale)
    elif theirs.scale > ours.scale:
        rescale(&theirs, ours.scale)
    cdef double gap = (theirs.mean - ours.mean) + (theirs.rest - ours.rest)
    cdef double step = gap * (theirs.count / (ours.count + theirs.count))
    ours.squares += theirs.squares + gap * step * ours.count
    ours.count += theirs.count
    step += ours.rest
    cdef double mean = ours.mean + step, taken = mean - ours.mean
    ours.rest = (ours.mean - (mean - taken)) + (step - taken)
    ours.mean = mean


def fold(double[:, ::1] moments, const int64_t[::1] groups, numbers, const double[::1] nearest):
    """Add a column of numbers, given the nearest float to each."""
    cdef Cells values = view(numbers)
    cdef Py_ssize_t row
    cdef Moments* ours
    cdef double scale, rest, number
    with nogil:
        for row in range(values.size):
            prefetch(&moments[groups[min(row + AHEAD, values.size - 1)], 0])
            if values.kinds[row] == NONE:
                continue
            ours, number, rest = <Moments*>&moments[groups[row], 0], nearest[row], 0
            if fabs(number) >= 2.0 ** 53 and values.kinds[row] == INT:
                rest = <double>(values.cells[row] - <int128>number)
            scale = ours.scale
            if not ours.count or fabs(number) * scale >= 2:
                scale = scale_for(number)
            join(ours, Moments(1, scale, number * scale, rest * scale, 0))


def merge(double[:, ::1] moments, const int64_t[::1] groups, const double[:, ::1] other):
    cdef Py_ssize_t i
    with nogil:
        for i in range(groups.shape[0]):
            if other[i, 0]:
                join(<Moments*>&moments[groups[i], 0], (<const Moments*>&other[i, 0])[0])
