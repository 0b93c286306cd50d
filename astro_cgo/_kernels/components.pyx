"""The whole max-tree and the simplified component-graph, by flooding.

Images are flat, and framed by one pixel on each side; ``steps`` are the offsets of a pixel's
neighbours. A framed image holds fewer than 2 ** 31 - 1 pixels.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

cdef extern from *:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    static int highest_bit(unsigned long long x) { unsigned long i; _BitScanReverse64(&i, x); return (int)i; }
    #else
    #define highest_bit(x) (63 - __builtin_clzll(x))
    #endif
    """
    int highest_bit(uint64_t word) noexcept nogil

cdef enum:
    DEPTH = 6  # of the trie of bits, enough for 2 ** 36 ranks


cdef inline void _push(uint64_t** trie, int depth, uint64_t rank) noexcept nogil:
    cdef int level
    cdef uint64_t before
    for level in range(depth):
        before = trie[level][rank >> 6]
        trie[level][rank >> 6] = before | <uint64_t>1 << (rank & 63)
        if before:
            break
        rank >>= 6


cdef inline int64_t _pop(uint64_t** trie, int depth, uint64_t rank) noexcept nogil:
    """Remove the highest rank, which is given, and return the next; the trie always keeps rank 0."""
    cdef int level = 0
    while True:
        trie[level][rank >> 6] ^= <uint64_t>1 << (rank & 63)
        rank >>= 6
        if trie[level][rank]:
            break
        level += 1
    while level >= 0:
        rank = (rank << 6) + highest_bit(trie[level][rank])
        level -= 1
    return rank


