from numpy.typing import NDArray

def fit_candidates(
    image: NDArray,
    residual: NDArray,
    owner_light: NDArray,
    owners: NDArray,
    candidates: NDArray,
    first_label: int,
    filtered_psf_sigma: float,
    isophote: float,
    parameters: dict[str, float],
    out: NDArray,
) -> None: ...
