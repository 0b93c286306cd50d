from numpy.typing import NDArray

FITTED_FWHM: float

def measure_stars(image: NDArray, blocks: NDArray, unknown: NDArray | None, out: NDArray) -> float: ...
