"""Walks over directed acyclic graphs, and over spanning trees.

Every node or region that an argument names must exist: the callers check those that a user could change.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

# What `closest_ancestors` returns when it fails.
POOL_FULL = -1
CYCLE = -2

cdef enum:  # a node's finishing time, before it has one
    UNVISITED = -1
    ON_STACK = -2

cdef enum:  # the columns of a span
    BEGIN, END


cdef struct Ancestry:  # the state of `closest_ancestors`
    const int64_t* starts
    const int64_t* parents
    const uint8_t* significant
    int64_t* spans
    int64_t* pool
    int64_t pool_size, pool_used
    int64_t* finish_time  # ancestors finish before their descendants
    int64_t* listed_by  # the last node that took each for a candidate
    int64_t* rejected_by  # the last node that found each above another of its candidates
    int64_t* walk


def closest_ancestors(const int64_t[::1] starts, const int64_t[::1] parents, const uint8_t[::1] significant,
                      int64_t[:, ::1] spans, int64_t[::1] pool):
    """Fill ``spans`` with the slice of ``pool`` that lists each node's closest significant ancestors.

    The parents of node n are parents[starts[n]:starts[n + 1]]. ``pool`` is not empty. Return how much
    of it is used, or else POOL_FULL or CYCLE.

    A node with one parent costs O(1); one with several costs a walk over those significant ancestors
    that lie between its candidates. Scratch is 56 bytes a node.
    """
    cdef int64_t count = significant.shape[0]
    if count == 0:
        return 0
    cdef int64_t[::1] next_edge = np.array(starts[:count])
    cdef int64_t[::1] stack = np.empty(count + 1, np.int64)
    cdef int64_t[::1] walk = np.empty(2 * count + 1, np.int64)
    cdef int64_t[::1] finish_time = np.full(count, UNVISITED, np.int64)
    cdef int64_t[::1] listed_by = np.full(count, -1, np.int64)
    cdef int64_t[::1] rejected_by = np.full(count, -1, np.int64)
    cdef Ancestry state
    state.starts = &starts[0]
    state.parents = &parents[0] if parents.shape[0] else NULL
    state.significant = &significant[0]
    state.spans = &spans[0, 0]
    state.pool = &pool[0]
    state.pool_size = pool.shape[0]
    state.pool_used = 0
    state.finish_time = &finish_time[0]
    state.listed_by = &listed_by[0]
    state.rejected_by = &rejected_by[0]
    state.walk = &walk[0]
    cdef int64_t n_finished = 0
    cdef int64_t first, node, top, parent
    with nogil:
        for first in range(count):
            if finish_time[first] != UNVISITED:
                continue
            stack[0] = first
            top = 1
            finish_time[first] = ON_STACK
            while top:
                node = stack[top - 1]
                if next_edge[node] < starts[node + 1]:  # its parents are finished first
                    parent = parents[next_edge[node]]
                    next_edge[node] += 1
                    if finish_time[parent] == ON_STACK:
                        with gil:
                            return CYCLE
                    if finish_time[parent] == UNVISITED:
                        finish_time[parent] = ON_STACK
                        stack[top] = parent
                        top += 1
                    continue
                top -= 1
                finish_time[node] = n_finished
                n_finished += 1
                if not _list_ancestors(&state, node):
                    with gil:
                        return POOL_FULL
    return state.pool_used


cdef bint _list_ancestors(Ancestry* state, int64_t node) noexcept nogil:
    """Write the span of a node whose parents have theirs. Return whether the pool had room."""
    cdef int64_t* span = state.spans + 2 * node
    cdef int64_t* inherited
    cdef int64_t i, j, parent
    if state.starts[node + 1] - state.starts[node] == 1:
        parent = state.parents[state.starts[node]]
        if not state.significant[parent]:  # the node shares its only parent's list
            span[BEGIN] = state.spans[2 * parent + BEGIN]
            span[END] = state.spans[2 * parent + END]
            return True

    # The candidates are the significant parents, and the other parents' closest significant ancestors.
    span[BEGIN] = state.pool_used
    for i in range(state.starts[node], state.starts[node + 1]):
        parent = state.parents[i]
        if state.significant[parent]:
            if not _add_candidate(state, node, parent):
                return False
            continue
        inherited = state.spans + 2 * parent
        for j in range(inherited[BEGIN], inherited[END]):
            if not _add_candidate(state, node, state.pool[j]):
                return False
    if state.pool_used - span[BEGIN] > 1:
        _drop_distant_candidates(state, node, span[BEGIN])
    span[END] = state.pool_used
    return True


cdef inline bint _add_candidate(Ancestry* state, int64_t node, int64_t ancestor) noexcept nogil:
    """List an ancestor of a node, once. Return whether the pool had room."""
    if state.listed_by[ancestor] == node:
        return True
    if state.pool_used == state.pool_size:
        return False
    state.listed_by[ancestor] = node
    state.pool[state.pool_used] = ancestor
    state.pool_used += 1
    return True


cdef void _drop_distant_candidates(Ancestry* state, int64_t node, int64_t begin) noexcept nogil:
    """Remove, from the pool's entries from ``begin`` on, those that are ancestors of another."""
    cdef int64_t earliest = state.finish_time[node]
    cdef int64_t top = 0
    cdef int64_t kept = begin
    cdef int64_t j, here, ancestor
    for j in range(begin, state.pool_used):
        earliest = min(earliest, state.finish_time[state.pool[j]])
        state.walk[top] = state.pool[j]
        top += 1
    while top:
        top -= 1
        here = state.walk[top]
        for j in range(state.spans[2 * here + BEGIN], state.spans[2 * here + END]):
            ancestor = state.pool[j]
            # No candidate lies above a node that finished before them all.
            if state.rejected_by[ancestor] != node and state.finish_time[ancestor] >= earliest:
                state.rejected_by[ancestor] = node
                state.walk[top] = ancestor
                top += 1
    for j in range(begin, state.pool_used):
        if state.rejected_by[state.pool[j]] != node:
            state.pool[kept] = state.pool[j]
            kept += 1
    state.pool_used = kept


