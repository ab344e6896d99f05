"""The loops of the convex hull. hull.py says how points and hulls are laid out."""

from libc.math cimport INFINITY, isfinite

from streamagg.aggregators.orientation cimport Point, turn

import numpy as np

cdef enum:
    SAMPLE = 64  # vertices looked at for a box, so that a small batch never reads a whole hull

cdef struct Box:
    double left, right, bottom, top


cdef inline Point* as_points(const double complex[::1] array) noexcept nogil:
    return <Point*>&array[0]


cdef Point corner(const Point* hull, Py_ssize_t size, double dx, double dy) noexcept nogil:
    """A vertex that lies far out in the direction (dx, dy)."""
    cdef Point best = hull[0]
    cdef Py_ssize_t i = 0
    while i < size:
        if dx * (hull[i].x - best.x) + dy * (hull[i].y - best.y) > 0:
            best = hull[i]
        i += 1 + size // SAMPLE
    return best


cdef Box inner_box(const Point* hull, Py_ssize_t size) noexcept nogil:
    """A box, perhaps empty, whose every point has a vertex in each of its four quadrants.

    That puts it within the hull whichever vertices are picked, so rounding here does no harm.
    """
    if not size:
        return Box(INFINITY, -INFINITY, INFINITY, -INFINITY)
    cdef double width = corner(hull, size, 1, 0).x - corner(hull, size, -1, 0).x
    cdef double height = corner(hull, size, 0, 1).y - corner(hull, size, 0, -1).y
    cdef Point ne = corner(hull, size, height, width), nw = corner(hull, size, -height, width)
    cdef Point se = corner(hull, size, height, -width), sw = corner(hull, size, -height, -width)
    return Box(max(nw.x, sw.x), min(ne.x, se.x), max(sw.y, se.y), min(nw.y, ne.y))


cdef inline bint covers(const Point* hull, Py_ssize_t size, Point point) noexcept nogil:
    """Whether the point is in one of the triangles that fan out from the first vertex."""
    if size < 3 or turn(hull[0], hull[1], point) < 0 or turn(hull[0], hull[size - 1], point) > 0:
        return False
    cdef Py_ssize_t half, first = 1, triangles = size - 2
    while triangles > 1:
        half = triangles // 2
        first += half * (turn(hull[0], hull[first + half], point) >= 0)
        triangles -= half
    return turn(hull[first], hull[first + 1], point) >= 0


def outside(const double complex[::1] hull, const double[:] xs, const double[:] ys):
    """The finite points, less those that the hull shows to be of no use."""
    result = np.empty(xs.shape[0], np.complex128)
    cdef Point* kept = as_points(result)
    cdef const Point* vertices = as_points(hull)
    cdef Py_ssize_t row, count = 0
    cdef double x, y
    cdef Box box
    with nogil:
        box = inner_box(vertices, hull.shape[0])
        for row in range(xs.shape[0]):
            x, y = xs[row], ys[row]
            if box.left <= x <= box.right and box.bottom <= y <= box.top:
                continue
            if isfinite(x) and isfinite(y) and not covers(vertices, hull.shape[0], Point(x, y)):
                kept[count] = Point(x + 0.0, y + 0.0)  # -0.0 is 0.0
                count += 1
    return result[:count]


cdef Py_ssize_t chain(
    const Point* points, Py_ssize_t size, Py_ssize_t step, Point* out
) noexcept nogil:
    """Write the path from the first point to the last that only turns left. Returns its length."""
    cdef Py_ssize_t i, length = 0
    cdef Point point
    for i in range(size):
        point = points[i * step]
        if length and point.x == out[length - 1].x and point.y == out[length - 1].y:
            continue
        while length >= 2 and turn(out[length - 2], out[length - 1], point) <= 0:
            length -= 1
        out[length] = point
        length += 1
    return length


def wrap(const double complex[::1] ordered):
    """The hull of finite points in sorted order, by Andrew's monotone chain."""
    cdef Py_ssize_t size = ordered.shape[0], count
    result = np.empty(2 * size, np.complex128)
    cdef const Point* points = as_points(ordered)
    cdef Point* out = as_points(result)
    with nogil:
        count = chain(points, size, 1, out)
        if count > 1:  # each chain ends where the other starts
            count += chain(points + size - 1, size, -1, out + count - 1) - 2
    return result[:count].copy()
