from numpy.typing import NDArray

def fit_nodes(
    image: NDArray,
    residual: NDArray,
    brightest: NDArray,
    owners: NDArray,
    nodes: NDArray,
    first: int,
    grain: float,
    isophote: float,
    out: NDArray,
) -> None: ...
