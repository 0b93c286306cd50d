"""Which values of a quality plane mean a bad pixel, and which a saturated one.

The user or the archive's entry says so if it can. The pixels decide the rest, and check what was said.
"""

import re
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from ..errors import InputError
from .archives import Bits, Quality
from .cards import named_bits
from .files import Plane
from .naming import filter_name
from .samples import USUAL_COUNT, Sources, find_sources, has_data, pixel_noise, samples

ALL_BITS = 2**64 - 1
ENOUGH_SOURCES = 30  # more sections are looked at until this many are seen
# These were chosen by trial on simulated and real masks.
MIN_INVERTED_SHARE = 0.9  # a two-valued mask that is set in more of the data than this marks the good pixels
MAX_CHANCE = 0.01  # of a bit's lying on so many sources by accident, for it to count as lying on them
MAX_AREA_PER_SOURCE_SHARE = 0.6  # a bit that marks sources covers much less of the image than of them
MAX_PATCH_SIDE = 64  # in pixels: a larger flagged patch is a region of the image, whatever sources it holds
MAX_EDGE_SHARE = 0.25  # a flagged patch holds a whole source if its edge is fainter than this share of the peak


@dataclass(frozen=True)
class MaskRule:
    """How to read a quality plane.

    Attributes
    ----------
    bad, saturated : int
        The sums of the bits that mean so.
    detections : int
        The sum of those that the pixels showed to mark sources.
    saturated_codes : tuple of int
        For a plane that holds codes and not bits.
    inverted : bool
        Whether it is zero that means bad.
    nan_is_zero : bool
        Whether the plane is blank where it flags nothing. Otherwise NaN is bad.
    """

    bad: int = ALL_BITS
    saturated: int = 0
    detections: int = 0
    saturated_codes: tuple[int, ...] = ()
    inverted: bool = False
    nan_is_zero: bool = False

    def __str__(self) -> str:
        if self.inverted:
            return "zero"
        if self.bad == ALL_BITS:
            return "not zero"
        if self.bad.bit_count() > 32:
            return f"all but bits {~self.bad & ALL_BITS:#x}"
        return f"bits {self.bad:#x}"

    def sparing(self, detections: int) -> "MaskRule":
        """Return the rule with some bits taken to mark sources."""
        return replace(self, bad=self.bad & ~detections, detections=self.detections | detections)

    def flags(self, values: NDArray) -> NDArray:
        """Return a plane's values as unsigned integers. Any that is not a whole number has every bit set."""
        if values.dtype.kind == "f":
            if self.nan_is_zero:
                values = np.where(np.isnan(values), 0, values)
            with np.errstate(invalid="ignore"):
                values = np.where((values % 1 == 0) & (np.abs(values) < 2**63), values, -1).astype(np.int64)
        return values.astype(f"u{values.dtype.itemsize}")

    def bad_pixels(self, flags: NDArray) -> NDArray:
        return flags == 0 if self.inverted else _any_of(flags, self.bad)

    def saturated_pixels(self, flags: NDArray) -> NDArray | None:
        if self.saturated_codes:
            return np.isin(flags, self.saturated_codes)
        return _any_of(flags, self.saturated) if self.saturated else None


def _any_of(flags: NDArray, bits: int) -> NDArray:
    return flags & (bits & np.iinfo(flags.dtype).max) != 0


