"""Walks over directed acyclic graphs, and over spanning trees."""

from libc.stdint cimport int32_t, int64_t, uint8_t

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


def sum_descendants(const int64_t[::1] starts, const int32_t[::1] children, const double[:, ::1] own, bint is_tree,
                    double[:, ::1] out):
    """Add up each node's row of ``own`` and those of its descendants, each once. Parents come before children.

    The children of node n are children[starts[n]:starts[n + 1]]. A tree costs O(nodes); in a graph
    a node costs the edges among its descendants.
    """
    cdef Py_ssize_t count = own.shape[0], node, top, i, k, here
    cdef int32_t[::1] seen = np.full(count, -1, np.int32), stack = np.empty(count, np.int32)
    with nogil:
        for node in range(count - 1, -1, -1):
            out[node, :] = own[node, :]
            stack[0], top = node, 1
            while top:
                top -= 1
                here = stack[top]
                for i in range(starts[here], starts[here + 1]):
                    if seen[children[i]] != node:
                        seen[children[i]], stack[top] = node, children[i]
                        top += not is_tree
                        for k in range(own.shape[1]):
                            out[node, k] += out[children[i], k] if is_tree else own[children[i], k]


def pass_along(const int32_t[:, ::1] edges, const uint8_t[::1] held, const double[:, ::1] gains, double[:, ::1] values):
    """For each (target, source) in turn, raise the target's values to the source's plus the target's gains.

    A target that is ``held`` keeps its values. O(edges).
    """
    cdef Py_ssize_t i, k, target
    with nogil:
        for i in range(edges.shape[0]):
            target = edges[i, 0]
            if not held[target]:
                for k in range(values.shape[1]):
                    values[target, k] = max(values[target, k], values[edges[i, 1], k] + gains[target, k])


def merge_regions(const int32_t[:, ::1] pairs, double[:, ::1] sums, int32_t[::1] leader, int32_t[::1] when,
                  double[:, :, ::1] sides):
    """Kruskal's algorithm: join the pairs of regions in turn, and return how many joined something. O(pairs log).

    ``leader`` starts as each region's own number, and ``when`` as the number of pairs. A region that
    is joined to a larger one gets that as its leader, and the pair's number as its time. The k-th
    join writes the ``sums`` of its two sides to sides[k].
    """
    cdef Py_ssize_t i, k, joined = 0
    cdef int32_t a, b
    cdef int32_t[::1] size = np.ones(leader.shape[0], np.int32)
    with nogil:
        for i in range(pairs.shape[0]):
            a, b = pairs[i, 0], pairs[i, 1]
            while leader[a] != a:
                a = leader[a]
            while leader[b] != b:
                b = leader[b]
            if a == b:
                continue
            if size[a] < size[b]:
                a, b = b, a
            leader[b], when[b], size[a] = a, i, size[a] + size[b]
            for k in range(sums.shape[1]):
                sides[joined, 0, k], sides[joined, 1, k] = sums[a, k], sums[b, k]
                sums[a, k] += sums[b, k]
            joined += 1
    return joined


def meeting_times(const int32_t[::1] leader, const int32_t[::1] when, const int32_t[::1] first,
                  const int32_t[::1] second, int32_t[::1] out):
    """Write the time at which `merge_regions` joined each first region to the second, or -1 if they are one."""
    cdef Py_ssize_t i
    cdef int32_t a, b
    with nogil:
        for i in range(first.shape[0]):
            a, b, out[i] = first[i], second[i], -1
            while a != b:
                if when[a] > when[b]:
                    a, b = b, a
                out[i] = when[a]
                if leader[a] == a:
                    break
                a = leader[a]
