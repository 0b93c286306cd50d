"""Dataclasses whose fields are the columns of one table."""

from typing import Self

import numpy as np
from numpy.typing import NDArray


class Rows:
    """Indexing picks rows, and adding joins tables. Subclasses are dataclasses of arrays."""

    def __getitem__(self, rows: NDArray | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        column_pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(np.concatenate(pair) for pair in column_pairs))
