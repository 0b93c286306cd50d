from numpy.typing import NDArray

def suppress(circles: NDArray, order: NDArray, least: float, kept: NDArray) -> None: ...
def paste(
    masks: NDArray,
    windows: NDArray,
    seeds: NDArray,
    core: float,
    fringe: float,
    highest: NDArray,
    owners: NDArray,
    under: NDArray,
) -> None: ...
