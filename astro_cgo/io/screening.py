"""Find, by their pixels, the planes that hold no sky although no name says so.

A plane is judged against another of its shape that does hold sky. If it predicts that one's noise, it is taken as its
error, variance or weight. If it holds no sky and predicts nothing, reading stops. The thresholds here were chosen by
trial on simulated and real images.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..image.wavelengths import wavelength_of
from .files import Plane
from .headers import has_celestial_cards
from .naming import distinct_words, filter_name, layer_names, name_words
from .pairing import Sorted, attach, owners
from .roles import NOISE_POWERS, OPTIONS, Bundle, Role, role_of
from .samples import SIGMA_PER_MEDIAN_DEVIATION, Sources, find_sources, has_data, pixel_noise, samples

MIN_TURNING_SHARE = 0.04  # of a row's pixels: white noise turns at 2/3 of them, and a smooth map at almost none
MIN_NEGATIVE_VALUES = 8  # different ones, for a plane's noise to count as going below zero
MIN_CORRELATION = 0.2  # of two planes' noise, for one to depend on the other; that of two exposures is 0
FULL_CORRELATION = 0.95  # for one to be a function of the other
MIN_PAIRS = 1000  # of neighbouring pixels, so that chance gives a correlation of about 0.03 at most
UNLIKE_UNITS = 5.0  # a ratio of two planes' noise that suggests different kinds of quantity
CLOSE_FACTOR = 1.1  # within which an error plane gives the noise of independent pixels
LOOSE_FACTOR = 3.0  # and that of resampled ones
PLAIN_SNR = 2.0  # of the typical source of an image, for its sources to be plain in another plane
BLOCK = 16  # in pixels: the side of the squares in which noise is compared with a plane
MIN_BLOCKS = 16
MAX_COMPARISONS = 4  # for each plane, so that the work does not grow as the square of their number
MAX_LAYERS = 4  # a cube of more holds bands, and not an image with its companions
MIN_SOURCES = 10  # in one band, for their absence from another to mean anything
BRIGHT_SNR = 20.0  # of a source that no peak of noise could be
MIN_STACKED_SNR = 4.0  # at which one band's sources, taken together, count as present in another


class _Sample:
    """What the sample sections of one plane show. Each fact is worked out when it is first needed."""

    def __init__(self, plane: Plane) -> None:
        self.plane = plane

    @cached_property
    def sections(self) -> list[NDArray]:
        return [section.astype(float) for section in samples(self.plane)]

    @cached_property
    def is_blank(self) -> bool:
        return not any(np.nan_to_num(section).any() for section in self.sections)

    @cached_property
    def has_noise(self) -> bool:
        return any(_turning_share(section) > MIN_TURNING_SHARE for section in self.sections)

    @cached_property
    def is_sky_subtracted(self) -> bool:
        """Whether its noise goes below zero, as no error, weight or coverage does."""
        values = np.concatenate([section[::5].ravel() for section in samples(self.plane)])
        negative = values[values < 0]
        # One negative value may stand for missing data, and compression leaves tiny ones where there were zeros.
        if len(np.unique(negative[:1000])) < MIN_NEGATIVE_VALUES:
            return False
        return bool(-np.median(negative) > 0.01 * np.nanpercentile(values, 75))

    @cached_property
    def is_crowded(self) -> bool:
        """Whether what looks like noise is mostly faint sources, which skew it upwards."""
        blocks = np.concatenate([_blocks(section) for section in self._with_gaps])
        blocks = np.sort(blocks[np.isfinite(blocks).all(axis=1)], axis=1)
        low, middle, high = (blocks[:, int(share * BLOCK**2)] for share in (0.1, 0.5, 0.9))
        return bool(np.count_nonzero(high - middle > 1.5 * (middle - low)) > len(middle) / 2)

    @cached_property
    def noise(self) -> float:
        levels = [level for level in map(pixel_noise, self.sections) if level > 0]
        return float(np.median(levels)) if levels else 0.0

    @cached_property
    def sources(self) -> list[Sources]:
        return [find_sources(section) for section in self.sections]

    @property
    def source_count(self) -> int:
        return sum(len(sources.x) for sources in self.sources)

    @property
    def bright_count(self) -> int:
        """The number of sources too bright to be peaks of a noise that varies across a section."""
        return sum(np.count_nonzero(found.snr[found.y, found.x] > BRIGHT_SNR) for found in self.sources)

    def snr_at(self, other: "_Sample") -> float:
        """Return its median S/N where another plane has sources, in units of that median's error."""
        snr = np.concatenate([own.snr[its.y, its.x] for own, its in zip(self.sources, other.sources, strict=True)])
        return float(np.median(snr)) * len(snr) ** 0.5 / 1.25 if len(snr) else 0.0

    @cached_property
    def block_noise(self) -> NDArray:
        """The standard deviation in each block."""
        differences = np.concatenate([_blocks(np.abs(s - np.roll(s, 3, axis=1))) for s in self._with_gaps])
        return SIGMA_PER_MEDIAN_DEVIATION * np.median(differences, axis=1) / 2**0.5

    @cached_property
    def block_level(self) -> NDArray:
        return np.median(np.concatenate([_blocks(section) for section in self._with_gaps]), axis=1)

    @property
    def _with_gaps(self) -> list[NDArray]:
        return [np.where(has_data(section), section, np.nan) for section in self.sections]


