"""The plan of what to read from some files, made from their headers alone."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..astrometry.grid import Grid
from ..errors import InputError
from ..image.limits import check_size
from .archives import recognise
from .asdf_files import open_image_file
from .chips import chips_in, label_camera, label_companion, only_chips
from .files import Address, Plane, list_planes, reporting_damage, split_selector
from .headers import plane_wcs
from .naming import band_names, filter_name
from .pairing import sort_out
from .roles import Bundle, Role, role_of, science_planes

BYTES_TO_READ = 12  # for each pixel of a plane: as stored, as scaled, and as converted


@dataclass(frozen=True)
class Plan:
    """What to read for one observation.

    Attributes
    ----------
    bundles : list of Bundle
        The science planes with their companions, in the order of the files.
    names : list of str
        One for each band. A bundle that is a cube has several.
    left_out : list of Plane
        Those that are neither bands nor their companions.
    grid : Grid or None
        The one that the user gave.
    chips : tuple of str
        If the files hold several chips and none was picked, all their names. The rest is then about one of them.
    """

    bundles: list[Bundle]
    names: list[str]
    left_out: list[Plane]
    grid: Grid | None
    chips: tuple[str, ...] = ()

    @property
    def planes(self) -> list[Plane]:
        return [plane for bundle in self.bundles for plane in (bundle.science, *bundle.extras.values())]

    @property
    def largest(self) -> Plane:
        return max(self.planes, key=lambda plane: math.prod(plane.shape[-2:]))

    def check_one_image(self) -> None:
        """Refuse a camera's chips, for work that needs one image."""
        if self.chips:
            first = self.bundles[0].science
            raise InputError(
                f"{first.path.name} holds {len(self.chips)} chips, and this needs one image: "
                f"name a chip as file.fits[CHIP], as in {first}"
            )

    def check_size(self) -> None:
        """Refuse files that cannot be read and searched whole."""
        unread = BYTES_TO_READ * sum(math.prod(plane.shape) for plane in self.planes)
        check_size(str(self.largest), len(self.names), math.prod(self.largest.shape[-2:]), unread)


class Library:
    """Opens each file once, however its path is spelt, and keeps it open until a stack closes."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._open: dict[Path, tuple[Path, Any]] = {}
        self._images: dict[Path, dict[int, Plane]] = {}

    def planes(self, spec: str) -> list[Plane]:
        """Return the images of a file, whose name may end in an HDU between brackets."""
        return self._list(*split_selector(spec))

    def find(self, address: Address) -> Plane:
        """Return the plane at an address."""
        if address.path not in self._images:
            self._list(address.path, None)
        with reporting_damage(address.path):  # the file may have changed since the address was taken
            plane = self._images[address.path][address.hdu]
        return plane if address.layer is None else plane.at_layer(address.layer)

    def _list(self, path: Path, selector: Any) -> list[Plane]:
        if path.resolve() not in self._open:
            self._open[path.resolve()] = path, self._stack.enter_context(open_image_file(path))
        first_spelling, hdus = self._open[path.resolve()]
        planes = list_planes(first_spelling, hdus, selector)
        with reporting_damage(path):
            archive = recognise(planes[0])
        planes = [replace(plane, archive=archive) for plane in planes]
        self._images[path] = self._images[first_spelling] = {plane.index: plane for plane in planes}
        return planes


class Inventory:
    """The planes in the files that a user names, from which the plan for any chip is quickly made.

    Parameters
    ----------
    stack : ExitStack
        The files stay open until it closes.
    files : list of str
        Those whose roles are to be found out.
    given : dict
        For each role that an option gives, its files.
    grid : str, Grid or None
    """

    def __init__(self, stack: ExitStack, files: list[str], given: dict[Role, list[str]], grid: Any) -> None:
        self.library = Library(stack)

        given_files = {role: [self._given(spec, role) for spec in specs] for role, specs in given.items()}
        claimed = {plane.address for lists in given_files.values() for planes in lists for plane in planes}
        listed = []
        for spec in dict.fromkeys(files):
            if planes := [plane for plane in self.library.planes(spec) if plane.address not in claimed]:
                listed.append(label_camera(planes))
        if not listed:
            raise InputError("no image to read: name at least one FITS file that is not an error, weight or mask")

        if cameras := [planes for planes in listed if planes[0].chip]:
            listed = [planes if science_planes(planes) else label_companion(planes, cameras) for planes in listed]
            given_files = {
                role: [label_companion(planes, cameras) for planes in lists] for role, lists in given_files.items()
            }
        self._files = listed
        self._given_files = given_files
        self._grid = grid if isinstance(grid, Grid | None) else self._read_grid(grid)
        self.chips = chips_in(listed)

    def plan(self, chip: str | None = None) -> Plan:
        """Return the plan for one of `chips`, by default the first, or for the only image."""
        if self.chips:
            wanted = {chip or self.chips[0]}
        else:
            wanted = {plane.chip for planes in self._files for plane in planes if plane.chosen}
        files = [kept for planes in self._files if (kept := only_chips(planes, wanted))]
        bundles, left_out = sort_out(files, set(self._given_files))
        for role, lists in self._given_files.items():
            _attach(role, [plane for planes in lists for plane in only_chips(planes, wanted)], bundles)
        _check_shapes(bundles)
        _check_for_repeats(bundles)

        names = band_names([bundle.science for bundle in bundles])
        return Plan(bundles, names, left_out, self._grid, self.chips)

    def _given(self, spec: str, role: Role) -> list[Plane]:
        """Return the planes that an option means by a file."""
        planes = self.library.planes(spec)
        chosen = [plane for plane in planes if plane.chosen]
        return chosen or [plane for plane in planes if role_of(plane) == role] or planes

    def _read_grid(self, spec: str) -> Grid:
        planes = self.library.planes(spec)
        plane = next((plane for plane in planes if plane.chosen), planes[0])
        wcs = plane_wcs(plane)[0]
        if wcs is None:
            raise InputError(f"{plane} has no WCS, so it cannot be the grid")
        return Grid(plane.shape[-2:], wcs)


def _attach(role: Role, planes: list[Plane], bundles: list[Bundle]) -> None:
    """Give the planes that an option names to the bundles: one to all, or one to each."""
    if len(planes) not in (1, len(bundles)):
        raise InputError(f"--{role} names {len(planes)} planes for {len(bundles)} images: give one, or one for each")
    for index, bundle in enumerate(bundles):
        bundle.extras[role] = planes[index % len(planes)]


def _check_shapes(bundles: list[Bundle]) -> None:
    for bundle in bundles:
        science = bundle.science
        if len(science.shape) > 3:
            raise InputError(f"{science} has shape {science.shape}: it must be an image or a cube of bands")
        for role, plane in bundle.extras.items():
            if plane.shape not in (science.shape, science.shape[-2:]):
                raise InputError(f"the {role} {plane} has shape {plane.shape}, but {science} has {science.shape}")


def _check_for_repeats(bundles: list[Bundle]) -> None:
    """Refuse HDUs of one name and filter that are not chips, since they may be exposures or successive reads."""
    sciences = [bundle.science for bundle in bundles if bundle.science.name and not bundle.science.chosen]
    for plane in sciences:
        namesakes = [other for other in sciences if other.path == plane.path and other.name == plane.name]
        if len(namesakes) > len({filter_name(other) for other in namesakes}):
            raise InputError(
                f"{plane.path.name} has {len(namesakes)} {plane.name} images that nothing shows to be different chips "
                f"or bands, so they may be exposures of one field: name those to use, as in {plane}"
            )
