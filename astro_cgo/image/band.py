"""The bands of an image, with all that is known of them before detection."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import astropy.units as u
from astropy.io.fits import Header
from numpy.typing import NDArray


@dataclass(frozen=True, repr=False)
class Band:
    """One band. Its arrays share one (y, x) shape.

    Attributes
    ----------
    name : str
        Empty for a lone band that was given none.
    data : ndarray
    unit : `~astropy.units.UnitBase` or None
    mask, saturated : bool ndarray or None
        The pixels to ignore, and those that are saturated.
    error, background : ndarray or None
        The standard deviation and the sky of each pixel, in ``unit``.
    relative : bool
        Whether ``error`` is known only up to a factor, as when it comes from a weight map.
    wcs : WCS or None
    zero_point : float or None
        The magnitude of a source whose pixels add up to 1.
    magnitude_system : {'AB', 'Vega'} or None
        That of the zero point, if it is known.
    wavelength : float or None
        In microns.
    beam_area : float or None
        The solid angle of a radio map's beam, in steradians.
    nominal_pixel_area : float or None
        Set for a distorted, flat-fielded frame, whose pixels record surface brightness: the solid angle,
        in steradians, of a pixel whose value is its flux.
    gain : float or None
        Electrons per unit of ``data``.
    fwhm, colour : float or None
        The PSF's width in pixels, and the typical source's S/N relative to the other bands', if they
        were measured beforehand: before resampling, or over a whole mosaic.
    header : `~astropy.io.fits.Header`
        The header that the band came with.
    """

    name: str
    data: NDArray
    unit: u.UnitBase | None = None
    mask: NDArray | None = None
    saturated: NDArray | None = None
    error: NDArray | None = None
    background: NDArray | None = None
    relative: bool = False
    wcs: Any = None
    zero_point: float | None = None
    gain: float | None = None
    fwhm: float | None = None
    colour: float | None = None
    header: Header = field(default_factory=Header)
    magnitude_system: str | None = None
    wavelength: float | None = None
    beam_area: float | None = None
    nominal_pixel_area: float | None = None

    def __repr__(self) -> str:
        return f"<Band {self.name!r} of shape {self.data.shape}>"


@dataclass(frozen=True)
class Observation:
    """One or more bands on one pixel grid, as `~astro_cgo.read` returns and every detector takes.

    Attributes
    ----------
    bands : tuple of `Band`
    wcs : WCS or None
    notes : tuple of str
        What was taken as what, and what was resampled.
    files : tuple of path-like
        The files that it was read from, which no output of its result may replace.
    """

    bands: tuple[Band, ...]
    wcs: Any = field(default=None, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    files: tuple[Any, ...] = field(default=(), repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and width in pixels."""
        return self.bands[0].data.shape

    @property
    def names(self) -> list[str]:
        """The names of the bands."""
        return [band.name for band in self.bands]


@dataclass(frozen=True)
class Chips:
    """The chips of a camera, as `~astro_cgo.read` returns them for files that hold several.

    Iterating gives each chip's name and its `Observation`. A chip is read only then, so a
    camera need not fit in memory.

    Attributes
    ----------
    names : tuple of str
    read_chip : callable
        Takes one of the names, and returns that chip's `Observation`.
    """

    names: tuple[str, ...]
    read_chip: Callable[[str], Observation] = field(repr=False)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[tuple[str, Observation]]:
        return ((name, self.read_chip(name)) for name in self.names)


def union(*masks: NDArray | None) -> NDArray | None:
    """Return where any of the masks is true, or None if that is nowhere. It may be one of them, not a copy."""
    total = None
    for mask in masks:
        if mask is not None and mask.any():
            total = mask if total is None else total | mask
    return total