def _turning_share(image: NDArray) -> float:
    """Return the share of the pixels at which the values turn from rising to falling, or back, along the rows."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(image.astype(float), axis=1)
    rising = steps[np.isfinite(steps) & (steps != 0)] > 0
    return np.count_nonzero(rising[1:] != rising[:-1]) / image.size


def _blocks(image: NDArray) -> NDArray:
    """Return the pixels of each whole block as one row."""
    rows, columns = (size // BLOCK for size in image.shape)
    squares = image[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK)
    return squares.swapaxes(1, 2).reshape(rows * columns, BLOCK**2)


def screen(found: Sorted) -> tuple[Sorted, list[str]]:
    """Return the bundles and the planes left out, once those with no sky are put in their place, and notes."""
    bundles = _with_layers_apart(found.bundles)
    looks = {bundle.science: _Sample(bundle.science) for bundle in bundles}
    doubtful = _doubtful([bundle.science for bundle in bundles])

    # The plane with the longest name is judged first, since a companion's name adds to its image's.
    skyless = []
    for plane in sorted(doubtful, key=lambda plane: len(" ".join(name_words(plane))))[::-1]:
        others = _nearest(plane, [other for other in looks if other is not plane and other not in skyless])
        if others and _holds_no_sky(looks[plane], [looks[other] for other in others]):
            skyless.append(plane)
    bundles = [bundle for bundle in bundles if bundle.science not in skyless] if skyless else found.bundles
    _refuse_unlike_skies([looks[plane] for plane in doubtful if plane not in skyless])

    notes = []
    left_out = []
    for plane in (*skyless, *found.left_out):
        look = looks.get(plane) or _Sample(plane)
        is_candidate = plane in skyless or (role_of(plane) is None and _lacks_noise_plane(plane, bundles))
        if is_candidate and (note := _adopt(look, bundles)):
            notes.append(note)
        elif plane in skyless and not look.is_blank:
            raise InputError(
                f"{plane} holds no sky, so it may be an error, weight, coverage or quality map: {OPTIONS}; "
                f"or, to take it as a band, write {plane.path.name}[{plane.index}]"
            )
        else:
            left_out.append(plane)
    return Sorted(bundles, left_out), notes


def weight_is_variance(weight: Plane, science: Plane) -> bool:
    """Return whether a plane that is called a weight rises with an image's noise, as a variance does."""
    levels = np.concatenate([section[::BLOCK, ::BLOCK].ravel() for section in samples(weight)])
    levels = levels[(levels > 0) & np.isfinite(levels)]
    if levels.size < MIN_BLOCKS or np.divide(*np.percentile(levels, [95, 5])) < 1.5:  # too even to tell
        return False
    return _role_by_pattern(_Sample(weight), _Sample(science)) == Role.VARIANCE


