"""Which segments make up one connected group."""

from libc.stdint cimport int32_t


cdef inline int32_t find_root(int32_t *parent, int32_t label) noexcept nogil:
    while parent[label] != label:
        parent[label] = parent[parent[label]]  # path halving
        label = parent[label]
    return label


def group_segments(const int32_t[:, ::1] labels, bint diagonal, int32_t[::1] parent, int32_t[::1] group):
    """Give each label the number of its group of touching segments, in raster order of the groups' first pixels.

    ``parent`` holds 0 to N and is used up. ``group`` has N + 1 zeros; sky, and a label with no pixels, keep theirs.
    Labels are from 0 to N. It is one pass over the pixels, and needs no memory for each.
    """
    cdef Py_ssize_t height = labels.shape[0]
    cdef Py_ssize_t width = labels.shape[1]
    cdef Py_ssize_t x, y, start, column
    cdef int32_t label, other, root, index
    cdef int32_t seen = 0
    cdef int32_t groups = 0
    cdef int32_t[::1] by_appearance = parent.copy()
    cdef const int32_t *row
    cdef const int32_t *below
    if width == 0:
        return
    with nogil:
        # Take each row run by run. Until the end, ``group`` holds the rank of each label's first pixel.
        for y in range(height):
            row = &labels[y, 0]
            x = 0
            while x < width:
                label = row[x]
                start = x
                while x < width and row[x] == label:
                    x += 1
                if label == 0:
                    continue
                if group[label] == 0:
                    by_appearance[seen] = label
                    seen += 1
                    group[label] = seen
                if start and row[start - 1]:
                    join(&parent[0], &group[0], label, row[start - 1])
                if y:
                    below = &labels[y - 1, 0]
                    for column in range(max(start - diagonal, 0), min(x + diagonal, width)):
                        other = below[column]
                        if other != label and other != 0:
                            join(&parent[0], &group[0], label, other)

        # A root is the first of its group to appear, so it is numbered before the others ask for its number.
        for index in range(seen):
            label = by_appearance[index]
            root = find_root(&parent[0], label)
            if root == label:
                groups += 1
                group[label] = groups
            else:
                group[label] = group[root]


cdef inline void join(int32_t *parent, const int32_t *rank, int32_t one, int32_t other) noexcept nogil:
    """Put two labels in one group, whose root is the label that appeared first."""
    one = find_root(parent, one)
    other = find_root(parent, other)
    if rank[one] < rank[other]:
        parent[other] = one
    else:
        parent[one] = other
