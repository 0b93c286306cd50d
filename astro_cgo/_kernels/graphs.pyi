from numpy.typing import NDArray

def closest_ancestors(
    starts: NDArray, parents: NDArray, significant: NDArray, spans: NDArray, pool: NDArray
) -> int: ...
