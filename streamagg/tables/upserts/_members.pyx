"""Which rows each key and each group has, and which nodes of a group's tree are out of date.

A key's rows are a chain. A group's rows are an array, which is cut into blocks. A row that goes
leaves a hole for the next to fill, so a change marks one block and no more. Above the blocks is a
tree, in which each node has a *slot*: the number of its state, or 0 if it has none.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from streamagg.columns.cells cimport prefetch

import numpy as np

from streamagg.errors import StreamaggError

cdef enum:
    FAN_BITS = 4  # a node has 16 children
    LEVELS = 8  # enough for any group, even in blocks of 4 rows
    AHEAD = 8  # keys, for each of the cache misses that a change has in turn
    MOST_ROWS = 1 << 30

cdef struct Row:
    int32_t next  # 1 more than its key's next row, or than the next free row; 0 at the end
    int32_t group, place

cdef struct Node:
    int32_t slot
    int32_t dirty  # how many of its blocks have changed since it was last recomputed

cdef struct Group:
    int32_t* rows  # the holes form a list: each holds -1 - n, where n was `hole` before it
    Node* nodes  # LEVELS of them for each block, which a node shares with its first child
    Node only  # in their place, while there is one block
    int32_t size, extent, room
    int32_t hole  # 1 more than the place of the last hole, or 0
    int32_t changes  # since it was last recomputed


cdef void* resized(void* memory, size_t size) except NULL:
    memory = realloc(memory, size)
    if memory == NULL:
        raise MemoryError
    return memory


@cython.final
cdef class Pairs:
    """A list of pairs of numbers."""

    cdef int32_t* items
    cdef Py_ssize_t size, room

    def __dealloc__(self):
        free(self.items)

    cdef inline int reserve(self, Py_ssize_t more) except -1:
        if self.size + more > self.room:
            self.items = <int32_t*>resized(self.items, 16 * (self.size + more))
            self.room = 2 * (self.size + more)
        return 0

    cdef inline void put(self, int32_t first, int32_t second) noexcept:
        self.items[2 * self.size], self.items[2 * self.size + 1] = first, second
        self.size += 1

    def __len__(self):
        return self.size

    def columns(self, Py_ssize_t start, Py_ssize_t stop):
        """The firsts and the seconds of some of the pairs."""
        result = np.empty((2, min(stop, self.size) - start), np.int64)
        cdef int64_t[:, ::1] out = result
        cdef Py_ssize_t i
        for i in range(out.shape[1]):
            out[0, i], out[1, i] = self.items[2 * (start + i)], self.items[2 * (start + i) + 1]
        return result


@cython.final
cdef class Members:
    cdef Row* rows
    cdef Group* groups
    cdef Py_ssize_t row_room, group_room, group_count
    cdef int32_t free_row  # 1 more than the row that was freed last, or 0
    cdef int block_bits
    cdef Pairs freed  # slots that no node has any more
    cdef readonly Py_ssize_t row_count, row_extent, live_groups, slot_extent

    def __init__(self, int block_bits):
        self.block_bits, self.slot_extent, self.freed = max(block_bits, 2), 1, Pairs()

    def __dealloc__(self):
        cdef Py_ssize_t number
        for number in range(self.group_count):
            free(self.groups[number].rows)
            free(self.groups[number].nodes)
        free(self.groups)
        free(self.rows)

    @property
    def nbytes(self):
        return (sizeof(Row) + 6) * self.row_extent + (sizeof(Group) + 24) * self.group_count

    def grow(self, Py_ssize_t size):
        """Add empty groups until there are `size`."""
        if size > self.group_room:
            self.groups = <Group*>resized(self.groups, 2 * size * sizeof(Group))
            self.group_room = 2 * size
        if size > self.group_count:
            memset(self.groups + self.group_count, 0, (size - self.group_count) * sizeof(Group))
            self.group_count = size

    def sizes(self, const int64_t[::1] groups):
        result = np.empty(groups.shape[0], np.int64)
        cdef int64_t[::1] out = result
        cdef Py_ssize_t i
        for i in range(groups.shape[0]):
            out[i] = self.groups[groups[i]].size
        return result

    def chains(self, const int32_t[::1] heads):
        """How many rows each key has; then the rows and their groups, key by key."""
        sizes_array = np.zeros(heads.shape[0], np.int64)
        cdef int64_t[::1] sizes = sizes_array
        cdef Pairs found = Pairs()
        cdef Py_ssize_t i
        cdef int32_t link
        for i in range(heads.shape[0]):
            if i + AHEAD < heads.shape[0] and heads[i + AHEAD]:
                prefetch(self.rows + heads[i + AHEAD] - 1)
            link = heads[i]
            while link:
                found.reserve(1)
                found.put(link - 1, self.rows[link - 1].group)
                link = self.rows[link - 1].next
                sizes[i] += 1
        return sizes_array, *found.columns(0, found.size)

    # Changing

    def replace(
        self, int32_t[::1] heads, const int64_t[::1] keys, const int64_t[::1] sizes,
        const int64_t[::1] groups,
    ):
        """Give each key so many new rows, in these groups, in place of the chain that it heads.

        Returns the new rows, and the groups that old rows left.
        """
        if self.row_count + groups.shape[0] > MOST_ROWS:
            raise StreamaggError("a table of upserts holds at most 2**30 rows")
        if self.row_extent + groups.shape[0] > self.row_room:
            self.rows = <Row*>resized(self.rows, 2 * (self.row_extent + len(groups)) * sizeof(Row))
            self.row_room = 2 * (self.row_extent + groups.shape[0])
        new_array = np.empty(groups.shape[0], np.int64)
        cdef int64_t[::1] new = new_array
        cdef Pairs left = Pairs()
        cdef Py_ssize_t i, at, end = 0
        cdef Row row
        cdef int32_t* head
        for i in range(keys.shape[0]):
            if i + 4 * AHEAD < keys.shape[0]:
                self.prefetch_changes(&heads[0], &keys[i])
            head = &heads[keys[i]]
            while head[0]:
                row = self.rows[head[0] - 1]
                left.reserve(1)
                left.put(row.group, 0)
                self.remove(head[0] - 1)
                head[0] = row.next
            end += sizes[i]
            for at in range(end - 1, end - 1 - sizes[i], -1):
                new[at] = self.insert(groups[at], head[0])
                head[0] = new[at] + 1
        return new_array, left.columns(0, left.size)[0]

    cdef inline void prefetch_changes(self, const int32_t* heads, const int64_t* keys) noexcept:
        """A key leads to its head, that to a row, that to a group, and that to the row's place."""
        cdef Row* row
        cdef Group* group
        prefetch(heads + keys[4 * AHEAD])
        if heads[keys[3 * AHEAD]]:
            prefetch(self.rows + heads[keys[3 * AHEAD]] - 1)
        if heads[keys[2 * AHEAD]]:
            prefetch(self.groups + self.rows[heads[keys[2 * AHEAD]] - 1].group)
        if heads[keys[AHEAD]]:
            row = self.rows + heads[keys[AHEAD]] - 1
            group = self.groups + row.group
            prefetch(group.rows + row.place)
            prefetch(self.node(group, row.place >> self.block_bits, 0))

    cdef inline int remove(self, int32_t number) except -1:
        cdef Row* row = self.rows + number
        cdef Group* group = self.groups + row.group
        group.rows[row.place], group.hole = -1 - group.hole, row.place + 1
        row.next, self.free_row = self.free_row, number + 1
        group.size -= 1
        self.row_count -= 1
        self.live_groups -= group.size == 0
        self.mark(group, row.place)
        if 4 * <int64_t>group.size < group.extent:
            self.close_holes(group)
        return 0

    cdef inline int32_t insert(self, int32_t into, int32_t next) except -1:
        cdef Group* group = self.groups + into
        cdef int32_t number = self.free_row - 1, place = group.hole - 1
        if group.hole:
            group.hole = -1 - group.rows[place]
        else:
            if group.extent == group.room:
                self.make_room(group, max(4, 2 * group.room))
            place = group.extent
            group.extent += 1
        if self.free_row:
            self.free_row = self.rows[number].next
        else:
            number = self.row_extent
            self.row_extent += 1
        self.rows[number], group.rows[place] = Row(next, into, place), number
        self.live_groups += group.size == 0
        group.size += 1
        self.row_count += 1
        self.mark(group, place)
        return number

    cdef inline Node* node(self, Group* group, Py_ssize_t block, int level) noexcept:
        return &group.only if group.nodes == NULL else group.nodes + block * LEVELS + level

    cdef inline Py_ssize_t node_count(self, Group* group) noexcept:
        return 1 if group.nodes == NULL else LEVELS * <Py_ssize_t>(group.room >> self.block_bits)

    cdef inline void mark(self, Group* group, int32_t place) noexcept:
        cdef Py_ssize_t block = place >> self.block_bits
        cdef int level
        group.changes += group.changes < INT32_MAX
        if not self.node(group, block, 0).dirty:
            for level in range(1 if group.nodes == NULL else LEVELS):
                self.node(group, block >> FAN_BITS * level << FAN_BITS * level, level).dirty += 1

    cdef int make_room(self, Group* group, int32_t room) except -1:
        cdef Py_ssize_t had = 0, wanted = LEVELS * <Py_ssize_t>(room >> self.block_bits)
        group.rows = <int32_t*>resized(group.rows, room * sizeof(int32_t))
        if wanted > LEVELS:
            if group.nodes == NULL:
                self.clear(&group.only, 1)
            else:
                had = self.node_count(group)
            group.nodes = <Node*>resized(group.nodes, wanted * sizeof(Node))
            memset(group.nodes + had, 0, (wanted - had) * sizeof(Node))
        group.room = room
        return 0

    cdef int close_holes(self, Group* group) except -1:
        cdef int32_t place, size = 0, room = 4
        for place in range(group.extent):
            if group.rows[place] >= 0:
                group.rows[size] = group.rows[place]
                self.rows[group.rows[size]].place = size
                size += 1
        self.forget(group)
        free(group.nodes)
        group.nodes, group.extent, group.hole = NULL, size, 0
        while room < size:
            room *= 2
        return self.make_room(group, room)

    cdef int forget(self, Group* group) except -1:
        group.changes = max(group.size, 1)
        return self.clear(self.node(group, 0, 0), self.node_count(group))

    cdef inline int clear(self, Node* nodes, Py_ssize_t count) except -1:
        cdef Py_ssize_t i
        for i in range(count):
            if nodes[i].slot:
                self.freed.reserve(1)
                self.freed.put(nodes[i].slot, 0)
            nodes[i] = Node(0, 0)
        return 0

    # Recomputing

    def plan(self, const int64_t[::1] groups):
        """Give new slots to the nodes that these groups' roots need, which must then be filled.

        Returns each root's slot; the pairs of a slot and a row to fold into it; and for each level
        from the lowest, the pairs of a slot and another to merge into it.
        """
        roots_array = np.empty(groups.shape[0], np.int64)
        cdef int64_t[::1] roots = roots_array
        cdef list levels = [Pairs()]
        cdef Py_ssize_t i
        cdef Group* group
        cdef int level, top
        if self.slot_extent + 2 * self.row_extent > INT32_MAX:
            raise StreamaggError("a table of upserts holds at most 2**31 states")
        for i in range(groups.shape[0]):
            group, top = self.groups + groups[i], 0
            while <int64_t>1 << self.block_bits + FAN_BITS * top < group.extent:
                top += 1
            if group.changes and group.size:
                while len(levels) <= top:
                    levels.append(Pairs())
                self.recompute(group, 0, top, 4 * <int64_t>group.changes >= group.size, levels)
                for level in range(top + 1, 0 if group.nodes == NULL else LEVELS):
                    group.nodes[level].dirty = 0
            group.changes, roots[i] = 0, self.node(group, 0, top).slot
        return roots_array, levels[0], levels[1:]

    cdef int32_t recompute(
        self, Group* group, Py_ssize_t first, int level, bint in_bulk, list levels
    ) except -1:
        """A node that has mostly changed is folded from its rows, and its children wait.

        But changes `in_bulk` have paid for a whole tree, which makes the next change cheap.
        """
        cdef Node* node = self.node(group, first, level)
        if node.slot and not node.dirty:
            return node.slot
        cdef Py_ssize_t blocks = (group.extent - 1 >> self.block_bits) + 1
        cdef Py_ssize_t end = min(blocks, first + (<Py_ssize_t>1 << FAN_BITS * level)), at = first
        cdef int32_t child, slot = self.slot_extent
        cdef Pairs merges = levels[level]
        self.slot_extent += 1
        if level and (in_bulk or 0 < 2 * <int64_t>node.dirty < end - first):
            merges.reserve(1 << FAN_BITS)
            while at < end:
                child = self.recompute(group, at, level - 1, in_bulk, levels)
                merges.put(slot, child)
                at += <Py_ssize_t>1 << FAN_BITS * (level - 1)
        else:
            self.fold(group, first, end, level, slot, levels[0])
        self.clear(node, 1)
        node.slot = slot
        return slot

    cdef int fold(
        self, Group* group, Py_ssize_t first, Py_ssize_t end, int top, int32_t slot, Pairs folds
    ) except -1:
        cdef Py_ssize_t block, place, stop = min(end << self.block_bits, group.extent)
        cdef int level
        folds.reserve(stop - (first << self.block_bits))
        for place in range(first << self.block_bits, stop):
            if group.rows[place] >= 0:
                folds.put(slot, group.rows[place])
        for block in range(first, end):
            for level in range(top):
                if self.node(group, block, level).dirty:
                    self.clear(self.node(group, block, level), 1)
        return 0

    def undo(self, const int64_t[::1] groups):
        """The last plan for these groups could not be carried out."""
        cdef Py_ssize_t i
        for i in range(groups.shape[0]):
            self.forget(self.groups + groups[i])

    def take_freed(self):
        """The slots that have fallen out of use since the last call."""
        freed, self.freed = self.freed, Pairs()
        return freed.columns(0, len(freed))[0]

    def renumber(self):
        """Number the slots in use again from 1. Returns each one's old number, and 0 for 0."""
        old_array = np.zeros(self.slot_extent, np.int64)
        cdef int64_t[::1] old = old_array
        cdef Py_ssize_t number, i, count = 1
        cdef Node* nodes
        for number in range(self.group_count):
            nodes = self.node(self.groups + number, 0, 0)
            for i in range(self.node_count(self.groups + number)):
                if nodes[i].slot:
                    old[count], nodes[i].slot = nodes[i].slot, count
                    count += 1
        self.slot_extent, self.freed = count, Pairs()
        return old_array[:count]
