"""The whole max-tree and the simplified component-graph, by flooding.

Images are flat, and framed by one pixel on each side; ``neighbours`` holds the offsets of a pixel's
4 or 8 neighbours. A framed image has fewer than 2 ** 31 - 1 pixels. The kernels see only the ranks
of the pixels' values, so no value can lead them astray.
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

# The priority queue of ranks is a trie of 64-bit words. Layer 0 has a bit for each rank, and each further
# layer a bit for each word of the one before that is not zero. So rank >> 6 is a word, and rank & 63 its bit.
cdef enum:
    MAX_LAYERS = 6  # enough for 2 ** 36 ranks


cdef inline void _push(uint64_t** trie, int layers, uint64_t rank) noexcept nogil:
    cdef int layer
    cdef uint64_t before
    for layer in range(layers):
        before = trie[layer][rank >> 6]
        trie[layer][rank >> 6] = before | <uint64_t>1 << (rank & 63)
        if before:
            break
        rank >>= 6


cdef inline int64_t _pop(uint64_t** trie, uint64_t rank) noexcept nogil:
    """Remove the highest rank, which is given, and return the next; the trie always keeps rank 0."""
    cdef int layer = 0
    while True:
        trie[layer][rank >> 6] ^= <uint64_t>1 << (rank & 63)
        rank >>= 6
        if trie[layer][rank]:
            break
        layer += 1
    while layer >= 0:
        rank = (rank << 6) + highest_bit(trie[layer][rank])
        layer -= 1
    return rank


def flood_ranks(const int32_t[::1] order, int32_t[::1] unqueued, const Py_ssize_t[::1] neighbours,
                int32_t[::1] parent_rank):
    """Build the max-tree of pixels that all differ, by always flooding on from the highest one queued.

    ``order`` lists the pixels, of which there is at least one, from the lowest up. ``parent_rank``
    gets the place in that list of each one's parent, or -1 for the root. ``unqueued`` is a framed
    image of zeros, for scratch: it holds 1 + a pixel's place until that pixel is queued.

    O(pixels), with 1.1 bytes a pixel beside the arguments' 12.
    """
    cdef Py_ssize_t count = order.shape[0]
    cdef Py_ssize_t words = count + 1
    cdef Py_ssize_t words_used = 0
    cdef Py_ssize_t i, k, pixel
    cdef uint64_t[::1] bits = np.zeros(count // 63 + 2 * MAX_LAYERS, np.uint64)
    cdef uint8_t[::1] explored = np.zeros(count + 1, np.uint8)  # whether all a rank's neighbours are queued
    cdef uint64_t* trie[MAX_LAYERS]
    cdef int32_t[9] to_queue
    cdef int layers = 0
    cdef int n_to_queue, n_higher
    cdef int64_t rank, next_rank, other, best
    with nogil:
        for i in range(count):
            unqueued[order[i]] = i + 1
        while words > 1:
            words = (words + 63) // 64
            trie[layers] = &bits[words_used]
            words_used += words
            layers += 1
        _push(trie, layers, 0)
        _push(trie, layers, 1)
        unqueued[order[0]] = 0
        rank = 1
        while rank:
            next_rank = rank
            if not explored[rank]:
                # Queue all lower neighbours, but only the highest of the higher: the others may lie on other
                # branches. The loop has no branch, as the processor could not predict one.
                pixel = order[rank - 1]
                n_to_queue = 0
                n_higher = 0
                best = 0
                for k in range(neighbours.shape[0]):
                    other = unqueued[pixel + neighbours[k]]
                    to_queue[n_to_queue] = other
                    unqueued[pixel + neighbours[k]] = other * (other > rank)
                    n_to_queue += <uint64_t>(other - 1) < <uint64_t>rank  # 0 < other <= rank
                    n_higher += other > rank
                    best = max(best, (other << 3) + k)  # the rank, with the direction in the low three bits
                explored[rank] = n_higher < 2
                if n_higher:
                    next_rank = best >> 3
                    to_queue[n_to_queue] = next_rank
                    unqueued[pixel + neighbours[best & 7]] = 0
                    n_to_queue += 1
                for k in range(n_to_queue):
                    _push(trie, layers, to_queue[k])
            if next_rank == rank:  # nothing higher touches it, so its component is complete
                next_rank = _pop(trie, rank)
                parent_rank[rank - 1] = next_rank - 1
            rank = next_rank


def join_ties(const int32_t[::1] order, const uint8_t[::1] rises, int32_t[::1] parent_rank, int32_t[::1] node_of,
              int32_t[::1] parents, int32_t[::1] seeds):
    """Join the pixels of `flood_ranks`' tree that equal their parents into nodes, and return how many there are.

    ``rises`` says whether each pixel of ``order`` has a higher value than the one before. Nodes are
    numbered parents first, and each gets its parent and one of its pixels. ``parent_rank`` is
    overwritten, as it is read, by each pixel's node. O(pixels), with no scratch.
    """
    cdef Py_ssize_t i
    cdef Py_ssize_t first_equal = 0
    cdef int32_t count = 0
    cdef int32_t parent
    with nogil:
        for i in range(order.shape[0]):
            first_equal = i if rises[i] else first_equal
            parent = parent_rank[i]
            if parent >= first_equal:
                parent_rank[i] = parent_rank[parent]
            else:
                parents[count] = -1 if parent < 0 else parent_rank[parent]
                seeds[count] = order[i]
                parent_rank[i] = count
                count += 1
            node_of[order[i]] = parent_rank[i]
    return count


cdef class GraphBuilder:
    """Floods one node after another, each after all that it contains. It can stop, for more room, and go on.

    ``levels`` holds the rank of each pixel in each band, and -1 in the frame. ``order`` lists the
    pixels in falling lexical order. ``node_of`` starts as -1. Node n gets its first pixel in
    seeds[n], and its children in children[starts[n]:starts[n + 1]].

    A node costs its area times the bands, plus the edges among its descendants: O(pixels ** 2) at worst.
    Scratch is 20 bytes a pixel.
    """

    cdef const int32_t[:, ::1] levels
    cdef const int32_t[::1] order
    cdef const Py_ssize_t[::1] neighbours
    cdef int32_t[::1] node_of, seeds
    cdef int64_t[::1] starts
    cdef int32_t[::1] stack, descendants
    # These hold the last node that marked each pixel or node, so that they need no clearing between floods.
    cdef int32_t[::1] pixel_seen_by, listed_by, grandchild_of
    cdef Py_ssize_t cursor
    cdef readonly int64_t count, visits

    def __init__(self, levels, order, neighbours, node_of, seeds, starts):
        self.levels = levels
        self.order = order
        self.neighbours = neighbours
        self.node_of = node_of
        self.seeds = seeds
        self.starts = starts
        self.stack, self.descendants = np.empty((2, len(node_of)), np.int32)
        self.pixel_seen_by, self.listed_by, self.grandchild_of = np.full((3, len(node_of)), -1, np.int32)

    def run(self, int32_t[::1] children, int64_t max_visits):
        """Return whether all nodes are made; else ``children`` is full, or the visits have passed ``max_visits``."""
        cdef int32_t seed
        with nogil:
            while self.cursor < self.order.shape[0]:
                seed = self.order[self.cursor]
                if self.node_of[seed] < 0:
                    # At worst, every node so far is a child of the next.
                    if self.starts[self.count] + self.count > children.shape[0] or self.visits > max_visits:
                        break
                    self._link(self._flood(seed), &children[0])
                self.cursor += 1
        return self.cursor == self.order.shape[0]

    cdef Py_ssize_t _flood(self, int32_t seed) noexcept nogil:
        """Claim the pixels at the seed's level. List the nodes of the others in its component, and return how many."""
        cdef Py_ssize_t bands = self.levels.shape[1]
        cdef Py_ssize_t top = 1
        cdef Py_ssize_t n_descendants = 0
        cdef Py_ssize_t k, band, pixel, other
        cdef const int32_t* level = &self.levels[seed, 0]
        cdef const int32_t* value
        cdef int32_t node = self.count
        cdef int32_t owner, signs
        self.seeds[node] = seed
        self.stack[0] = seed
        self.pixel_seen_by[seed] = node
        while top:
            top -= 1
            pixel = self.stack[top]
            owner = self.node_of[pixel]
            if owner < 0:
                self.node_of[pixel] = node
            elif self.listed_by[owner] != node:
                self.listed_by[owner] = node
                self.descendants[n_descendants] = owner
                n_descendants += 1
            for k in range(self.neighbours.shape[0]):
                other = pixel + self.neighbours[k]
                if self.pixel_seen_by[other] != node:
                    self.pixel_seen_by[other] = node
                    value = &self.levels[other, 0]
                    signs = 0  # negative if the neighbour is lower in any band
                    for band in range(bands):
                        signs |= value[band] - level[band]
                    self.stack[top] = other
                    top += signs >= 0
            self.visits += 1
        return n_descendants

    cdef void _link(self, Py_ssize_t n_descendants, int32_t* children) noexcept nogil:
        """Give the new node its children: those of its descendants that are no other descendant's."""
        cdef int32_t node = self.count
        cdef int64_t end = self.starts[node]
        cdef int64_t i, j
        for i in range(n_descendants):
            for j in range(self.starts[self.descendants[i]], self.starts[self.descendants[i] + 1]):
                self.grandchild_of[children[j]] = node
        for i in range(n_descendants):
            if self.grandchild_of[self.descendants[i]] != node:
                children[end] = self.descendants[i]
                end += 1
        self.starts[node + 1] = end
        self.count += 1
