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


def has_cycle(parent: NDArray) -> bool:
    """Return whether any node is its own ancestor. A root has the parent -1."""
    ancestor = np.where(parent < 0, np.arange(len(parent)), parent)
    # Each round doubles the number of steps taken, so these rounds bring every node of a forest to its root.
    for _ in range(len(parent).bit_length()):
        ancestor = ancestor[ancestor]
    return bool((parent[ancestor] >= 0).any())
