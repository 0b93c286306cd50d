"""Tell the bands from their error, weight and quality planes, and pair them up, by names and headers alone."""

import enum
import re
from dataclasses import dataclass, field

from ..errors import InputError
from .files import Plane
from .headers import filter_name


class Role(enum.StrEnum):
    """What a plane holds. Of a band's noise planes, the one that comes first here is used."""

    SCIENCE = "science"
    ERROR = "error"
    VARIANCE = "variance"
    INVERSE_VARIANCE = "inverse variance"
    WEIGHT = "weight"
    MASK = "mask"
    BACKGROUND = "background"
    OTHER = "other"


WORDS = {
    Role.SCIENCE: "sci science image img data flux bgsub ooi osi osj opi drz drc i2d",
    Role.ERROR: "err error errors rms sigma sig unc uncert uncertainty noise std stddev stddevuncertainty",
    Role.VARIANCE: "var variance stat varianceuncertainty",
    Role.INVERSE_VARIANCE: "invvar ivar ivm inversevariance",
    Role.WEIGHT: "wht weight weights wt wgt wtmap oow osw opw conf",
    Role.MASK: "mask msk maskbits dq dqmask flag flags flg bpm badpix qual quality ood osd opd",
    Role.OTHER: "psf psfsize seg segm segmap segmentation ctx con context nexp expmap cov coverage depth galdepth chi2 "
    "model blobmodel bkg skybg samp time area poisson rnoise wcsdvarr d2imarr",
}
ROLE_OF = {word: role for role, words in WORDS.items() for word in words.split()}
# After one of these, or before one, a word tells what was done to a band: psf_matched, bkg_sub, no_mask.
QUALIFIED = re.compile(r"(psf|bkg|model|mask)[-_.](match|sub|homog|corr|appl)|(?<![a-z])no[-_.](?=psf|bkg|mask)")
OPTIONS = "name the bands' planes with --error, --variance, --weight or --mask"


@dataclass
class Bundle:
    """A science plane with the planes that belong to it."""

    science: Plane
    extras: dict[Role, Plane] = field(default_factory=dict)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _role_in(text: str) -> Role | None:
    """Return the role that a name gives: its last word that means something other than science."""
    text = QUALIFIED.sub(lambda match: re.sub(r"[-_.]", "", match[0]), text.lower())
    roles = [ROLE_OF[word] for word in words(re.sub(r"inv(erse)?[-_.]var", "invvar ", text)) if word in ROLE_OF]
    return next((role for role in roles[::-1] if role != Role.SCIENCE), roles[0] if roles else None)


def hdu_role(plane: Plane) -> Role | None:
    """Return the role that an HDU's own cards give it."""
    own = plane.hdu.header
    if re.match(r"VAR_", plane.name):  # one part of JWST's variance
        return Role.OTHER
    texts = (own.get("UTYPE"), own.get("EXTTYPE"), plane.name, own.get("HDUCLAS2"))
    return next((role for text in texts if (role := _role_in(str(text or "")))), None)


def role_of(plane: Plane) -> Role | None:
    """Return a plane's role, or None if nothing tells. A file's name outranks cards copied from its image."""
    own, named = hdu_role(plane), _role_in(plane.stem)
    if own not in (None, Role.SCIENCE):
        return own
    if named not in (None, Role.SCIENCE) and not (own and any(_role_in(hdu.name) == Role.ERROR for hdu in plane.hdus)):
        return named
    if re.match(r"1 ?/.*(\^|\*\*)2", str(plane.get("BUNIT"))):
        return Role.INVERSE_VARIANCE
    cards = (_role_in(str(plane.get(key, ""))) for key in ("IMTYPE", "PRODTYPE"))
    return next((role for role in cards if role not in (None, Role.SCIENCE)), own)


def science_planes(planes: list[Plane]) -> list[Plane]:
    """Return those planes of a file that say they are science or, if none does, those that say nothing."""
    roles = [role_of(plane) for plane in planes]
    wanted = Role.SCIENCE if Role.SCIENCE in roles else None
    return [plane for plane, role in zip(planes, roles, strict=True) if role == wanted]


