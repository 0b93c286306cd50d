"""What is known of each archive's files. To add an archive, add one entry to `ARCHIVES`.

The manual's table of archives is made from these entries, and shows the first line of each function's docstring.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import astropy.units as u
import numpy as np
from numpy.typing import NDArray

from .cards import named_bits, number
from .files import Plane
from .roles import Role

Bits = tuple[int | str, ...]  # each a bit's value, or its name in the header, in which {band} stands for the filter


@dataclass(frozen=True)
class Quality:
    """What the values of an archive's quality planes mean.

    Attributes
    ----------
    plane : str
        A regular expression for the name of the HDU or the file. It keeps a user's own mask from being read so.
    bad : tuple, optional
        The bits to mask. The default is all but those that are ``harmless`` or ``saturated``.
    harmless : tuple
    saturated : tuple
        These pixels are kept, and their sources flagged.
    values : dict
        The value of each named bit, for a header that does not give them.
    codes : bool
        Whether the values are codes, not bits. All but 0 are then masked.
    """

    plane: str
    bad: Bits | None = None
    harmless: Bits = ()
    saturated: Bits = ()
    values: dict[str, int] = field(default_factory=dict)
    codes: bool = False


@dataclass(frozen=True)
class BandName:
    """Where an archive names its bands: a ``pattern`` in a ``card``, or in the file's name if that is None.

    The name is the pattern's first group, put into ``template`` or looked up in it.
    """

    card: str | None
    pattern: str
    template: str | dict[str, str] = "{}"

    def find(self, plane: Plane) -> str:
        match = re.search(self.pattern, plane.stem if self.card is None else str(plane.get(self.card, "")))
        if match is None:
            return ""
        return self.template.format(match[1]) if isinstance(self.template, str) else self.template.get(match[1], "")


@dataclass(frozen=True)
class Archive:
    """What is known of one archive's files.

    Attributes
    ----------
    name : str
    source : str
        The documents that the entry follows.
    cards, file_name, bit_names
        A file is the archive's if it has all of these cards, or such a name, or a quality plane
        that names all of these bits. The values of ``cards`` and ``file_name`` are regular expressions.
    planes : dict
        The role that each of its own words stands for, in the name of a file or an HDU.
    quality : Quality, optional
    linear : callable, optional
        Takes a plane and its stored values, and undoes their scaling.
    gain : callable, optional
        Returns a plane's electrons per unit.
    zero_point : callable, optional
        Returns a plane's zero point, where neither its unit nor a usual card gives one.
    magnitude_system : {'AB', 'Vega'}, optional
    nominal_pixel_area : callable, optional
        For distorted frames that are flat-fielded to a uniform sky. It takes a plane and its WCS, and
        returns the solid angle in steradians of a pixel whose value is its flux.
    bands : tuple of BandName
    """

    name: str
    source: str = ""
    cards: dict[str, str] = field(default_factory=dict)
    file_name: str = ""
    bit_names: tuple[str, ...] = ()
    planes: dict[str, Role] = field(default_factory=dict)
    quality: Quality | None = None
    linear: Callable[[Plane, NDArray], NDArray] | None = None
    gain: Callable[[Plane], float | None] | None = None
    zero_point: Callable[[Plane], float | None] | None = None
    magnitude_system: str | None = None
    nominal_pixel_area: Callable[[Plane, Any], float | None] | None = None
    bands: tuple[BandName, ...] = ()

    def band(self, plane: Plane) -> str:
        """Return the archive's name for a plane's band, or an empty string."""
        return next(filter(None, (rule.find(plane) for rule in self.bands)), "")


def _roles(**words: str) -> dict[str, Role]:
    return {word: Role[role.upper()] for role, text in words.items() for word in text.split()}


def _undo_asinh(plane: Plane, stored: NDArray) -> NDArray:
    """The asinh scaling of ``BSOFTEN`` and ``BOFFSET`` is undone."""
    softening = number(plane, "BSOFTEN")
    if softening is None:  # the cutout service has undone it already
        return stored
    offset = number(plane, "BOFFSET") or 0.0
    with np.errstate(over="ignore"):
        return offset + 2 * softening * np.sinh(stored * (math.log(10) / 2.5))


def _panstarrs_gain(plane: Plane) -> float | None:
    """The gain is ``CELL.GAIN``."""
    return number(plane, "CELL.GAIN")


def _panstarrs_zero_point(plane: Plane) -> float | None:
    """The zero point is ``FPA.ZP`` + 2.5 log ``EXPTIME``."""
    exposure = number(plane, "EXPTIME")
    if exposure is None or exposure < 0:
        return None
    return (number(plane, "FPA.ZP") or 25.0) + 2.5 * math.log10(exposure)


def _kids_zero_point(plane: Plane) -> float | None:
    """The zero point of a coadd is 0."""
    return None if "_det_" in plane.stem else 0.0  # the detection images come from another pipeline


def _spitzer_gain(plane: Plane) -> float | None:
    """``GAIN`` is per DN, and is multiplied by ``EXPTIME`` / ``FLUXCONV``."""
    per_dn = number(plane, "GAIN")
    exposure = number(plane, "EXPTIME")
    conversion = number(plane, "FLUXCONV")  # MJy/sr for each DN/s
    return per_dn * exposure / conversion if per_dn and exposure and conversion else None


def _hst_pixel_area(plane: Plane, wcs: Any) -> float | None:
    """Frames with SIP distortion are calibrated for square pixels of side ``IDCSCALE``."""
    if getattr(wcs, "sip", None) is None:
        return None
    side = number(plane, "IDCSCALE")
    area = (side * u.arcsec) ** 2 if side else wcs.proj_plane_pixel_area()
    return float(area.to_value(u.sr))


def _roman_pixel_area(plane: Plane, wcs: Any) -> float | None:
    """Exposures in DN/s are calibrated for pixels of the nominal area."""
    return number(plane, "PIXAR_SR")


def _roman_zero_point(plane: Plane) -> float | None:
    """Their zero point comes from that area and ``conversion_megajanskys``."""
    conversion = number(plane, "PHOTMJSR")
    area = number(plane, "PIXAR_SR")
    return float((conversion * area * u.MJy).to_value(u.ABmag)) if conversion and area else None


_LEGACY_BITS = {
    "SATUR_G": 4,
    "SATUR_R": 8,
    "SATUR_Z": 16,
    "ALLMASK_G": 32,
    "ALLMASK_R": 64,
    "ALLMASK_Z": 128,
    "SATUR_I": 16384,
    "ALLMASK_I": 32768,
}
_SPITZER_PLANES = _roles(science="maic bcd cbcd", error="munc bunc cbunc", weight="mcov", mask="bimsk")
_RUBIN_BAD = ("BAD", "NO_DATA", "UNMASKEDNAN")  # other defects have been interpolated over

# A file is taken for the first archive that it fits.
ARCHIVES = (
    Archive(
        "Euclid VIS",
        source="Euclid's data product descriptions: VIS flag map",
        cards={"TELESCOP": "Euclid", "INSTRUME|FILTER": "VIS"},
        file_name=r"^EUC_.*(?<![A-Z])VIS(?![A-Z])",
        planes=_roles(other="bgmod"),
        quality=Quality("FLAG|FLG|DQ", bad=(1,), saturated=(8,)),
        magnitude_system="AB",
    ),
    Archive(
        "Euclid, other bands",
        source="as VIS, whose bit for invalid pixels alone is assumed",
        cards={"TELESCOP": "Euclid"},
        file_name=r"^EUC_",
        planes=_roles(other="bgmod"),
        quality=Quality("FLAG|FLG|DQ", bad=(1,)),
        magnitude_system="AB",
    ),
    Archive(
        "Rubin",
        source="the package lsst.images",
        bit_names=("DETECTED", "INTERPOLATED"),
        planes=_roles(other="fractions realizations"),
        quality=Quality("", bad=_RUBIN_BAD, saturated=("SATURATED",)),
        magnitude_system="AB",
    ),
    Archive(
        "HSC, and Rubin's earlier format",
        source="the headers of HSC-SSP cutouts",
        bit_names=("DETECTED", "INTRP"),
        quality=Quality("", bad=_RUBIN_BAD, saturated=("SAT",)),
        magnitude_system="AB",
    ),
    Archive(
        "SPHEREx",
        source="the comments in the header of FLAGS",
        bit_names=("NONFUNC", "SOURCE"),
        planes=_roles(other="zodi"),
        quality=Quality("", harmless=("SOURCE", "FULLSAMPLE"), saturated=("OVERFLOW",)),
    ),
    Archive(
        "ZTF",
        source="the comments in the header of mskimg",
        cards={"ORIGIN": "Zwicky"},
        file_name=r"^ztf_",
        planes=_roles(
            science="sciimg refimg", mask="mskimg", error="refunc", other="refcov sciimgdaopsfcent diffimgpsf"
        ),
        quality=Quality("mskimg", harmless=(2, 2048), saturated=(256,)),
        magnitude_system="AB",
        bands=(BandName("FILTER", r"^ZTF[_ ]([gri])"), BandName(None, r"_z([gri])_")),
    ),
    Archive(
        "Pan-STARRS",
        source="the PS1 archive's table of pixel flags; legacypipe",
        cards={"FPA.ZP": ""},
        file_name=r"^(cutout_)?rings\.v3\.skycell",
        planes=_roles(variance="wt", other="num exp expwt"),
        # Suspect pixels, the cores of bright stars and pixels near a bad one still hold data.
        quality=Quality(r"\.mask", harmless=(0x80, 0x1000, 0x4000), saturated=(0x20,)),
        linear=_undo_asinh,
        gain=_panstarrs_gain,
        zero_point=_panstarrs_zero_point,
        magnitude_system="AB",
        bands=(BandName("FPA.FILTER", r"^([grizyw])\."), BandName(None, r"\.(?:stk|wrp)\.([grizy])\.")),
    ),
    Archive(
        "Legacy Surveys",
        source="the bitmasks of DR10; legacypipe",
        cards={"SURVEY": "DECaLS|BASS|MzLS"},
        file_name=r"^legacysurvey-",
        bit_names=("NPRIMARY",),
        planes=_roles(other="wisem1 wisem2 galdepth blobmodel"),
        quality=Quality("maskbits", bad=("ALLMASK_{band}",), saturated=("SATUR_{band}",), values=_LEGACY_BITS),
        magnitude_system="AB",
        bands=(BandName(None, r"^legacysurvey-.*-([griz]|W[1-4]|[NF]UV)$"),),
    ),
    Archive(
        "KiDS",
        source="the release notes: file formats and masks",
        file_name=r"^KiDS_DR",
        planes=_roles(weight="wei"),
        # The three haloes of bright stars hold other sources, which can still be measured.
        quality=Quality(r"_[ugri]2?_msk", harmless=(8, 16, 32), saturated=(2,)),
        zero_point=_kids_zero_point,
        magnitude_system="AB",
        bands=(BandName(None, r"_([ugri]2?)_(?:det_)?[a-z]{3}$"),),
    ),
    Archive(
        "Spitzer IRAC",
        source="the IRAC instrument handbook",
        cards={"INSTRUME": "IRAC$"},
        file_name=r"^SPITZER_I\d",
        planes=_SPITZER_PLANES,
        gain=_spitzer_gain,
        bands=(BandName("CHNLNUM", r"^([1-4])$", "IRAC{}"), BandName(None, r"^SPITZER_I(\d)", "IRAC{}")),
    ),
    Archive(
        "Spitzer, other instruments",
        source="as IRAC",
        cards={"TELESCOP": "Spitzer"},
        file_name=r"^SPITZER_M\d",
        planes=_SPITZER_PLANES,
        gain=_spitzer_gain,
        bands=(BandName(None, r"^SPITZER_M(\d)", {"1": "MIPS24", "2": "MIPS70", "3": "MIPS160"}),),
    ),
    Archive(
        "HST WFC3/UVIS",
        source="hstcal's wf3dq.h",
        cards={"TELESCOP": "HST", "DETECTOR": "UVIS"},
        quality=Quality("DQ", harmless=(32, 64), saturated=(256, 2048)),  # CTE tails and warm pixels
        nominal_pixel_area=_hst_pixel_area,
    ),
    Archive(
        "HST WFC3/IR",
        source="hstcal's wf3dq.h",
        cards={"TELESCOP": "HST", "DETECTOR": "IR"},
        quality=Quality("DQ", harmless=(64, 2048), saturated=(256,)),  # warm pixels, and signal in the zeroth read
        nominal_pixel_area=_hst_pixel_area,
    ),
    Archive(
        "HST, other cameras",
        source="hstcal's acsdq.h; the ACS notebook on pixel area maps",
        cards={"TELESCOP": "HST"},
        file_name=r"_fl[tc]$",
        quality=Quality("DQ", harmless=(64,), saturated=(256, 2048)),
        nominal_pixel_area=_hst_pixel_area,
    ),
    Archive(
        "JWST",
        source="the flags of stcal",
        cards={"TELESCOP": "JWST"},
        file_name=r"^jw\d{5}",
        quality=Quality("DQ", bad=(1,), saturated=(2,)),
        bands=(BandName("PUPIL", r"^(F\d+\w*)"),),  # the pupil wheel holds the narrower filter
    ),
    Archive(
        "Roman",
        source="the schemas and flags of roman_datamodels",
        cards={"TELESCOP": "Roman"},
        quality=Quality("DQ", bad=(1,), saturated=(2,)),
        nominal_pixel_area=_roman_pixel_area,
        zero_point=_roman_zero_point,
        magnitude_system="AB",
    ),
    Archive(
        "NOIRLab",
        source="the files of DECam's community pipeline",
        cards={"PRODTYPE": "dqmask"},
        file_name=r"(?<![a-z])o[osp][iwdj](?![a-z])",
        planes=_roles(science="ooi osi osj opi", weight="oow osw opw", mask="ood osd opd"),
        quality=Quality("", saturated=(3, 4), codes=True),
    ),
    Archive(
        "WISE",
        cards={"TELESCOP": "(NEO)?WISE"},
        file_name=r"-w[1-4]-(int|unc|cov|msk|img|invvar|std)\b",
        planes=_roles(science="int"),
        magnitude_system="Vega",
        bands=(BandName("BAND", r"^([1-4])$", "W{}"), BandName(None, r"-w([1-4])-", "W{}")),
    ),
    Archive(
        "2MASS",
        source="the headers of Montage mosaics",
        cards={"ORIGIN|DATASET|TELESCOP": "2MASS"},
        magnitude_system="Vega",
        bands=(BandName("FILTER", r"^([jhk])$", {"j": "J", "h": "H", "k": "Ks"}),),
    ),
)
HDUS_FOR_BIT_NAMES = 4  # a quality plane is among the first few HDUs, and a camera's file has hundreds


def recognise(plane: Plane) -> Archive | None:
    """Return the archive that a file comes from, given its first image."""
    bit_names = {name for hdu in plane.hdus[:HDUS_FOR_BIT_NAMES] for name in named_bits(hdu.header)}
    for archive in ARCHIVES:
        if (
            (archive.cards and all(_has_card(plane, keys, pattern) for keys, pattern in archive.cards.items()))
            or (archive.file_name and re.search(archive.file_name, plane.stem))
            or (archive.bit_names and bit_names.issuperset(archive.bit_names))
        ):
            return archive
    return None


def _has_card(plane: Plane, keys: str, pattern: str) -> bool:
    """Return whether a card starts with a pattern. Several cards that may hold it are separated by bars."""
    values = (plane.get(key) for key in keys.split("|"))
    return any(value is not None and re.match(pattern, str(value).strip(), re.IGNORECASE) for value in values)
