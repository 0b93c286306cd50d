from typing import Any

from numpy.typing import NDArray

def measure_stars(image: NDArray, blocks: NDArray, bad: NDArray | None, parameters: Any, out: NDArray) -> float: ...
