"""Hand a large image to Dask, if it is a dask array or a client is active."""

import sys
import tempfile
from typing import Any

from ..image.band import Section
from ..result import Result

WHOLE = 4096**2  # an image of up to this many pixels is searched whole, wherever it comes from


def wants_tiles(data: Any) -> bool:
    parts = data if isinstance(data, list | tuple) else [data]
    shapes = [part.shape for part in parts if len(getattr(part, "shape", ())) >= 2]
    if isinstance(data, Section) or not any(shape[-2] * shape[-1] > WHOLE for shape in shapes):
        return False
    if any(hasattr(part, "__dask_graph__") for part in parts):
        return True
    if "distributed" not in sys.modules:
        return False
    from ..survey.cluster import active_client

    return active_client() is not None


def detect_in_tiles(detector: Any, data: Any, **options: Any) -> Result:
    """Run in Dask's ``temporary-directory``, which the workers must see, and read the result back."""
    from ..survey import detect_mosaic
    from ..survey.cluster import scratch_directory

    with tempfile.TemporaryDirectory(prefix="astro-cgo-", dir=scratch_directory()) as folder:
        detect_mosaic(detector, data, folder, preview=False, progress=detector.progress_bar, **options)
        return Result.read(folder)
