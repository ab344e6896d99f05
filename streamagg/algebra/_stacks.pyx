"""A Python object for each group's state, and the loops that call a user's code on them.

A `comb` may cost as much as both its sides, so merging small states one by one into a large one
would be quadratic. They wait on a stack instead, and merge with others of as many pieces, as the
digits of a binary counter carry. A state of a few numbers has nothing to wait for.

If the user's `comb` raises, both its states are still there.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from streamagg.columns.cells cimport prefetch

import numpy as np

from streamagg.columns.arrays import grown

cdef extern from "Python.h":
    PyObject* PyList_GET_ITEM(object, Py_ssize_t)

cdef enum:
    FEW = 16  # numbers in a state
    AHEAD = 8  # rows

cdef object NOTHING = object()


cpdef object returned(new, old, str function):
    if new is None and isinstance(old, (list, dict, set)):
        raise TypeError(f"{function} returned None; it must return the state")
    return new


cdef inline bint is_number(value) noexcept:
    return type(value) is int or type(value) is float or value is None or type(value) is bool


cdef Py_ssize_t numbers_in(state) except -2:
    """How many numbers the state has, or -1 if it has many, or has anything else."""
    if is_number(state):
        return 1
    if type(state) is tuple:
        if len(<tuple>state) > FEW:
            return -1
        for member in <tuple>state:
            if not is_number(member):
                return -1
        return len(<tuple>state)
    if (type(state) is not list and type(state) is not dict) or len(state) > FEW:
        return -1
    for member in (<dict>state).values() if type(state) is dict else state:
        if not is_number(member):
            return -1
    return len(state)


cdef class Stacks:
    cdef list tops
    cdef int64_t[::1] pieces  # that each top was merged from
    cdef object pieces_array
    cdef dict under  # by group, the (pieces, state) under its top, if there are any
    cdef readonly Py_ssize_t merging  # the group that `comb` was last called for

    def __init__(self, list states=None):
        self.tops, self.under = states or [], {}
        self.pieces = self.pieces_array = np.ones(len(self.tops), np.int64)

    def __len__(self):
        return len(self.tops)

    def grow(self, Py_ssize_t size):
        if size > len(self.tops):
            self.pieces = self.pieces_array = grown(self.pieces_array, size)
            self.tops.extend([NOTHING] * (size - len(self.tops)))

    cdef inline void look_ahead(self, const int64_t* groups, Py_ssize_t left) noexcept:
        if left > AHEAD:
            prefetch(PyList_GET_ITEM(self.tops, groups[AHEAD]))
            prefetch(&self.pieces[groups[AHEAD]])

    def seq(self, const int64_t[::1] groups, inputs, zero, seq):
        """Fold input i into the state of `groups[i]`, unless it is None."""
        cdef Py_ssize_t row = 0, group
        for each in inputs:
            group = groups[row]
            self.look_ahead(&groups[row], groups.shape[0] - row)
            row += 1
            if each is None:
                continue
            state = self.tops[group]
            if state is NOTHING:
                state, self.pieces[group] = zero(), 1
            self.tops[group] = returned(seq(state, each), state, "seq")

    def comb(self, const int64_t[::1] groups, Stacks other not None, comb):
        """Take the other's state i into that of `groups[i]`."""
        cdef Py_ssize_t row, group
        if groups.shape[0] != len(other.tops):
            raise ValueError("expected a group for each state")
        for row in range(groups.shape[0]):
            group = groups[row]
            self.look_ahead(&groups[row], groups.shape[0] - row)
            if other.under and row in other.under:
                while waiting := other.under[row]:
                    self.push(group, *waiting.pop(0))
                    self.carry(group, comb, False)
                del other.under[row]
            a, b = self.tops[group], other.tops[row]
            if b is NOTHING:
                continue
            if a is NOTHING:
                self.tops[group], self.pieces[group] = b, other.pieces[row]
                other.tops[row] = NOTHING
            elif self.pieces[group] <= other.pieces[row] or 0 <= numbers_in(a) <= numbers_in(b):
                self.merging = group
                self.tops[group] = returned(comb(a, b), a, "comb")
                self.pieces[group] += other.pieces[row]
                other.tops[row] = NOTHING
                if self.under:
                    self.carry(group, comb, False)
            else:
                self.push(group, other.pieces[row], b)
                other.tops[row] = NOTHING

    def push(self, Py_ssize_t group, int64_t pieces, state):
        if self.tops[group] is not NOTHING:
            self.under.setdefault(group, []).append((self.pieces[group], self.tops[group]))
        self.tops[group], self.pieces[group] = state, pieces

    cdef int carry(self, Py_ssize_t group, comb, bint all_the_way) except -1:
        cdef list waiting = self.under.get(group)
        cdef int64_t pieces
        while waiting:
            pieces, state = waiting[len(waiting) - 1]
            if pieces > self.pieces[group] and not all_the_way:
                break
            self.merging = group
            self.tops[group] = returned(comb(state, self.tops[group]), state, "comb")
            self.pieces[group] += pieces
            waiting.pop()
            if not waiting:
                del self.under[group]
        return 0

    def settle(self, const int64_t[::1] groups, comb):
        """Merge all that waits on these stacks."""
        cdef Py_ssize_t row
        for row in range(groups.shape[0] if self.under else 0):
            self.carry(groups[row], comb, True)

    def states(self, const int64_t[::1] groups, zero):
        """Of groups that are settled."""
        cdef Py_ssize_t row
        cdef list states = []
        for row in range(groups.shape[0]):
            state = self.tops[groups[row]]
            states.append(zero() if state is NOTHING else state)
        return states

    def held(self, Py_ssize_t group):
        """All the states of one group, settled or not."""
        tops = [] if self.tops[group] is NOTHING else [self.tops[group]]
        return tops + [state for _, state in self.under.get(group, ())]

    def clear(self, const int64_t[::1] groups):
        cdef Py_ssize_t row
        for row in range(groups.shape[0]):
            self.tops[groups[row]] = NOTHING
            self.under.pop(groups[row], None)

    def only(self, const int64_t[::1] groups):
        """Stacks for these groups alone. The states are shared, and not copied."""
        cdef Stacks rest = Stacks([self.tops[group] for group in groups])
        cdef Py_ssize_t row
        for row in range(groups.shape[0]):
            rest.pieces[row] = self.pieces[groups[row]]
            if groups[row] in self.under:
                rest.under[row] = self.under[groups[row]]
        return rest
