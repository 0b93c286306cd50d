"""The places at which a source may be, with the tests that each must pass."""

from dataclasses import dataclass

from numpy.typing import NDArray


@dataclass(frozen=True)
class Nodes:
    """Candidate objects, in the order in which they are to be fitted.

    Attributes
    ----------
    centres : (n, 2) ndarray
        x and y.
    scale : ndarray or float
        The sigma of the source that the node's channel is matched to.
    least : ndarray or float
        The height that a node must keep once the earlier ones are taken out...
    contrast : ndarray or float
        ...and its least ratio to their light.
    saddle : ndarray or float
        The level below which the node shares its light with a neighbour.
    """

    centres: NDArray
    scale: NDArray | float
    least: NDArray | float
    contrast: NDArray | float
    saddle: NDArray | float
