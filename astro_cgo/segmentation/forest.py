"""Sources and branches that hang from one another, as an array of parents."""

import numpy as np
from numpy.typing import NDArray


def roots(parent: NDArray) -> NDArray:
    """Return the root of each node of a forest, in which a root has the parent -1."""
    above = np.where(parent < 0, np.arange(len(parent)), parent)
    while ((higher := above[above]) != above).any():
        above = higher
    return above
