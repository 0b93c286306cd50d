"""Tell the chips of a camera from bands and from repeated exposures, by headers alone."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from .._quiet import ignoring_all_warnings
from ..astrometry.grid import convert, on_image
from ..errors import InputError
from .files import Plane
from .headers import plane_wcs
from .naming import filter_name
from .roles import Role, role_of, science_planes, vocabulary

# The cards in which cameras say which chip or amplifier an HDU is from.
CHIP_CARDS = ("DETSEC", "CCDCHIP", "CCDNUM", "CCDNAME", "CCDID", "CHIPID", "DETPOS", "AMPNAME", "ESO DET CHIP ID")
CHIP_NAME = re.compile(r"(ccd|chip|amp|det|sca|im|quad)[a-z]*[-_. ]?\d", re.IGNORECASE)


def label_camera(planes: list[Plane]) -> list[Plane]:
    """Return the planes of one file, each with its ``chip`` set if the file holds several chips."""
    by_filter = defaultdict(list)
    sciences = science_planes(planes)
    for plane in sciences:
        by_filter[filter_name(plane)].append(plane)
    if not sciences or not all(len(group) > 1 and _are_chips(group) for group in by_filter.values()):
        return planes

    chip_of: dict[Plane, str] = {}
    for group in by_filter.values():
        names = _chip_names(group) if len(by_filter) == 1 else _numbers(len(group))
        chip_of.update(zip(group, names, strict=True))
    by_identity = {_identity(plane): chip for plane, chip in chip_of.items()}
    identities_differ = len(by_identity) == len(sciences)

    # Any other plane goes with the chip of its name and version, or else with the chip before it.
    labelled = []
    chip = chip_of[sciences[0]]
    for plane in planes:
        chip = chip_of.get(plane, chip)
        own_chip = by_identity.get(_identity(plane), chip) if identities_differ else chip
        labelled.append(replace(plane, chip=own_chip))
    return labelled


def label_companion(planes: list[Plane], cameras: list[list[Plane]]) -> list[Plane]:
    """Return the planes of a file of weights, errors or flags, each with the chip of some cameras that it is for."""
    sciences = [science_planes(camera) for camera in cameras]
    by_name = {_identity(plane)[0]: plane.chip for group in sciences for plane in group}
    all_chips = {plane.chip for group in sciences for plane in group}
    names_tell = len(by_name) == len(all_chips)
    by_role = defaultdict(list)
    for plane in planes:
        by_role[role_of(plane)].append(plane)

    labelled = []
    for group in by_role.values():
        names = [_identity(plane)[0] for plane in group]
        same_count = [chips for chips in sciences if len(chips) == len(group)]
        if names_tell and any(name in by_name for name in names):
            chips = [by_name.get(name, name) for name in names]
        elif same_count:
            chips = [plane.chip for plane in same_count[0]]
        else:
            chips = [""] * len(group)
        labelled += [replace(plane, chip=chip) for plane, chip in zip(group, chips, strict=True)]
    return labelled


def chips_in(files: list[list[Plane]]) -> tuple[str, ...]:
    """Return the chips that are to be read one by one: none if the files hold one image, or the user picked one."""
    if any(plane.chosen and plane.chip for planes in files for plane in planes):
        return ()
    images = [group for group in map(science_planes, files) if group]
    names = tuple(dict.fromkeys(plane.chip for group in images for plane in group if plane.chip))
    for group in images:
        if lacking := [name for name in names if name not in {plane.chip for plane in group}]:
            example = next(plane for other in images for plane in other if plane.chip == lacking[0])
            raise InputError(
                f"{group[0].path.name} has no chip to pair with {example}: read the files apart, or name one chip "
                "that all of them cover, as in file.fits[CHIP]"
            )
    return names


def only_chips(planes: list[Plane], chips: set[str]) -> list[Plane]:
    """Return a file's planes without those of other chips."""
    own_choice = {plane.chip for plane in planes if plane.chosen}
    return [
        plane
        for plane in planes
        if not plane.chip or plane.chosen or (plane.chip in (own_choice or chips) and role_of(plane) != Role.OTHER)
    ]


def _are_chips(planes: list[Plane]) -> bool:
    """Return whether some images of one file and filter show different parts of the sky."""
    first, second = planes[:2]
    has_filter = bool(filter_name(first))
    cards_differ = any(_all_differ(planes, key) for key in CHIP_CARDS)
    if cards_differ and has_filter:
        return True

    first_wcs, second_wcs = (plane_wcs(plane)[0] for plane in (first, second))
    if first_wcs is not None and second_wcs is not None:
        return not (
            _holds_centre(first, first_wcs, second, second_wcs) or _holds_centre(second, second_wcs, first, first_wcs)
        )

    # With no WCS, go by the names: CCD1 and CCD2, or numbered HDUs that cannot be bands as they share a filter.
    named_as_chips = all(CHIP_NAME.match(plane.name) for plane in planes)
    numbered = all(re.search(r"\d", plane.name) or plane.name == first.name != "" for plane in planes)
    have_overscan = all("BIASSEC" in plane.hdu.header for plane in planes)
    return cards_differ or named_as_chips or have_overscan or (has_filter and numbered)


def _all_differ(planes: list[Plane], key: str) -> bool:
    """Return whether each plane has a card, with a value of its own."""
    values = {plane.hdu.header.get(key) for plane in planes}
    return None not in values and len(values) == len(planes)


def _holds_centre(plane: Plane, wcs: Any, other: Plane, other_wcs: Any) -> bool:
    """Return whether the centre of the other image lies on a plane."""
    centre = (np.array([other.shape[:-3:-1]]) - 1) / 2
    with ignoring_all_warnings():  # a distortion polynomial may not invert far outside its own chip
        return bool(on_image(convert(centre, other_wcs, wcs), plane.shape[-2:])[0])


def _identity(plane: Plane) -> tuple[str, int]:
    """Return what an HDU shares with the others of its chip: its name less the words for roles, and its version."""
    known = vocabulary(plane)
    name = re.sub(r"[^\W_]+", lambda word: "" if word[0].lower() in known else word[0], plane.name)
    return name.strip("-_. "), plane.hdu.ver


def _chip_names(planes: list[Plane]) -> list[str]:
    """Name chips after their HDUs' names or versions, or else number them."""
    names, versions = zip(*map(_identity, planes), strict=True)
    for labels in (list(names), [str(version) for version in versions]):
        if all(labels) and len(set(labels)) == len(planes):
            return labels
    return _numbers(len(planes))


def _numbers(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]