def flood_ranks(const int32_t[::1] order, int32_t[::1] ranks, const Py_ssize_t[::1] steps, int32_t[::1] below):
    """Build the max-tree of pixels that all differ: ``below`` gets the parent of each rank.

    ``order`` lists the pixels from the lowest, whose rank is 1, up; it and ``below`` are indexed by
    rank - 1, and the root's parent is -1. ``ranks`` is zero on entry. O(pixels), with 4 bytes a pixel.
    """
    cdef Py_ssize_t count = order.shape[0], words = count + 1, i, k, pixel, used = 0
    cdef uint64_t[::1] bits = np.zeros(count // 63 + 2 * DEPTH, np.uint64)
    cdef uint8_t[::1] opened = np.zeros(count + 1, np.uint8)
    cdef uint64_t* trie[DEPTH]
    cdef int32_t[9] fresh
    cdef int depth = 0, found, higher
    cdef int64_t rank, top, other, best
    with nogil:
        for i in range(count):
            ranks[order[i]] = i + 1
        while words > 1:
            words = (words + 63) // 64
            trie[depth] = &bits[used]
            used, depth = used + words, depth + 1
        _push(trie, depth, 0)
        _push(trie, depth, 1)
        rank, ranks[order[0]] = 1, 0
        while rank:
            top = rank
            if not opened[rank]:
                # Queue all lower neighbours, but only one higher: the others may lie on other branches.
                pixel, found, higher, best = order[rank - 1], 0, 0, 0
                for k in range(steps.shape[0]):
                    other = ranks[pixel + steps[k]]
                    fresh[found], ranks[pixel + steps[k]] = other, other * (other > rank)
                    found += <uint64_t>(other - 1) < <uint64_t>rank
                    higher += other > rank
                    best = max(best, (other << 3) + k)
                opened[rank] = higher < 2
                if higher:
                    top = fresh[found] = best >> 3
                    ranks[pixel + steps[best & 7]] = 0
                    found += 1
                for k in range(found):
                    _push(trie, depth, fresh[k])
            if top == rank:
                top = _pop(trie, depth, rank)
                below[rank - 1] = top - 1
            rank = top


def join_ties(const int32_t[::1] order, const uint8_t[::1] rises, int32_t[::1] below, int32_t[::1] node_of,
              int32_t[::1] parents, int32_t[::1] seeds):
    """Make nodes of `flood_ranks`' tree, parents first, and return their number. ``below`` is used up.

    ``rises`` says whether each rank has a higher value than the one before it.
    """
    cdef Py_ssize_t i, first = 0
    cdef int32_t count = 0, parent
    with nogil:
        for i in range(order.shape[0]):
            first, parent = i if rises[i] else first, below[i]
            if parent >= first:
                below[i] = below[parent]
            else:
                parents[count], seeds[count], below[i] = -1 if parent < 0 else below[parent], order[i], count
                count += 1
            node_of[order[i]] = below[i]
    return count


cdef class GraphBuilder:
    """Floods one node after another, each after all that it contains. It can stop, for more room, and go on.

    ``levels`` holds the rank of each pixel in each band, and -1 in the frame. ``order`` lists the
    pixels in falling lexical order. A node costs its area, plus the edges among its descendants.
    """

    cdef const int32_t[:, ::1] levels
    cdef const int32_t[::1] order
    cdef const Py_ssize_t[::1] steps
    cdef int32_t[::1] node_of, seeds, seen, stack, listed, covered, inside
    cdef int64_t[::1] starts
    cdef Py_ssize_t cursor
    cdef readonly int64_t count, work

    def __init__(self, levels, order, steps, node_of, seeds, starts):
        """``node_of`` is -1. Node n gets its first pixel in ``seeds``, and its children's end in starts[n + 1]."""
        self.levels, self.order, self.steps, self.node_of, self.seeds = levels, order, steps, node_of, seeds
        self.starts = starts
        self.seen, self.stack, self.listed, self.covered, self.inside = np.full((5, len(node_of)), -1, np.int32)

    def run(self, int32_t[::1] children, int64_t budget):
        """Return whether all nodes are made; else ``children`` is full, or the work has passed ``budget``."""
        cdef int32_t seed
        with nogil:
            while self.cursor < self.order.shape[0]:
                seed = self.order[self.cursor]
                if self.node_of[seed] < 0:
                    if self.starts[self.count] + self.count > children.shape[0] or self.work > budget:
                        break
                    self._link(self._flood(seed), &children[0])
                self.cursor += 1
        return self.cursor == self.order.shape[0]

    cdef Py_ssize_t _flood(self, int32_t seed) noexcept nogil:
        """Claim the pixels at the seed's level, and list the nodes of the others in its component."""
        cdef Py_ssize_t bands = self.levels.shape[1], top = 1, found = 0, k, band, pixel, other
        cdef const int32_t* level = &self.levels[seed, 0]
        cdef const int32_t* value
        cdef int32_t node = self.count, owner, lowest
        self.stack[0], self.seen[seed], self.seeds[node] = seed, node, seed
        while top:
            top -= 1
            pixel = self.stack[top]
            owner = self.node_of[pixel]
            if owner < 0:
                self.node_of[pixel] = node
            elif self.listed[owner] != node:
                self.listed[owner], self.inside[found] = node, owner
                found += 1
            for k in range(self.steps.shape[0]):
                other = pixel + self.steps[k]
                if self.seen[other] != node:
                    self.seen[other], value, lowest = node, &self.levels[other, 0], 0
                    for band in range(bands):
                        lowest |= value[band] - level[band]
                    self.stack[top] = other
                    top += lowest >= 0
            self.work += 1
        return found

    cdef void _link(self, Py_ssize_t found, int32_t* children) noexcept nogil:
        """The new node's children are those descendants that are no other descendant's."""
        cdef int32_t node = self.count
        cdef int64_t i, j, end = self.starts[node]
        for i in range(found):
            for j in range(self.starts[self.inside[i]], self.starts[self.inside[i] + 1]):
                self.covered[children[j]] = node
        for i in range(found):
            if self.covered[self.inside[i]] != node:
                children[end] = self.inside[i]
                end += 1
        self.starts[node + 1] = end
        self.count += 1
