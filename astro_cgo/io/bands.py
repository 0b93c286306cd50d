"""From a plan to bands: every decision is made once, and then any section of the image can be loaded."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..astrometry.grid import Grid, finest
from ..image.band import Band, union
from ..image.inputs import checked_names, if_given, numbers_per_band, positive_per_band
from ..image.wavelengths import order_by_wavelength, wavelength_of
from . import photometric
from .cards import number
from .files import Address, Plane, Section
from .headers import plane_wcs
from .naming import band_names, filter_name
from .pairing import Sorted
from .plan import Plan
from .quality import MaskRule, choose_rule
from .request import Request
from .roles import NOISE_POWERS, Bundle, Role
from .samples import MOST_IN_MOSAIC, has_data, samples
from .screening import screen, weight_is_variance

HUGE_VARIANCE = 1e29  # SExtractor's convention: a variance of 1e30 marks missing data
WHOLE: Section = (slice(None), slice(None))


@dataclass(frozen=True)
class Recipe:
    """How to load one band. It holds no open file, so it can be sent to a worker.

    Attributes
    ----------
    template : Band
        All that is known of the band but its pixels.
    shape : tuple of int
    planes : dict
        Where the plane of each role is. The first noise plane gives the error, and any others only mask.
    mask_rule : MaskRule or None
    data_section : tuple of slice, or None
        The pixels that are not overscan.
    saturation, background : float or None
        Levels, in the band's unit.
    """

    template: Band
    shape: tuple[int, ...]
    planes: dict[Role, Address]
    mask_rule: MaskRule | None
    data_section: Section | None
    saturation: float | None
    background: float | None = None

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, self.template.wcs)

    def load(self, find: Callable[[Address], Plane], section: Section | None = None) -> Band:
        """Return the band, or a section of it with the WCS of the whole. ``find`` gives the plane at an address."""
        images = {role: find(address).load(section)[0] for role, address in self.planes.items()}
        data = images[Role.SCIENCE]
        bad = self._overscan(section or WHOLE)
        saturated = _at_level(data, self.saturation)
        if self.mask_rule is not None:
            flags = self.mask_rule.flags(images[Role.MASK])
            bad = union(bad, self.mask_rule.bad_pixels(flags))
            saturated = union(saturated, self.mask_rule.saturated_pixels(flags))

        noise_roles = [role for role in NOISE_POWERS if role in images]
        errors = [_to_sigma(images[role], NOISE_POWERS[role]) for role in noise_roles]
        background = images.get(Role.BACKGROUND)
        if self.background is not None:
            background = np.broadcast_to(self.background, data.shape)
        return replace(
            self.template,
            data=data,
            mask=union(bad, *map(np.isnan, errors[1:])),
            saturated=saturated,
            error=errors[0] if errors else None,
            relative=noise_roles[:1] == [Role.WEIGHT],
            background=background,
        )

    def _overscan(self, section: Section) -> NDArray | None:
        if self.data_section is None:
            return None
        outside_y, outside_x = (np.ones(size, bool) for size in self.shape)
        outside_y[self.data_section[0]] = False
        outside_x[self.data_section[1]] = False
        return outside_y[section[0], None] | outside_x[section[1]]


class Decisions(NamedTuple):
    """How to load each band, in the bands' final order; the grid to put them on; and what was taken as what."""

    recipes: list[Recipe]
    grid: Grid
    notes: list[str]
    reordered: bool  # whether that order is not the files'


