"""Sources and branches that hang from one another, as an array of parents."""

import numpy as np
from numpy.typing import NDArray


def roots(parent: NDArray) -> NDArray:
    """Return the root of each node of a forest, in which a root has the parent -1."""
    ancestor = np.where(parent < 0, np.arange(len(parent)), parent)
    # Each round doubles the number of steps taken, until every node has reached its root.
    while ((higher := ancestor[ancestor]) != ancestor).any():
        ancestor = higher
    return ancestor


def on_cycles(parent: NDArray) -> NDArray:
    """Return the nodes that are their own ancestors. A root has the parent -1."""
    ancestor = np.where(parent < 0, np.arange(len(parent)), parent)
    # Each round doubles the number of steps taken, so these rounds bring every node to a root, or onto a cycle.
    for _ in range(len(parent).bit_length()):
        ancestor = ancestor[ancestor]
    return np.unique(ancestor[parent[ancestor] >= 0])