def sum_descendants(const int64_t[::1] starts, const int32_t[::1] children, const double[:, ::1] own, bint is_tree,
                    double[:, ::1] out):
    """Add up each node's row of ``own`` and those of its descendants, each once.

    The children of node n are children[starts[n]:starts[n + 1]], and have higher numbers than it.
    A tree costs O(nodes); in a graph a node costs the edges among its descendants. Scratch is 8 bytes a node.
    """
    cdef Py_ssize_t count = own.shape[0]
    cdef Py_ssize_t node, top, i, k, here
    cdef int32_t child
    cdef int32_t[::1] seen_by = np.full(count, -1, np.int32)
    cdef int32_t[::1] stack = np.empty(count, np.int32)
    with nogil:
        for node in range(count - 1, -1, -1):
            out[node, :] = own[node, :]
            stack[0] = node
            top = 1
            while top:
                top -= 1
                here = stack[top]
                for i in range(starts[here], starts[here + 1]):
                    child = children[i]
                    if seen_by[child] == node:
                        continue
                    seen_by[child] = node
                    if is_tree:  # the children share no descendant, so their totals add up
                        for k in range(own.shape[1]):
                            out[node, k] += out[child, k]
                    else:
                        for k in range(own.shape[1]):
                            out[node, k] += own[child, k]
                        stack[top] = child
                        top += 1


def pass_along(const int32_t[:, ::1] edges, const uint8_t[::1] fixed, const double[:, ::1] offsets,
               double[:, ::1] values):
    """For each (target, source) in turn, raise the target's values to the source's plus the target's offsets.

    A target that is ``fixed`` keeps its values. ``offsets`` is shaped like ``values``. O(edges), with no scratch.
    """
    cdef Py_ssize_t i, k, target, source
    with nogil:
        for i in range(edges.shape[0]):
            target = edges[i, 0]
            source = edges[i, 1]
            if not fixed[target]:
                for k in range(values.shape[1]):
                    values[target, k] = max(values[target, k], values[source, k] + offsets[target, k])


def merge_regions(const int32_t[:, ::1] pairs, double[:, ::1] sums, int32_t[::1] leader, int32_t[::1] merge_time,
                  double[:, :, ::1] sides):
    """Run Kruskal's algorithm: join the pairs of regions in turn, and return how many joined something.

    ``leader`` starts as each region's own number, and ``merge_time`` as the number of pairs. A region
    that is joined to a larger one gets that as its leader, and the pair's number as its time. The k-th
    join writes the ``sums`` of its two sides to sides[k].

    O(pairs x log(regions)), as paths are not compressed. Scratch is 4 bytes a region.
    """
    cdef Py_ssize_t i, k
    cdef Py_ssize_t n_joins = 0
    cdef int32_t larger, smaller
    cdef int32_t[::1] size = np.ones(leader.shape[0], np.int32)
    with nogil:
        for i in range(pairs.shape[0]):
            larger, smaller = pairs[i, 0], pairs[i, 1]
            while leader[larger] != larger:
                larger = leader[larger]
            while leader[smaller] != smaller:
                smaller = leader[smaller]
            if larger == smaller:
                continue
            if size[larger] < size[smaller]:
                larger, smaller = smaller, larger
            leader[smaller] = larger
            merge_time[smaller] = i
            size[larger] += size[smaller]
            for k in range(sums.shape[1]):
                sides[n_joins, 0, k] = sums[larger, k]
                sides[n_joins, 1, k] = sums[smaller, k]
                sums[larger, k] += sums[smaller, k]
            n_joins += 1
    return n_joins


def meeting_times(const int32_t[::1] leader, const int32_t[::1] merge_time, const int32_t[::1] first,
                  const int32_t[::1] second, int32_t[::1] out):
    """Write the time at which `merge_regions` joined each first region to the second, or -1 if they are one.

    O(log(regions)) a pair, with no scratch.
    """
    cdef Py_ssize_t i
    cdef int32_t earlier, later
    with nogil:
        for i in range(first.shape[0]):
            earlier, later = first[i], second[i]
            out[i] = -1
            while earlier != later:
                if merge_time[earlier] > merge_time[later]:
                    earlier, later = later, earlier
                out[i] = merge_time[earlier]
                if leader[earlier] == earlier:  # they were never joined
                    break
                earlier = leader[earlier]
