"""The one rule for whether ``detect`` searches an image whole or in tiles. Detectors themselves never tile."""

from argparse import Namespace
from importlib.util import find_spec

from ..errors import TooLargeError
from ..io.request import Request
from ..io.results.layout import BAND_ENDINGS

ONE_TILE = 4096  # pixels along a side: an image this small is done before workers have started
VERY_LARGE = 10_000**2  # pixels: an image this large gets workers unasked
PACKED_WHOLE = (".gz", ".bz2", ".zip", ".asdf")  # these cannot be read in parts


def needs_tiles(request: Request, options: Namespace) -> bool:
    """Tile what is larger than a tile if workers were asked for; else what is very large, or does not fit in memory."""
    if request.is_zarr:
        return True
    asked = any(value is not None for value in (options.workers, options.scheduler, options.tile))
    if not asked and not _can_tile(request, options):
        return False
    with request.open() as plan:
        if plan.chips:  # each is searched whole
            return False
        height, width = plan.grid.shape if plan.grid else plan.largest.shape[-2:]
        try:
            plan.check_size()
        except TooLargeError:
            return True
    if asked:
        return max(height, width) > (options.tile or ONE_TILE)
    return height * width > VERY_LARGE


def _can_tile(request: Request, options: Namespace) -> bool:
    needs_pixels = options.prior or BAND_ENDINGS.keys() & set(options.format)
    packed = any(path.suffix in PACKED_WHOLE for path in request.paths)
    return not needs_pixels and not packed and find_spec("distributed") is not None