def choose_rule(
    mask: Plane, science: Plane, bad_bits: int | None, *, given: bool, most: int | None
) -> tuple[MaskRule, list[str]]:
    """Return the rule for a band's quality plane, and notes on what the pixels showed.

    Parameters
    ----------
    mask, science : Plane
    bad_bits : int or None
        The user's, which are always obeyed.
    given : bool
        Whether the user named the plane as a mask.
    most : int or None
        How many sections may be looked at.
    """
    rule, documented = _stated_rule(mask, science)
    if bad_bits is not None:
        rule = replace(rule, bad=int(bad_bits) & ALL_BITS)
    values = list(samples(mask))
    if any(np.isnan(section).any() for section in values) and not any((section == 0).any() for section in values):
        rule = replace(rule, nan_is_zero=True)
    # A source that few sections hold would be missed here, so only a rule that can be trusted takes this short cut.
    trusted = documented or bad_bits is not None
    if trusted and not any(rule.bad_pixels(rule.flags(section)).any() for section in values):
        return rule, []

    evidence = _Evidence(mask, science, rule, most)
    notes = []
    if bad_bits is None:
        if not documented and evidence.share_of_area(rule) > 0.5:
            rule = _inverted(mask, rule, evidence, given)
            notes.append(f"{mask} is set nearly everywhere, so it is taken to mark the good pixels")
        elif marks := _source_bits(rule, evidence, documented):
            if given and evidence.is_two_valued:
                raise InputError(
                    f"{mask} covers most of the sources, so it may mark detections and not bad pixels: "
                    "leave it out, or mask them all the same with --bad-bits -1"
                )
            rule = rule.sparing(marks)
            notes.append(f"bits {marks:#x} of {mask} lie on the sources, so they are taken to mark detections")

    if (share := evidence.share_of_sources(rule)) > 0.5:
        if not trusted:
            raise InputError(_too_much(mask, f"would mask {share:.0%} of the sources"))
        notes.append(f"{mask} masks {share:.0%} of the sources; --bad-bits chooses other bits")
    return rule, notes


def _stated_rule(mask: Plane, science: Plane) -> tuple[MaskRule, bool]:
    """Return the rule that an archive's entry or the names of the bits give, and whether it is an archive's."""
    names = named_bits(mask.hdus[0].header) | named_bits(mask.hdu.header)
    archive = mask.archive or science.archive
    quality = archive.quality if archive else None
    if quality and _describes(quality, mask, names):
        if quality.codes:
            return MaskRule(saturated_codes=tuple(map(int, quality.saturated))), True
        values = quality.values | names
        band = filter_name(science).upper()

        def total(bits: Bits) -> int:
            return reduce(or_, (values.get(b.format(band=band), 0) if isinstance(b, str) else b for b in bits), 0)

        all_others = ALL_BITS & ~total(quality.harmless + quality.saturated)
        return MaskRule(all_others if quality.bad is None else total(quality.bad), total(quality.saturated)), True

    saturated = reduce(or_, (value for name, value in names.items() if name.startswith("SAT")), 0)
    detected = reduce(or_, (value for name, value in names.items() if name.startswith(("DETECTED", "SOURCE"))), 0)
    return MaskRule(ALL_BITS & ~(saturated | detected), saturated), False


def _describes(quality: Quality, mask: Plane, names: dict[str, int]) -> bool:
    """Return whether a plane is of the kind that an archive documents, and not a user's own mask for its image."""
    if quality.plane:
        return any(re.search(quality.plane, name, re.IGNORECASE) for name in (mask.name, mask.stem))
    return mask.archive is not None and (quality.codes or bool(names))