def _with_layers_apart(bundles: list[Bundle]) -> list[Bundle]:
    """Split a lone, small cube whose layers have no names, since one may be the variance of another."""
    cube = bundles[0].science
    is_small_cube = len(cube.shape) == 3 and cube.shape[0] <= MAX_LAYERS
    if len(bundles) > 1 or bundles[0].extras or not is_small_cube or layer_names(cube)[0] != "band1":
        return bundles
    return [Bundle(cube.at_layer(layer)) for layer in range(cube.shape[0])]


def _doubtful(planes: list[Plane]) -> list[Plane]:
    """Return the planes that neither the user, nor a filter of their own, nor their names show to be bands."""
    by_name = [wavelength_of(name) for name in distinct_words(planes)]
    if None not in by_name and len(set(by_name)) == len(planes):
        return []
    filters = [filter_name(plane) for plane in planes]
    return [
        plane
        for plane, name in zip(planes, filters, strict=True)
        if not plane.chosen and not (name and filters.count(name) == 1)
    ]


def _nearest(plane: Plane, others: list[Plane]) -> list[Plane]:
    """Return the few planes of a plane's shape whose names are most like its own."""
    own_words = set(name_words(plane))
    others = [other for other in others if other.shape[-2:] == plane.shape[-2:]]
    return sorted(others, key=lambda other: -len(own_words.intersection(name_words(other))))[:MAX_COMPARISONS]


def _holds_no_sky(look: _Sample, others: list[_Sample]) -> bool:
    if look.is_sky_subtracted:
        return False
    skies = [other for other in others if other.is_sky_subtracted or other.has_noise]
    if not skies:  # they are all models
        return False
    if look.is_blank:  # a band may miss the field, but whole numbers are flags of which none is set
        return look.plane.hdu.header["BITPIX"] > 0 and any(_related(look.plane, other.plane) for other in skies)
    if not look.has_noise:
        return True
    return any(_is_companion(look, sky) for sky in skies)


def _is_companion(look: _Sample, sky: _Sample) -> bool:
    """Return whether a positive, noisy plane describes an image of the sky, and is not another."""
    correlation = _noise_correlation(look, sky)
    if correlation > FULL_CORRELATION:
        return _is_the_derived_one(look, sky)
    if correlation < -MIN_CORRELATION:  # no two skies have opposite noise, but a weight falls where its image rises
        return sky.is_sky_subtracted or (not sky.plane.chosen and look.source_count <= sky.source_count)
    if not _shows_sources_of(look, sky):
        return _is_sourceless_companion(look, sky)

    # An error or a variance that includes the sources' own noise looks like a sky, but is too smooth for one.
    if sky.noise / 2 < look.noise < sky.noise * UNLIKE_UNITS:
        return False
    if correlation > MIN_CORRELATION and not sky.is_crowded:
        return sky.is_sky_subtracted or bool(_role_by_level(look, sky, LOOSE_FACTOR))
    if sky.is_sky_subtracted and _role_by_pattern(look, sky):  # resampling may have changed the level
        return True
    return bool(_role_by_level(look, sky) and (_is_paired(look, sky) or _role_by_pattern(look, sky)))


