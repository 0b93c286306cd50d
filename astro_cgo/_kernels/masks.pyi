from numpy.typing import NDArray

def suppress(circles: NDArray, order: NDArray, min_radius: float, kept: NDArray) -> None: ...
def paste(
    masks: NDArray,
    windows: NDArray,
    seeds: NDArray,
    core: float,
    fringe: float,
    highest: NDArray,
    owners: NDArray,
    previous_owner: NDArray,
) -> None: ...
def bilinear_rows(
    boxes: NDArray, levels: NDArray, points: NDArray, pyramid: NDArray, rows: NDArray, weights: NDArray
) -> None: ...
