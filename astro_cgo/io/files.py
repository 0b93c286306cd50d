"""Open FITS files, and list the images in them."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from .._quiet import ignoring_astropy_warnings
from ..errors import AstroCGOError, InputError

if TYPE_CHECKING:
    from .archives import Archive

Section = tuple[slice, slice]  # some rows and columns of an image

# The cards that an extension takes from the primary header: all but those of an HDU's own layout, scaling and WCS.
INHERITED = re.compile(
    r"(?!NAXIS|BITPIX|BZERO|BSCALE|BLANK|SIMPLE|EXT|DATASEC|COMMENT|HISTORY|C[A-Z]+\d|P[CV]\d|[AB]P?_).+"
)
MAX_PADDING = 28800  # in bytes: the largest block to which the standard lets a file be padded


@contextmanager
def reporting_damage(path: Path, file_format: str = "FITS") -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one clear error."""
    try:
        yield
    except (AstroCGOError, MemoryError):
        raise
    except Exception as error:  # each decompressor has exceptions of its own, and a damaged header can cause any
        first_sentence = str(error).split(". ")[0]
        reason = getattr(error, "strerror", None) or f"it is truncated, damaged or not {file_format} ({first_sentence})"
        raise InputError(f"cannot read {path}: {' '.join(reason.split())}") from error


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """Open a local file with all its headers read, so that a truncated one fails at once."""
    with ExitStack() as stack:
        # Most warnings are about cards that break the standard, which are common and harmless.
        with reporting_damage(path), ignoring_astropy_warnings():
            warnings.filterwarnings("error", "(?s).*(truncated|Error validating header)", AstropyWarning)
            file = stack.enter_context(path.open("rb"))
            hdus = stack.enter_context(fits.open(file, memmap=False, lazy_load_hdus=True, decompress_in_memory=True))
            _read_headers(path, hdus)
        yield hdus


def _read_headers(path: Path, hdus: fits.HDUList) -> None:
    """Read every header, and refuse the kinds of damage that astropy lets pass."""
    for hdu in hdus:
        identity = f"{hdu.name},{hdu.ver}"  # which fails here, and not later, if a card cannot be parsed
        if hdu.fileinfo()["datSpan"] < 0:  # astropy would step back, and read the same header for ever
            raise ValueError(f"HDU {identity} has a negative size")
    # A download that stopped may leave the last HDUs as zeros, which look like padding.
    last = hdus[-1].fileinfo()
    unused = path.stat().st_size - last["datLoc"] - last["datSpan"]
    if unused > MAX_PADDING:
        raise ValueError(f"it ends in {unused} bytes that are no HDU")


class Address(NamedTuple):
    """Where a plane is: its file, the index of its HDU, and which layer it is if that holds a cube."""

    path: Path
    hdu: int
    layer: int | None


