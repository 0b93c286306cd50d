# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The closest significant ancestors of each node of a directed acyclic graph."""

from libc.stdint cimport int64_t, uint8_t

import numpy as np


def closest_ancestors(const int64_t[::1] starts, const int64_t[::1] parents, const uint8_t[::1] significant,
                      int64_t[:, ::1] spans, int64_t[::1] pool):
    """Fill ``spans`` with the slice of ``pool`` that lists each node's closest significant ancestors.

    The parents of node n are parents[starts[n]:starts[n + 1]]. Return how much of ``pool`` is used,
    -1 if it is too small, or -2 if the graph has a cycle. A node with one parent costs O(1); one
    with several costs a walk over those significant ancestors that lie between its candidates.
    """
    cdef int64_t count = significant.shape[0], used = 0, finished = 0, first, node, top, parent, i, j, kept, oldest
    cdef int64_t[::1] cursor = np.array(starts[:count]), order = np.full(count, -1, np.int64)
    cdef int64_t[::1] stack = np.empty(count + 1, np.int64), walk = np.empty(2 * count + 1, np.int64)
    cdef int64_t[::1] listed = np.full(count, -1, np.int64), above = np.full(count, -1, np.int64)
    cdef int64_t depth, ancestor
    with nogil:
        for first in range(count):
            if order[first] != -1:
                continue
            stack[0], top, order[first] = first, 1, -2
            while top:
                node = stack[top - 1]
                if cursor[node] < starts[node + 1]:  # parents are finished first
                    parent = parents[cursor[node]]
                    cursor[node] += 1
                    if order[parent] == -2:
                        with gil:
                            return -2
                    if order[parent] == -1:
                        stack[top], order[parent] = parent, -2
                        top += 1
                    continue
                top -= 1
                order[node] = finished
                finished += 1
                if starts[node + 1] - starts[node] == 1 and not significant[parents[starts[node]]]:
                    parent = parents[starts[node]]
                    spans[node, 0], spans[node, 1] = spans[parent, 0], spans[parent, 1]
                    continue

                spans[node, 0], depth, oldest = used, 0, finished
                for i in range(starts[node], starts[node + 1]):
                    parent = parents[i]
                    for j in range(1 if significant[parent] else spans[parent, 1] - spans[parent, 0]):
                        ancestor = parent if significant[parent] else pool[spans[parent, 0] + j]
                        if listed[ancestor] != node:
                            if used == pool.shape[0]:
                                with gil:
                                    return -1
                            listed[ancestor], pool[used], walk[depth] = node, ancestor, ancestor
                            used, depth, oldest = used + 1, depth + 1, min(oldest, order[ancestor])
                while depth and used - spans[node, 0] > 1:  # mark the candidates that lie above another
                    depth -= 1
                    parent = walk[depth]
                    for j in range(spans[parent, 0], spans[parent, 1]):
                        ancestor = pool[j]
                        if above[ancestor] != node and order[ancestor] >= oldest:
                            above[ancestor], walk[depth] = node, ancestor
                            depth += 1
                kept = spans[node, 0]
                for j in range(spans[node, 0], used):
                    if above[pool[j]] != node:
                        pool[kept] = pool[j]
                        kept += 1
                spans[node, 1] = used = kept
    return used
