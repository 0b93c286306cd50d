"""The places at which a source may be, with the tests that each must pass."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._kernels import trees


@dataclass(frozen=True)
class Candidates:
    """Possible sources, in the order in which they are to be fitted. A plain number holds for them all.

    Attributes
    ----------
    centres : (n, 2) ndarray
        x and y.
    scale : ndarray or float
        The sigma, in pixels, of the source that the candidate's channel is matched to.
    min_peak_snr : ndarray or float
        The height that a candidate must keep once the earlier ones are subtracted.
    min_contrast : ndarray or float
        The least ratio of that height to their light at its centre.
    saddle : ndarray or float
        The S/N below which the candidate shares its light with a neighbour.
    """

    centres: NDArray
    scale: NDArray | float
    min_peak_snr: NDArray | float
    min_contrast: NDArray | float
    saddle: NDArray | float

    def __len__(self) -> int:
        return len(self.centres)

    def to_rows(self) -> NDArray:
        """Return one row for each, laid out like the kernel's ``Candidate``."""
        columns = (*self.centres.T, self.scale, self.min_peak_snr, self.min_contrast, self.saddle)
        rows = np.empty((len(self), len(columns)))
        for index, column in enumerate(columns):
            rows[:, index] = column
        return rows


def peak_positions(image: NDArray, peaks: NDArray) -> NDArray:
    """Return the (x, y) of some peaks, given by flat index, from a parabola along each axis."""
    positions = np.empty((len(peaks), 2))
    trees.locate(image, peaks, positions)
    return positions
