from numpy.typing import NDArray

def sample_scatter(image: NDArray, sample: NDArray) -> float: ...
def add_colours(bands: NDArray, noise: NDArray, blocks: NDArray, total: NDArray) -> None: ...
def combined_noise(
    bands: NDArray, noise: NDArray, weights: NDArray, sample: NDArray, blocks: NDArray
) -> tuple[float, float, float]: ...
def combine(
    bands: NDArray,
    noise: NDArray,
    weights: NDArray,
    scale: float,
    chi_offset: float,
    snr_threshold: float,
    out: NDArray,
    y0: int,
    y1: int,
) -> None: ...
def weigh_residual(
    image: NDArray,
    residual: NDArray,
    half_weight_snr: float,
    clip_snr: float,
    factor: int,
    out: NDArray,
    y0: int,
    y1: int,
) -> None: ...
def standardise_wide(
    light: NDArray,
    weight: NDArray,
    covered: NDArray,
    binning: int,
    min_noise: float,
    min_weight: float,
    sky_weight: float,
) -> float: ...
