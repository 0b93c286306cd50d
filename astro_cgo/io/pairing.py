"""Pair each band with its error, weight and quality planes, by names and headers alone."""

from typing import NamedTuple

from ..errors import InputError
from .files import Plane
from .naming import filter_name, telling_words
from .roles import NOISE_POWERS, OPTIONS, Bundle, Role, role_of, science_planes


class Sorted(NamedTuple):
    """The bundles in some files, and the planes that belong to none."""

    bundles: list[Bundle]
    left_out: list[Plane]


def sort_out(files: list[list[Plane]], given: set[Role]) -> Sorted:
    """Sort the planes of some files into bundles.

    The roles that the user has ``given`` are not looked for, and one kind of noise plane stands for all.
    """
    if given & NOISE_POWERS.keys():
        given = given | NOISE_POWERS.keys()
    bundles: list[Bundle] = []
    companions: list[tuple[Plane, Role]] = []
    left_out: list[Plane] = []
    for planes in files:
        chosen = [plane for plane in planes if plane.chosen]
        sciences = chosen or science_planes(planes)
        for plane in planes:
            role = role_of(plane)
            if plane in sciences:
                bundles.append(Bundle(plane))
            elif role is not None and role not in (Role.SCIENCE, Role.OTHER, *given):
                companions.append((plane, role))
            elif not chosen:
                left_out.append(plane)
    if not bundles:
        plane = files[0][0]
        raise InputError(
            f"found no science image: by its name or header, {plane} holds {role_of(plane)} data; "
            f"to take it as a band, write {plane.path.name}[{plane.index}]"
        )
    for plane, role in companions:
        for bundle in owners(plane, role, bundles):
            attach(bundle, role, plane)
    return Sorted(bundles, left_out)


def attach(bundle: Bundle, role: Role, plane: Plane) -> None:
    """Give a bundle a plane, unless it has another in that role."""
    known = bundle.extras.setdefault(role, plane)
    if known.address != plane.address:
        raise InputError(f"both {known} and {plane} could be the {role} of {bundle.science}: {OPTIONS}")


def owners(plane: Plane, role: Role, bundles: list[Bundle]) -> list[Bundle]:
    """Return the bundles that a companion plane belongs to. There are none if its band is not being read."""
    if plane.chip:
        bundles = [bundle for bundle in bundles if bundle.science.chip == plane.chip]
    same_file = [bundle for bundle in bundles if bundle.science.path == plane.path]
    if same_file or not bundles:
        return _owners_in_file(plane, same_file)

    fitting = _of_shape(plane, bundles)
    if not fitting:
        shapes = ", ".join(sorted({str(bundle.science.shape) for bundle in bundles}))
        raise InputError(f"{plane} looks like a {role} plane, but has shape {plane.shape} and the bands have {shapes}")
    namesakes = _namesakes(plane, fitting)
    if len(namesakes) == 1:
        return namesakes

    # Where each band has a folder of its own, the files in it need no band in their names.
    folder = plane.path.absolute().parent
    same_folder = [bundle for bundle in bundles if bundle.science.path.absolute().parent == folder]
    if len(same_folder) < len(bundles) and _of_shape(plane, same_folder):
        return owners(plane, role, same_folder)
    if not namesakes and (found := _owners_by_words(plane, role, fitting, bundles)):
        return found
    raise InputError(f"cannot tell which band the {role} plane {plane} belongs to: {OPTIONS}")


def _of_shape(plane: Plane, bundles: list[Bundle]) -> list[Bundle]:
    return [bundle for bundle in bundles if bundle.science.shape[-2:] == plane.shape[-2:]]


def _namesakes(plane: Plane, bundles: list[Bundle]) -> list[Bundle]:
    """Return the bundles whose names and HDU versions are a plane's, but for the words that tell roles."""
    key = set(telling_words(plane))
    return [
        bundle
        for bundle in bundles
        if set(telling_words(bundle.science)) == key and (plane.chip or bundle.science.hdu.ver == plane.hdu.ver)
    ]


def _owners_in_file(plane: Plane, bundles: list[Bundle]) -> list[Bundle]:
    """Return the bundle of a plane's own file that shares its name, or else the one before it."""
    fitting = _of_shape(plane, bundles)
    namesakes = _namesakes(plane, fitting)
    if len(namesakes) == 1 or any(bundle.science.chosen for bundle in bundles):
        return namesakes
    before = [bundle for bundle in fitting if bundle.science.index < plane.index]
    return before[-1:] or fitting[:1]


def _owners_by_words(plane: Plane, role: Role, fitting: list[Bundle], bundles: list[Bundle]) -> list[Bundle]:
    """Go by the words that tell the bands apart, and then by the filter."""
    if len(bundles) == 1:
        return fitting
    key = set(telling_words(plane))
    common = set.intersection(*(set(telling_words(bundle.science)) for bundle in bundles))
    scores = [len((key - common).intersection(telling_words(bundle.science))) for bundle in fitting]
    best = max(scores)
    if best and scores.count(best) == 1:
        return [fitting[scores.index(best)]]
    if role == Role.MASK and key <= common:  # it names no band, so it is for all
        return fitting
    name = filter_name(plane)
    same_filter = [bundle for bundle in fitting if name and filter_name(bundle.science) == name]
    return same_filter if len(same_filter) == 1 else []