def decide(plan: Plan, request: Request, *, in_memory: bool) -> Decisions:
    """Settle what each plane is and means. Unless the image is ``in_memory``, only a bounded sample of it is read."""
    found = Sorted(plan.bundles, plan.left_out)
    notes: list[str] = []
    if request.bands is None or len(request.bands) != len(plan.names):  # a plane that the user names is a band
        found, notes = screen(found)
    notes += [f"{plane}: not a band, so left out" for plane in found.left_out]

    most = None if in_memory else MOST_IN_MOSAIC
    layers = [layer for bundle in found.bundles for layer in _layers(bundle)]
    templates = _templates(found.bundles, request.bands, notes)
    mask_rules = _mask_rules(layers, request, most, notes)
    recipes = []
    origins = []
    for layer, template, mask_rule in zip(layers, templates, mask_rules, strict=True):
        recipe, origin = _make_recipe(layer, template, mask_rule, request, most)
        recipes.append(recipe)
        origins.append(origin)
    recipes = _with_options(recipes, request)
    grid = plan.grid or finest([recipe.grid for recipe in recipes])  # of equal grids, the first file's

    order = list(range(len(recipes)))
    if request.bands is None and not request.keep_order:
        order = order_by_wavelength([template.wavelength for template in templates])
    reordered = order != sorted(order)
    if reordered:
        notes.append(f"the bands are put in order of wavelength: {', '.join(templates[i].name for i in order)}")
    band_notes = [f"{origins[index]}, {_calibration_note(recipes[index].template)}" for index in order]
    return Decisions([recipes[index] for index in order], grid, [*band_notes, *dict.fromkeys(notes)], reordered)


def _layers(bundle: Bundle) -> list[Bundle]:
    """Return a bundle for each band of a cube. A companion that is one image serves them all."""
    if len(bundle.science.shape) == 2:
        return [bundle]

    def layer_of(plane: Plane, layer: int) -> Plane:
        return plane if len(plane.shape) == 2 else plane.at_layer(layer)

    return [
        Bundle(layer_of(bundle.science, layer), {role: layer_of(plane, layer) for role, plane in bundle.extras.items()})
        for layer in range(bundle.science.shape[0])
    ]


def _templates(bundles: list[Bundle], given_names: Sequence[str] | None, notes: list[str]) -> list[Band]:
    """Return each band with no pixels, and add to the notes any on their WCSs."""
    default_names = band_names([bundle.science for bundle in bundles])
    names = default_names if given_names is None else checked_names(given_names, len(default_names))
    templates: list[Band] = []
    for bundle in bundles:
        science = bundle.science
        wcs, wcs_notes = plane_wcs(science)
        notes += wcs_notes
        fields = photometric.describe(science, wcs)
        is_cube = len(science.shape) == 3
        for _ in range(science.shape[0] if is_cube else 1):
            index = len(templates)
            # The letters in the name of a lone file need not be a band's.
            own_name = default_names[index] if len(names) > 1 else filter_name(science)
            wavelength = None if is_cube else photometric.stated_wavelength(science)
            wavelength = wavelength or wavelength_of(own_name)
            if given_names is not None:
                wavelength = wavelength_of(names[index]) or wavelength
            band = Band(names[index], np.empty((0, 0)), wcs=wcs, header=science.header, wavelength=wavelength, **fields)
            templates.append(band)
    return templates


def _mask_rules(layers: list[Bundle], request: Request, most: int | None, notes: list[str]) -> list[MaskRule | None]:
    """Return the rule for each band's quality plane, and add to the notes what the pixels showed."""
    rules = {}
    detections: dict[Any, int] = defaultdict(int)  # the bits that mark them, for each HDU
    for index, layer in enumerate(layers):
        if mask := layer.extras.get(Role.MASK):
            is_given = request.mask is not None
            rule, found = choose_rule(mask, layer.science, request.bad_bits, given=is_given, most=most)
            rules[index] = mask.address[:2], rule
            detections[mask.address[:2]] |= rule.detections
            notes += found
    # A band may be too faint to show what a bit of a shared plane means, so it follows the others.
    spared = {index: rule.sparing(detections[hdu]) for index, (hdu, rule) in rules.items()}
    return [spared.get(index) for index in range(len(layers))]


def _make_recipe(
    bundle: Bundle, template: Band, mask_rule: MaskRule | None, request: Request, most: int | None
) -> tuple[Recipe, str]:
    """Return a band's recipe, and a line that says where its planes come from."""
    science = bundle.science
    extras = dict(bundle.extras)
    sources = [f"{template.name}: {science}"]
    if mask_rule is not None:
        sources.append(f"mask {extras[Role.MASK]} ({mask_rule})")

    only_weight = extras.keys() & NOISE_POWERS.keys() == {Role.WEIGHT}
    if only_weight and request.weight is None and weight_is_variance(extras[Role.WEIGHT], science):
        extras[Role.VARIANCE] = extras.pop(Role.WEIGHT)
        sources.append(f"{extras[Role.VARIANCE]} rises with the noise and so is no weight")
    noise_roles = []
    for role in (role for role in NOISE_POWERS if role in extras):
        if fault := _why_unusable(extras[role], role, science, most):
            sources.append(f"{role} {extras.pop(role)} {fault}, so not used")
        else:
            noise_roles.append(role)
    sources += [f"{role} {extras[role]}" for role in (*noise_roles[:1], Role.BACKGROUND) if role in extras]

    data_section = _data_section(science)
    if data_section is not None:
        sources.append(f"DATASEC {science.get('DATASEC')}")
    planes = {role: plane.address for role, plane in ({Role.SCIENCE: science} | extras).items()}
    saturation = number(science, "SATURATE", "SATLEVEL")
    return Recipe(template, science.shape, planes, mask_rule, data_section, saturation), ", ".join(sources)


