"""What a plane holds, by its names and header."""

import enum
import re
from dataclasses import dataclass, field

from .files import Plane


class Role(enum.StrEnum):
    """What a plane holds."""

    SCIENCE = "science"
    ERROR = "error"
    VARIANCE = "variance"
    INVERSE_VARIANCE = "inverse variance"
    WEIGHT = "weight"
    MASK = "mask"
    BACKGROUND = "background"  # only ever given by the user
    OTHER = "other"


# The powers that turn each kind of noise plane into a standard deviation. Of a band's, the first here is used.
NOISE_POWERS = {Role.ERROR: 1.0, Role.VARIANCE: 0.5, Role.INVERSE_VARIANCE: -0.5, Role.WEIGHT: -0.5}

# The words that are in general use. Those of one archive alone are in its entry in archives.py.
WORDS = {
    Role.SCIENCE: "sci science image img data flux bgsub drz drc i2d",
    Role.ERROR: "err error errors rms sigma sig unc uncert uncertainty noise std stddev stddevuncertainty",
    Role.VARIANCE: "var variance stat varianceuncertainty",
    Role.INVERSE_VARIANCE: "invvar ivar ivm inversevariance",
    Role.WEIGHT: "wht weight weights wt wgt wtmap conf",
    Role.MASK: "mask msk maskbits dq dqmask flag flags flg bpm badpix qual quality",
    Role.OTHER: "psf psfsize seg segm segmap segmentation ctx con context nexp expmap cov coverage depth chi2 "
    "model bkg skybg samp time area poisson rnoise wcsdvarr d2imarr",
}
ROLE_OF = {word: role for role, words in WORDS.items() for word in words.split()}
# In these phrases a word tells what was done to a band: psf_matched, bkg_sub, no_mask.
QUALIFIED = re.compile(r"(psf|bkg|model|mask)[-_.](match|sub|homog|corr|appl)|(?<![a-z])no[-_.](?=psf|bkg|mask)")
OPTIONS = "name the bands' planes with --error, --variance, --weight or --mask"


@dataclass
class Bundle:
    """A science plane with the planes that belong to it."""

    science: Plane
    extras: dict[Role, Plane] = field(default_factory=dict)


def words(text: str) -> list[str]:
    """Split a name at everything but letters and digits."""
    return re.findall(r"[^\W_]+", text)


def vocabulary(plane: Plane) -> dict[str, Role]:
    """Return the role that each word stands for in a plane's names."""
    return ROLE_OF | plane.archive.planes if plane.archive else ROLE_OF


def role_of(plane: Plane) -> Role | None:
    """Return a plane's role, or None if nothing tells."""
    known = vocabulary(plane)
    by_hdu = _role_of_hdu(plane, known)
    if by_hdu not in (None, Role.SCIENCE):
        return by_hdu

    # A file's name outranks cards that were copied from its image, unless the file has an error plane of its own.
    by_file = _role_in(plane.stem, known)
    if by_file not in (None, Role.SCIENCE):
        is_complete = by_hdu == Role.SCIENCE and any(_role_in(hdu.name, known) == Role.ERROR for hdu in plane.hdus)
        if not is_complete:
            return by_file

    if re.match(r"1 ?/.*(\^|\*\*)2", str(plane.get("BUNIT"))):
        return Role.INVERSE_VARIANCE
    by_cards = (_role_in(str(plane.get(key, "")), known) for key in ("IMTYPE", "PRODTYPE"))
    return next((role for role in by_cards if role not in (None, Role.SCIENCE)), by_hdu)


def science_planes(planes: list[Plane]) -> list[Plane]:
    """Return those planes of a file that say they are science or, if none does, those that say nothing."""
    roles = [role_of(plane) for plane in planes]
    wanted = Role.SCIENCE if Role.SCIENCE in roles else None
    return [plane for plane, role in zip(planes, roles, strict=True) if role == wanted]


def _role_of_hdu(plane: Plane, known: dict[str, Role]) -> Role | None:
    """Return the role that an HDU's own cards give it."""
    if plane.name.startswith("VAR_"):  # one term of a variance, such as VAR_FLAT
        return Role.OTHER
    own = plane.hdu.header
    for text in (own.get("UTYPE"), own.get("EXTTYPE"), plane.name, own.get("HDUCLAS2")):
        if role := _role_in(str(text or ""), known):
            return role
    return None


def _role_in(text: str, known: dict[str, Role]) -> Role | None:
    """Return the role that a name gives: that of its last word that means something other than science."""
    # Phrases are joined into one word, so that their parts are not looked up.
    text = QUALIFIED.sub(lambda match: re.sub(r"[-_.]", "", match[0]), text.lower())
    text = re.sub(r"inv(erse)?[-_.]var", "invvar ", text)
    roles = [known[word] for word in words(text) if word in known]
    not_science = [role for role in roles if role != Role.SCIENCE]
    if not_science:
        return not_science[-1]
    return Role.SCIENCE if roles else None