def sort_out(files: list[list[Plane]], given: set[Role]) -> tuple[list[Bundle], list[str]]:
    """Return the bundles in some files, each given as its planes, and notes on the planes left out.

    The roles that the user has ``given`` are not looked for; one kind of noise plane stands for all.
    """
    if given - {Role.MASK, Role.BACKGROUND}:
        given = given | {Role.ERROR, Role.VARIANCE, Role.INVERSE_VARIANCE, Role.WEIGHT}
    bundles: list[Bundle] = []
    others: list[tuple[Plane, Role]] = []
    notes, explicit = [], {plane.path for planes in files for plane in planes if plane.chosen}
    for planes in files:
        roles = [role_of(plane) for plane in planes]
        wanted = Role.SCIENCE if Role.SCIENCE in roles else None
        named = any(plane.chosen for plane in planes)
        for plane, role in zip(planes, roles, strict=True):
            if plane.chosen if named else role == wanted:
                bundles.append(Bundle(plane))
            elif role is not None and role not in (Role.SCIENCE, Role.OTHER, *given):
                others.append((plane, role))
            elif not named:
                notes.append(f"{plane}: not a band, so left out")
    if not bundles:
        plane = files[0][0]
        raise InputError(
            f"found no science image: by its name or header, {plane} holds {role_of(plane)} data; "
            f"to take it as a band, write {plane.path.name}[{plane.index}]"
        )
    for plane, role in others:
        owners = _owners(plane, role, bundles, lenient=plane.path in explicit)
        for bundle in owners:
            known = bundle.extras.setdefault(role, plane)
            if (known.path, known.index) != (plane.path, plane.index):
                raise InputError(f"both {known} and {plane} could be the {role} of {bundle.science}: {OPTIONS}")
    return bundles, notes


def _label(plane: Plane) -> list[str]:
    """Return the words of a plane's file and HDU. A chip's name says nothing of its band."""
    return words(plane.stem if plane.chip else f"{plane.stem} {plane.name}")


def _key(plane: Plane) -> set[str]:
    """Return the words of a plane's names, less those that tell its role."""
    return {word for word in _label(plane) if word.lower() not in ROLE_OF}


def _owners(plane: Plane, role: Role, bundles: list[Bundle], *, lenient: bool) -> list[Bundle]:
    """Return the bundles that an extra plane belongs to; if ``lenient``, it may be another chip's."""
    key, version = _key(plane), plane.hdu.ver
    if plane.chip:
        bundles = [bundle for bundle in bundles if bundle.science.chip == plane.chip]
        if not bundles:
            return []
    at_home = [bundle for bundle in bundles if bundle.science.path == plane.path]
    fitting = [bundle for bundle in at_home or bundles if bundle.science.shape[-2:] == plane.shape[-2:]]
    same_key = [
        bundle
        for bundle in fitting
        if _key(bundle.science) == key and (plane.chip or bundle.science.hdu.ver == version)
    ]
    if len(same_key) == 1 or (at_home and lenient):
        return same_key
    if at_home:  # it belongs to the science HDU before it
        before = [bundle for bundle in fitting if bundle.science.index < plane.index]
        return before[-1:] or fitting[:1]
    if not fitting:
        shapes = ", ".join(sorted({str(bundle.science.shape) for bundle in bundles}))
        raise InputError(f"{plane} looks like a {role} plane, but has shape {plane.shape} and the bands have {shapes}")
    if len(same_key) > 1:
        raise InputError(f"cannot tell which band the {role} plane {plane} belongs to: {OPTIONS}")

    # Go by the words that tell the bands apart, then by the filter.
    keys = [_key(bundle.science) for bundle in bundles]
    common = set.intersection(*keys)
    scores = [len((_key(bundle.science) - common) & key) for bundle in fitting]
    if len(bundles) == 1 or (max(scores) and scores.count(max(scores)) == 1):
        return [fitting[scores.index(max(scores))]]
    if role == Role.MASK and key <= common:
        return fitting
    name = filter_name(plane)
    alike = [bundle for bundle in fitting if name and filter_name(bundle.science) == name]
    if len(alike) != 1:
        raise InputError(f"cannot tell which band the {role} plane {plane} belongs to: {OPTIONS}")
    return alike


def band_names(planes: list[Plane]) -> list[str]:
    """Name each band after its filter, or else after the words that tell its file or HDU from the others."""
    labels = [_label(plane) for plane in planes]
    common = set(labels[0]).intersection(*labels) if len(planes) > 1 else set()
    tries = [
        [filter_name(plane) for plane in planes],
        ["_".join(word for word in label if word not in common and word.lower() not in ROLE_OF) for label in labels],
        ["_".join(label) for label in labels],
        [f"{plane.path.absolute().parent.name}_{plane.stem}" for plane in planes],
        [f"band{number}" for number in range(1, len(planes) + 1)],
    ]
    names = next(names for names in tries if all(names) and len(set(names)) == len(names))
    return [each for name, plane in zip(names, planes, strict=True) for each in _layer_names(name, plane, len(planes))]


def _layer_names(name: str, plane: Plane, planes: int) -> list[str]:
    if len(plane.shape) == 2:
        return [name]
    count, header = plane.shape[0], plane.header
    tries = [
        [str(header.get(f"{key}{first + i}", "")) for i in range(count)]
        for key in ("BAND", "FILTER")
        for first in (0, 1)
    ]
    tries += [words(str(header.get(key, ""))) for key in ("BANDS", "FILTERS")] + [list(str(header.get("BANDS", "")))]
    tries.append([f"band{number}" for number in range(1, count + 1)])
    layers = next(names for names in tries if all(names) and len(set(names)) == len(names) == count)
    return layers if planes == 1 else [f"{name}_{layer}" for layer in layers]