def _with_options(recipes: list[Recipe], request: Request) -> list[Recipe]:
    """Put in the numbers that the user gave, which are in the order of the files."""
    count = len(recipes)
    level = None if "background" in request.specs else request.background
    options = (
        if_given(numbers_per_band, "zero_point", request.zero_point, count),
        if_given(positive_per_band, "gain", request.gain, count),
        if_given(numbers_per_band, "saturation", request.saturation, count),
        if_given(numbers_per_band, "background", level, count),
    )
    result = []
    for recipe, zero_point, gain, saturation, background in zip(recipes, *options, strict=True):
        template = recipe.template
        if zero_point is not None:
            template = replace(template, zero_point=zero_point, magnitude_system=None)
        template = replace(template, gain=gain or template.gain)
        saturation = recipe.saturation if saturation is None else saturation
        result.append(replace(recipe, template=template, saturation=saturation, background=background))
    return result


def _calibration_note(band: Band) -> str:
    if band.zero_point is None:
        return "no zero point, so no magnitudes"
    return f"zero point {band.zero_point:.3f} ({band.magnitude_system or 'system unknown'})"


def _why_unusable(plane: Plane, role: Role, science: Plane, most: int | None) -> str:
    """Say what keeps a noise plane from being used, if anything does."""
    has_image = False
    for values, image in zip(samples(plane, most), samples(science, most), strict=True):
        usable = np.isfinite(_to_sigma(values, NOISE_POWERS[role]))
        if usable.any():
            negative = values[values < 0]
            # One negative value may stand for missing data. Many different ones are noise itself.
            is_noise = negative.size > usable.sum() / 2 and len(np.unique(negative)) > negative.size / 2 > 8
            return "is often negative" if is_noise else ""
        has_image = has_image or bool(has_data(image).any())
    return "is empty" if has_image else ""


def _data_section(plane: Plane) -> Section | None:
    """Return the rows and columns of DATASEC, if it leaves any pixel out and is not that of some other image."""
    match = re.fullmatch(r"\[(\d+):(\d+),(\d+):(\d+)\]", str(plane.get("DATASEC")).replace(" ", ""))
    if match is None:
        return None
    height, width = plane.shape
    left, right = sorted(map(int, match.group(1, 2)))
    bottom, top = sorted(map(int, match.group(3, 4)))
    # Trimmed frames, cutouts and mosaics keep the card. It then runs off the image, or covers little of it.
    fits_inside = left >= 1 and right <= width and bottom >= 1 and top <= height
    share = (right - left + 1) * (top - bottom + 1) / (height * width)
    return (slice(bottom - 1, top), slice(left - 1, right)) if fits_inside and 0.5 < share < 1 else None


def _at_level(data: NDArray, saturation: float | None) -> NDArray | None:
    """Return the pixels at a saturation level or, with none, at the top of an integer type."""
    if saturation is None and data.dtype.kind in "iu":
        saturation = np.iinfo(data.dtype).max
    with np.errstate(over="ignore"):  # a level beyond float32 stands for none
        return None if saturation is None else union(data >= saturation)


def _to_sigma(values: NDArray, power: float) -> NDArray:
    """Return standard deviations, with NaN where the plane says that there are no data."""
    values = values.astype(np.result_type(values.dtype, np.float32))
    too_large = HUGE_VARIANCE ** (0.5 / power) if power > 0 else np.inf
    values[~((values > 0) & (values < too_large))] = np.nan
    return values**power
