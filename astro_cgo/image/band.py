"""The bands of an image, with all that is known of them before detection."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import astropy.units as u
from astropy.io.fits import Header
from numpy.typing import NDArray


@dataclass(frozen=True, repr=False)
class Band:
    """One band of an image, with all that is known of it before detection.

    `~astro_cgo.read` makes these from files. The arrays of a band share one (y, x) shape.

    Parameters
    ----------
    name : str
        Empty for a lone band that was given none.
    data : ndarray
        The pixels, as in the file once any scaling of its archive is undone.
    unit : `~astropy.units.UnitBase`, optional
        That of ``data``.
    mask : ndarray of bool, optional
        The pixels to ignore.
    saturated : ndarray of bool, optional
        The saturated pixels. They are used, and their sources are flagged.
    error : ndarray, optional
        The standard deviation of each pixel, in ``unit``.
    background : ndarray, optional
        The sky of each pixel, in ``unit``. The default is to measure it.
    relative : bool, optional
        Whether ``error`` is known only up to a factor, as when it comes from a weight map.
    wcs : `~astropy.wcs.WCS` or gwcs, optional
        Takes pixels to the sky.
    zero_point : float, optional
        The magnitude of a source whose pixels add up to 1.
    gain : float, optional
        Electrons per unit of ``data``.
    fwhm : float, optional
        The PSF's width in pixels, if it was measured beforehand: before resampling, or over a whole mosaic.
    colour : float, optional
        The typical source's S/N relative to the other bands', if it was measured over a whole mosaic.
    header : `~astropy.io.fits.Header`, optional
        The header that the band came with.
    magnitude_system : {'AB', 'Vega'}, optional
        That of the zero point, if it is known.
    wavelength : float, optional
        In microns. It is a round figure unless the header gives one.
    beam_area : float, optional
        The solid angle of the beam, in steradians, for a map whose unit is per beam.
    nominal_pixel_area : float, optional
        For a distorted, flat-fielded frame, whose pixels record surface brightness: the solid angle,
        in steradians, of a pixel whose value is its flux. The zero point is for such a pixel.

    Examples
    --------
    >>> import numpy as np
    >>> from astro_cgo import Band
    >>> Band("r", np.zeros((40, 60)), zero_point=22.5, magnitude_system="AB")
    <Band 'r' of shape (40, 60)>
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

    Parameters
    ----------
    bands : tuple of `Band`
        Anything that a detector is given for each band follows their order.
    wcs : `~astropy.wcs.WCS` or gwcs, optional
        That of the grid.
    notes : tuple of str, optional
        What was taken as what, and what was resampled.
    files : tuple of path-like, optional
        The files that it was read from, which no output of its result may replace.
    reordered : bool, optional
        Whether reading put the bands in another order than that of their files. A value for each band could
        then be meant in either order, and is refused.

    Examples
    --------
    >>> import numpy as np
    >>> from astro_cgo import Band, Observation
    >>> observation = Observation((Band("g", np.zeros((40, 60))), Band("r", np.zeros((40, 60)))))
    >>> observation.names, observation.shape
    (['g', 'r'], (40, 60))
    """

    bands: tuple[Band, ...]
    wcs: Any = field(default=None, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    files: tuple[Any, ...] = field(default=(), repr=False)
    reordered: bool = field(default=False, repr=False)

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

    Parameters
    ----------
    names : tuple of str
        The chips' names, such as ``"S29"``, or ``"1"`` for the HDU ``SCI,1``.
    read_chip : callable
        Takes one of the names, and returns that chip's `Observation`.

    Examples
    --------
    >>> import numpy as np
    >>> from astro_cgo import Band, Chips, Observation
    >>> chips = Chips(("N1", "N2"), lambda name: Observation((Band("g", np.zeros((40, 60))),)))
    >>> [(name, observation.shape) for name, observation in chips]
    [('N1', (40, 60)), ('N2', (40, 60))]
    """

    names: tuple[str, ...]
    read_chip: Callable[[str], Observation] = field(repr=False)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[tuple[str, Observation]]:
        return ((name, self.read_chip(name)) for name in self.names)


def is_surface_brightness(unit: u.UnitBase | None) -> bool:
    """Return whether a unit is per solid angle or per beam."""
    factors = zip(getattr(unit, "bases", ()), getattr(unit, "powers", ()), strict=True)
    return any(power < 0 and base.is_equivalent((u.sr, u.rad, u.beam)) for base, power in factors)


def union(*masks: NDArray | None) -> NDArray | None:
    """Return where any of the masks is true, or None if that is nowhere. It may be one of them, not a copy."""
    total = None
    for mask in masks:
        if mask is not None and mask.any():
            total = mask if total is None else total | mask
    return total
