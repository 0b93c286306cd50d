"""Open FITS files, and list the images in them."""

import os
import re
import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from ..errors import AstroCGOError, InputError

# What reading a damaged file raises.
DAMAGE = (OSError, EOFError, ValueError, TypeError, KeyError, IndexError, zlib.error, fits.VerifyError, AstropyWarning)
_WARNINGS_LOCK = threading.Lock()  # the warning filters belong to the whole process
INHERITED = re.compile(r"(?!NAXIS|BITPIX|BZERO|BSCALE|BLANK|SIMPLE|EXT|COMMENT|HISTORY|C[A-Z]+\d|P[CV]\d|[AB]P?_).+")


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one clear error."""
    try:
        yield
    except AstroCGOError:
        raise
    except DAMAGE as error:
        reason = (
            getattr(error, "strerror", None) or f"it is truncated, damaged or not FITS ({str(error).split('. ')[0]})"
        )
        raise InputError(f"cannot read {path}: {' '.join(reason.split())}") from error


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """Open a local file with all its headers read, so that a truncated one fails at once."""
    with ExitStack() as stack:
        with reporting_damage(path), _WARNINGS_LOCK, warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)  # about cards that break the standard, which are common
            warnings.filterwarnings("error", "(?s).*(truncated|Error validating header)", AstropyWarning)
            file = stack.enter_context(path.open("rb"))
            hdus = stack.enter_context(fits.open(file, memmap=False, lazy_load_hdus=False, decompress_in_memory=True))
        yield hdus


@dataclass(frozen=True, eq=False)
class Plane:
    """An image or cube in a file. Its ``header`` also has the primary header's cards, where they are not its own."""

    path: Path
    hdus: fits.HDUList
    index: int
    header: fits.Header
    shape: tuple[int, ...]  # with no degenerate axes
    chosen: bool  # whether the user named this HDU

    @property
    def hdu(self) -> Any:
        return self.hdus[self.index]

    @property
    def name(self) -> str:
        return "" if self.hdu.name in ("PRIMARY", "COMPRESSED_IMAGE") else self.hdu.name

    def __str__(self) -> str:
        if sum(is_image(hdu) for hdu in self.hdus) == 1:
            return self.path.name
        if not self.name:
            return f"{self.path.name}[{self.index}]"
        repeated = sum(hdu.name == self.name for hdu in self.hdus) > 1
        return f"{self.path.name}[{self.name}{f',{self.hdu.ver}' * repeated}]"

    def load(self, section: tuple[slice, slice] | None = None) -> NDArray:
        """Return the pixels, or only some rows and columns, as a (band, y, x) cube."""
        with reporting_damage(self.path):
            data = self.hdu.data if section is None else self.hdu.section[(..., *section)]
            return data.reshape(-1, *data.shape[-2:])


def is_image(hdu: Any) -> bool:
    return hdu.is_image and len(hdu.shape) >= 2 and min(hdu.shape) > 0


def split_selector(spec: str | os.PathLike) -> tuple[Path, Any]:
    """Split ``file.fits[SCI,2]`` into a path and what indexes the HDU, which is None if there is nothing."""
    text = os.path.expanduser(os.fspath(spec))
    match = re.fullmatch(r"(.+)\[\s*([^],]+?)\s*(?:,\s*(\d+)\s*)?\]", text)
    if match is None or os.path.exists(text):
        return Path(text), None
    path, name, version = match.groups()
    return Path(path), (name, int(version)) if version else int(name) if name.isdigit() else name


def list_planes(path: Path, hdus: fits.HDUList, selector: Any) -> list[Plane]:
    """Return every image of a file, with the one that ``selector`` names marked."""
    try:
        chosen = None if selector is None else hdus[selector]
    except (KeyError, IndexError):
        names = ", ".join(f"{index} {hdu.name}".strip() for index, hdu in enumerate(hdus))
        raise InputError(f"{path} has no HDU {selector}: it has {names}") from None
    planes = []
    for index, hdu in enumerate(hdus):
        if is_image(hdu):
            header = hdu.header.copy()
            header.extend((c for c in hdus[0].header.cards if INHERITED.fullmatch(c.keyword)), unique=True)
            for card in header.cards:
                card.verify("silentfix+ignore")
            shape = (*(size for size in hdu.shape[:-2] if size > 1), *hdu.shape[-2:])
            planes.append(Plane(path, hdus, index, header, shape, hdu is chosen))
    if not any(plane.chosen or selector is None for plane in planes):
        tables = any(
            isinstance(hdu, fits.BinTableHDU | fits.TableHDU) for hdu in (hdus if chosen is None else [chosen])
        )
        where = path if selector is None else f"HDU {selector} of {path}"
        raise InputError(f"{where} holds {'a table, not an' if tables else 'no'} image")
    return planes