def _is_sourceless_companion(look: _Sample, sky: _Sample) -> bool:
    """Return whether a plane that lacks an image's sources describes it, and is not an empty or another field."""
    by_pattern = _role_by_pattern(look, sky)
    if by_pattern in (Role.ERROR, Role.WEIGHT) and look.source_count <= sky.source_count:
        return True
    if look.bright_count >= max(MIN_SOURCES, sky.bright_count / 2):  # it points elsewhere
        return False
    if look.snr_at(sky) < -MIN_STACKED_SNR:  # a weight dips where sources add to the noise
        return True

    in_like_units = sky.noise / UNLIKE_UNITS < look.noise < sky.noise * UNLIKE_UNITS
    if by_pattern == Role.VARIANCE:
        # The level of a vignetted sky goes as the variance of any image of it, so in like units that proves nothing.
        return not in_like_units or (look.noise < sky.noise / 2 and _role_by_level(look, sky) == by_pattern)
    # An empty image of the same field would have been named and processed as the other was.
    is_odd = _extends_name(look.plane, sky.plane) or (sky.is_sky_subtracted and _related(look.plane, sky.plane))
    return (is_odd and sky.source_count >= MIN_SOURCES) or (_is_paired(look, sky) and not in_like_units)


def _is_the_derived_one(look: _Sample, sky: _Sample) -> bool:
    """Of two planes with the very same noise, return whether the first was computed from the second."""
    if look.plane.layer is not None:  # the colours of a compressed picture share their noise too
        return bool(_noise_role(look, sky))
    if sky.is_sky_subtracted or _extends_name(look.plane, sky.plane):
        return True
    return not sky.plane.chosen and (bool(_noise_role(look, sky)) or not _noise_role(sky, look))


def _shows_sources_of(look: _Sample, sky: _Sample) -> bool:
    """Return whether a plane shows an image's sources. In a smoother plane, a mere trace is only their shot noise."""
    stacked_snr = look.snr_at(sky)
    is_plain = stacked_snr > PLAIN_SNR * sky.source_count**0.5
    return stacked_snr >= MIN_STACKED_SNR and (is_plain or look.noise > sky.noise)


def _is_paired(look: _Sample, sky: _Sample) -> bool:
    """Return whether a positive plane stands to an image as a companion would."""
    return sky.is_sky_subtracted or _related(look.plane, sky.plane)


def _related(plane: Plane, other: Plane) -> bool:
    """Return whether a plane has another's filter, or its name with something added."""
    same_filter = filter_name(plane) and filter_name(plane) == filter_name(other)
    return bool(same_filter) or _extends_name(plane, other)


def _extends_name(plane: Plane, other: Plane) -> bool:
    return set(name_words(plane)) > set(name_words(other))


def _noise_correlation(look: _Sample, sky: _Sample) -> float:
    """Return how two planes rise and fall together from pixel to pixel, from -1 to 1. A mere multiple gives 0."""
    own, its = (np.concatenate([section.ravel() for section in one.sections[:4]]) for one in (look, sky))
    known = np.isfinite(own) & np.isfinite(its)
    own, its = own[known], its[known]
    if not its.any() or np.allclose(own * np.abs(its).sum(), its * np.abs(own).sum(), rtol=1e-3, atol=0):
        return 0.0
    # Bright sources rise and fall together in all bands, so only the fainter half of the pixels counts.
    faint = its[1:] + its[:-1] <= 2 * np.median(its)
    agreement = (np.sign(np.diff(own)) * np.sign(np.diff(its)))[faint]
    count = np.count_nonzero(agreement)
    return float(agreement.sum() / count) if count >= MIN_PAIRS else 0.0


def _levels_and_noise(look: _Sample, sky: _Sample) -> tuple[NDArray, NDArray]:
    """Return the logarithms of a plane's level and of an image's noise, in the blocks that have both."""
    known = (look.block_level > 0) & (sky.block_noise > 0)
    return np.log(look.block_level[known]), np.log(sky.block_noise[known])