@dataclass(frozen=True, eq=False)
class Plane:
    """An image or cube in an open file.

    Attributes
    ----------
    path : Path
    hdus : HDUList
        All of the file.
    index : int
        Which HDU it is.
    shape : tuple of int
        Without the leading axes of length 1.
    chosen : bool
        Whether the user named this HDU.
    chip : str
        The chip of a camera that it belongs to. Empty unless the file holds several.
    layer : int or None
        Set if it stands for one layer of the HDU's cube.
    archive : Archive or None
        The archive that the file is known to come from.
    """

    path: Path
    hdus: fits.HDUList
    index: int
    shape: tuple[int, ...]
    chosen: bool
    chip: str = ""
    layer: int | None = None
    archive: "Archive | None" = None

    @property
    def address(self) -> Address:
        return Address(self.path, self.index, self.layer)

    def at_layer(self, layer: int) -> "Plane":
        """Return one layer of a cube."""
        return replace(self, shape=self.shape[-2:], layer=layer)

    @property
    def hdu(self) -> Any:
        return self.hdus[self.index]

    @cached_property
    def name(self) -> str:
        """The HDU's name, unless it is one that astropy or fpack gave."""
        return "" if self.hdu.name in ("PRIMARY", "COMPRESSED_IMAGE") else self.hdu.name

    @cached_property
    def stem(self) -> str:
        """The file's name without its endings."""
        return re.sub(r"(\.(fits?|fts|fz|gz|bz2|zip|asdf))+$", "", self.path.name, flags=re.IGNORECASE)

    @cached_property
    def header(self) -> fits.Header:
        """A copy of the HDU's cards and those that it inherits. `get` is quicker for a few."""
        with reporting_damage(self.path), ignoring_astropy_warnings():
            header = self.hdu.header.copy()
            inherited = (card for card in self.hdus[0].header.cards if INHERITED.fullmatch(card.keyword))
            header.extend(inherited, unique=True)
            for card in header.cards:
                card.verify("silentfix+ignore")
        return header

    def get(self, key: str, default: Any = None) -> Any:
        """Return the value of one of the cards of `header`."""
        for header in (self.hdu.header, self.hdus[0].header) if INHERITED.fullmatch(key) else (self.hdu.header,):
            if key in header:
                try:
                    return header[key]
                except fits.VerifyError:  # the card breaks the standard, and is mended in the copy
                    return self.header.get(key, default)
        return default

    @property
    def selector(self) -> str:
        """What picks this HDU, between brackets after the file's name."""
        if not self.name:
            return str(self.index)
        namesakes = [hdu.ver for hdu in self.hdus if hdu.name == self.name]
        if len(namesakes) == 1:
            return self.name
        return f"{self.name},{self.hdu.ver}" if namesakes.count(self.hdu.ver) == 1 else str(self.index)

    def __str__(self) -> str:
        text = self.path.name
        if any(is_image(hdu) for hdu in self.hdus if hdu is not self.hdu):
            text += f"[{self.selector}]"
        return text if self.layer is None else f"{text} layer {self.layer + 1}"

    def load(self, section: Section | None = None) -> NDArray:
        """Return the pixels, or only some rows and columns, as a (band, y, x) cube on a linear scale."""
        with reporting_damage(self.path):
            layer: tuple[int, ...] = ()
            if self.layer is not None:
                layer = tuple(map(int, np.unravel_index(self.layer, self.hdu.shape[:-2])))
            in_memory = "data" in vars(self.hdu)
            pixels = self.hdu.data if in_memory or section is None else self.hdu.section
            data = pixels[(*(layer or [...]), *(section or ()))]
            cube = data.reshape(-1, *data.shape[-2:])
            if cube.dtype.kind == "u" and "BLANK" in self.hdu.header:  # astropy 7 leaves these in unsigned images
                cube = np.where(cube == self.get("BLANK") + self.get("BZERO", 0), np.float32(np.nan), cube)
        return self.archive.linear(self, cube) if self.archive and self.archive.linear else cube

    def preload(self) -> None:
        """Read the HDU's pixels, so that `load` need not go to the file."""
        with reporting_damage(self.path):
            _ = self.hdu.data

    def unload(self) -> None:
        """Drop the HDU's hold on its pixels. They can be read again."""
        vars(self.hdu).pop("data", None)


def is_image(hdu: Any) -> bool:
    """Return whether an HDU holds pixels on two or more axes."""
    return hdu.is_image and len(hdu.shape) >= 2 and min(hdu.shape) > 0


def split_selector(spec: str | os.PathLike) -> tuple[Path, Any]:
    """Split ``file.fits[SCI,2]`` into a path and what indexes the HDU, which is None if there is nothing."""
    text = os.path.expanduser(os.fspath(spec))
    match = re.fullmatch(r"(.+)\[\s*([^],]+?)\s*(?:,\s*(\d+)\s*)?\]", text)
    if match is None or os.path.exists(text):
        return Path(text), None
    path, name, version = match.groups()
    if version:
        return Path(path), (name, int(version))
    return Path(path), int(name) if name.isdigit() else name


def list_planes(path: Path, hdus: fits.HDUList, selector: Any) -> list[Plane]:
    """Return every image of a file, with the one that ``selector`` names marked."""
    planes = []
    with reporting_damage(path):
        chosen = None if selector is None else _select(path, hdus, selector)
        for index, hdu in enumerate(hdus):
            if is_image(hdu):
                leading_axes = (size for size in hdu.shape[:-2] if size > 1)
                planes.append(Plane(path, hdus, index, (*leading_axes, *hdu.shape[-2:]), chosen=hdu is chosen))
    if not any(plane.chosen or selector is None for plane in planes):
        looked_at = hdus if chosen is None else [chosen]
        has_table = any(isinstance(hdu, fits.BinTableHDU | fits.TableHDU) for hdu in looked_at)
        where = path if selector is None else f"HDU {selector} of {path}"
        raise InputError(f"{where} holds {'a table, not an' if has_table else 'no'} image")
    return planes


def _select(path: Path, hdus: fits.HDUList, selector: Any) -> Any:
    try:
        return hdus[selector]
    except (KeyError, IndexError):
        names = ", ".join(f"{index} {hdu.name}".strip() for index, hdu in enumerate(hdus))
        raise InputError(f"{path} has no HDU {selector}: it has {names}") from None