class _Evidence:
    """A quality plane's flags in some sections of an image, with the sources there."""

    def __init__(self, mask: Plane, science: Plane, rule: MaskRule, most: int | None) -> None:
        self.sections: list[tuple[NDArray, NDArray, Sources]] = []  # the flags, the image and its sources
        source_count = 0
        for values, image in zip(samples(mask, most), samples(science, most), strict=True):
            if len(self.sections) >= USUAL_COUNT and source_count >= ENOUGH_SOURCES:
                break
            # In a sparse field, go on to the other sections in which anything is flagged.
            if len(self.sections) >= USUAL_COUNT and not values.any():
                continue
            sources = find_sources(image)
            self.sections.append((rule.flags(values), image, sources))
            source_count += len(sources.x)

        # Areas are measured in the first sections alone, which are a fair sample.
        first = self.sections[:USUAL_COUNT]
        self.on_data = np.concatenate([flags[has_data(image)] for flags, image, _ in first])
        self.on_sources = np.concatenate([flags[sources.y, sources.x] for flags, _, sources in self.sections])

    @property
    def is_two_valued(self) -> bool:
        """Whether the plane holds zero and one other value."""
        flagged = np.concatenate([flags[flags != 0] for flags, _, _ in self.sections])
        return bool((flagged == flagged[:1]).all())

    def share_of_area(self, rule: MaskRule) -> float:
        return float(rule.bad_pixels(self.on_data).mean()) if self.on_data.size else 0.0

    def share_of_sources(self, rule: MaskRule) -> float:
        """Return the share of the sources that a rule masks, or 0 if chance could put as many on a small area."""
        masked = int(rule.bad_pixels(self.on_sources).sum())
        area = self.share_of_area(rule)
        if not masked:
            return 0.0
        share = masked / len(self.on_sources)
        by_chance = area < 0.5 and special.bdtrc(masked - 1, len(self.on_sources), area) > MAX_CHANCE
        # Where sources are few, the light under the mask is the better evidence.
        return 0.0 if by_chance and not (share > 0.5 and self._is_bright(rule)) else share

    def _is_bright(self, rule: MaskRule) -> bool:
        """Return whether the pixels that a rule masks are typically above the others by more than the noise."""
        light = np.concatenate([image[has_data(image)] for _, image, _ in self.sections[:USUAL_COUNT]])
        bad = rule.bad_pixels(self.on_data)
        if not bad.any():
            return False
        return bool(np.median(light[bad]) - np.median(light[~bad]) > pixel_noise(light[None]))

    def patches(self, bit: int) -> tuple[float, float]:
        """Return the share of a bit's patches that outline a source, and their edges' light over its peak's."""
        patch_count = 0
        edge_shares = []
        for flags, image, sources in self.sections:
            labels, count = ndimage.label(_any_of(flags, bit), np.ones((3, 3)))
            with_source = np.setdiff1d(labels[sources.y, sources.x], [0])
            # A patch that the section's border cuts may have its source outside, so it is no evidence.
            cut = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
            patch_count += count - len(np.setdiff1d(cut, [0, *with_source]))
            if not len(with_source):
                continue

            light = np.nan_to_num(image - np.nanmedian(image))
            boxes = ndimage.find_objects(labels)
            for label in with_source:
                box = boxes[label - 1]
                inside = labels[box] == label
                if max(inside.shape) <= MAX_PATCH_SIDE:
                    edge = inside & ~ndimage.binary_erosion(inside)
                    peak = light[box][inside].max()
                    edge_shares.append(np.median(light[box][edge]) / peak if peak > 0 else 1.0)
        if not edge_shares:
            return 0.0, 1.0
        return len(edge_shares) / patch_count, float(np.median(edge_shares))


def _source_bits(rule: MaskRule, evidence: _Evidence, documented: bool) -> int:
    """Return the sum of those of a rule's bad bits that mark sources."""
    takes_most = evidence.share_of_sources(rule) > 0.5
    # A plain mask over a few stars was drawn to be rid of them.
    if not takes_most and (documented or evidence.is_two_valued):
        return 0
    seen = int(np.bitwise_or.reduce(evidence.on_sources)) & rule.bad
    bits = [1 << index for index in range(seen.bit_length()) if seen >> index & 1]
    return sum(bit for bit in bits if _marks_sources(bit, evidence, takes_most))


def _marks_sources(bit: int, evidence: _Evidence, takes_most: bool) -> bool:
    """Return whether a bit marks sources, given whether all the bad bits together take most of them."""
    share_of_sources = evidence.share_of_sources(MaskRule(bit))
    if share_of_sources > 0.5:
        return evidence.share_of_area(MaskRule(bit)) < MAX_AREA_PER_SOURCE_SHARE * share_of_sources
    if not (takes_most or share_of_sources):
        return False
    # On fewer sources, it must outline them whole. Saturated cores and hot clusters are bright to their edge.
    share_with_source, edge_share = evidence.patches(bit)
    return share_with_source > 0.5 and (takes_most or edge_share < MAX_EDGE_SHARE)


def _inverted(mask: Plane, rule: MaskRule, evidence: _Evidence, given: bool) -> MaskRule:
    """Return the rule for a plane that is set in most pixels, if that plainly means good."""
    share = evidence.share_of_area(rule)
    # A user may mask all but a target on purpose, and the clear pixels then hold a source.
    may_be_window = given and not evidence.on_sources.all()
    is_true_or_false = evidence.is_two_valued and evidence.on_data.max() in (1, 255)
    if share < MIN_INVERTED_SHARE or may_be_window or not is_true_or_false:
        raise InputError(_too_much(mask, f"is not zero in {share:.0%} of its pixels"))
    return replace(rule, inverted=True)


def _too_much(mask: Plane, finding: str) -> str:
    return (
        f"{mask} {finding}, so not every value can mean bad: give the bits that do with --bad-bits (-1 for all), "
        "or give it as --weight if 1 means good"
    )
