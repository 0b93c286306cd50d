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
def bilinear_rows(
    boxes: NDArray, levels: NDArray, points: NDArray, pyramid: NDArray, rows: NDArray, weights: NDArray
) -> None: ...