def _noise_role(look: _Sample, sky: _Sample) -> Role | None:
    """Return the kind of noise plane that a plane is for an image, if the pixels leave no doubt."""
    by_pattern = _role_by_pattern(look, sky)
    by_level = _role_by_level(look, sky)
    if by_pattern == Role.WEIGHT and by_level == Role.INVERSE_VARIANCE:
        return by_level
    if by_pattern in (Role.ERROR, Role.VARIANCE):  # which, unlike a weight, are not free in scale
        return by_pattern if _gives_level(look, sky, by_pattern, LOOSE_FACTOR) else None
    # A level alone may agree by chance in a plane with noise of its own, and all kinds agree where the noise is 1.
    is_derived = not look.has_noise or abs(_noise_correlation(look, sky)) > MIN_CORRELATION
    level_tells = is_derived and abs(np.log(sky.noise or 1.0)) > 0.3
    return by_pattern or (by_level if level_tells else None)


def _role_by_level(look: _Sample, sky: _Sample, factor: float = CLOSE_FACTOR) -> Role | None:
    """Return the first kind of noise plane whose values would give an image's noise to within a factor."""
    return next((role for role in NOISE_POWERS if _gives_level(look, sky, role, factor)), None)


def _gives_level(look: _Sample, sky: _Sample, role: Role, factor: float) -> bool:
    levels, noise = _levels_and_noise(look, sky)
    return len(levels) > 0 and bool(abs(np.median(NOISE_POWERS[role] * levels - noise)) < np.log(factor))


def _role_by_pattern(look: _Sample, sky: _Sample) -> Role | None:
    """Return the kind of noise plane that would vary across an image as its noise does."""
    levels, noise = _levels_and_noise(look, sky)
    if len(levels) < MIN_BLOCKS:
        return None
    # Sources raise the measured noise of a few blocks, so compare the medians of the high and the low blocks.
    lowest, highest = np.percentile(levels, [10, 90])
    if highest - lowest < np.log(1.3):
        return None
    high = levels > (lowest + highest) / 2
    slope = (np.median(noise[high]) - np.median(noise[~high])) / (np.median(levels[high]) - np.median(levels[~high]))
    for role in (Role.ERROR, Role.VARIANCE, Role.WEIGHT):
        if abs(slope - NOISE_POWERS[role]) < 0.2:
            return role
    return None


def _lacks_noise_plane(plane: Plane, bundles: list[Bundle]) -> bool:
    """Return whether a plane's file has an image of its shape with no error, variance or weight."""
    return any(
        bundle.science.path == plane.path
        and bundle.science.shape == plane.shape
        and not bundle.extras.keys() & NOISE_POWERS.keys()
        for bundle in bundles
    )


def _adopt(look: _Sample, bundles: list[Bundle]) -> str:
    """Give a plane to its band as the kind of noise plane that it is, and return a note. Return none if it is none."""
    if look.is_sky_subtracted or look.is_blank:
        return ""
    for bundle in owners(look.plane, Role.WEIGHT, bundles):
        role = _noise_role(look, _Sample(bundle.science))
        if role and role not in bundle.extras and bundle.science.shape[-len(look.plane.shape) :] == look.plane.shape:
            attach(bundle, role, look.plane)
            return f"{look.plane} holds no sky, and follows the noise of {bundle.science}, so it is taken as its {role}"
    return ""


def _refuse_unlike_skies(looks: list[_Sample]) -> None:
    """Refuse HDUs of one file that show different skies, where no WCS tells so."""
    unplaced = [look for look in looks if look.plane.layer is None and not has_celestial_cards(look.plane.hdu.header)]
    for first, second in pairwise(unplaced):
        comparable = first.plane.path == second.plane.path and first.plane.shape == second.plane.shape
        if (
            comparable
            and min(first.source_count, second.source_count) >= MIN_SOURCES
            and second.snr_at(first) < MIN_STACKED_SNR
        ):
            raise InputError(
                f"{first.plane} and {second.plane} have no source in common, so they may be chips and not bands: "
                f"name those to use, as in {first.plane}"
            )
