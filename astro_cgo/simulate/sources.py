"""Draw a population of sources, and render each one without noise.

The ranges of the random numbers here are broad guesses at the real sky, fitted to no survey. Every draw
takes its turn from one generator, so a change of their order changes what a seed gives.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .galaxies import draw_galaxy, offsets
from .survey import Survey

MIN_SNR = 2.5  # of the stars and the galaxies that are listed
GALAXY_COUNT_SLOPE = 0.62  # the number above some S/N falls as this power of it
STAR_COUNT_SLOPE = 0.5
SIZE_SNR_SLOPE = 0.3  # a galaxy's radius grows as this power of its S/N
SIZE_SCATTER = 0.35  # of the log of that radius
COMPANION_CHANCE = 0.1  # that a galaxy lies beside the one before, so that a fifth are in pairs
CLUSTER_SIGMA = (8, 25)  # FWHMs

MEAN_REDNESS = 0.3  # the log of the ratio of a source's reddest band to its middle one
BAND_SCATTER = 0.12  # of the log of each band's flux, about that trend
DROP_OUT_SHARE = 0.1  # of the galaxies, that have no light in their bluer bands

MAX_STAMP_REACH = 400  # pixels: a stamp's half-width
PSF_TAPER = 0.42  # of a stamp's side: the radius at which a Moffat profile is cut off
HIT_REACH = 8  # pixels: the half-width of a cosmic ray's stamp
HIT_DEPOSITS = 25  # along its track


@dataclass(frozen=True)
class Source:
    """One source before the PSF: where it is, its ideal all-band S/N, and its half-light radius in pixels."""

    kind: str
    x: float
    y: float
    snr: float
    radius: float


def draw_sources(survey: Survey, shape: tuple[int, int], rng: np.random.Generator) -> Iterator[Source]:
    """Yield the sources of one field."""
    fwhm = float(np.median(survey.fwhm))
    extent = np.array(shape[::-1]) - 1
    cluster_centre = rng.random(2) * extent
    cluster_sigma = rng.uniform(*CLUSTER_SIGMA) * fwhm
    densities = {
        "giant": survey.giants,
        "diffuse": survey.diffuse,
        "galaxy": survey.galaxies,
        "star": survey.stars,
        "artefact": survey.artefacts,
    }
    for kind, density in densities.items():
        count = int(density * shape[0] * shape[1] / 1e6 + rng.random())  # rounded up or down at random
        previous = None
        for _ in range(count):
            if kind == "galaxy" and previous is not None and rng.random() < COMPANION_CHANCE:
                place = rng.normal([previous.x, previous.y], 2 * fwhm + previous.radius)
            elif rng.random() < survey.clustering:
                place = rng.normal(cluster_centre, cluster_sigma)
            else:
                place = rng.random(2) * extent
            if (place < 0).any() or (place > extent).any():
                place = rng.random(2) * extent
            snr, radius = _draw_snr_and_radius(kind, survey, fwhm, rng)
            previous = Source(kind, float(place[0]), float(place[1]), float(snr), float(radius))
            yield previous


def _draw_snr_and_radius(kind: str, survey: Survey, fwhm: float, rng: np.random.Generator) -> tuple[float, float]:
    if kind == "giant":
        radius = rng.uniform(*survey.giant_radius)
        snr_at_28_pixels = 10 ** rng.uniform(2.6, 3.6) * survey.brightness ** rng.random()
        return snr_at_28_pixels * radius / 28, radius  # the surface brightness is the same at any size
    if kind == "diffuse":
        snr = 10 ** rng.uniform(0.85, 1.65)
        radius = rng.uniform(9, 24) * max(fwhm / 5, 1)
        return snr, radius * rng.lognormal(0, 0.3 * survey.structure)
    if kind == "galaxy":
        snr = min(_draw_power_law(GALAXY_COUNT_SLOPE, rng), rng.uniform(600, 2500))
        radius = survey.size * fwhm * (snr / 5) ** SIZE_SNR_SLOPE
        return snr, radius * rng.lognormal(0, SIZE_SCATTER)
    if kind == "star":
        return min(_draw_power_law(STAR_COUNT_SLOPE, rng), rng.uniform(1500, 6000) * survey.brightness), 0.0
    return 10 ** rng.uniform(1, 2.7), 0.0


def _draw_power_law(slope: float, rng: np.random.Generator) -> float:
    return MIN_SNR * rng.random() ** (-1 / slope)


def render(source: Source, survey: Survey, psf_angle: float, rng: np.random.Generator) -> tuple[NDArray, int, int]:
    """Return a source's (band, y, x) stamp at its S/N, and the x and y of the stamp's first pixel."""
    noise = np.array(survey.noise or np.ones(len(survey.fwhm)), np.float32)[:, None, None]
    if source.kind == "artefact":
        return _render_hit(source.snr, noise, rng), round(source.x) - HIT_REACH, round(source.y) - HIT_REACH
    size = _stamp_size(source, survey)
    x0, y0 = round(source.x) - size // 2, round(source.y) - size // 2

    # The source is convolved with the PSF as a product of Fourier transforms. A star's own is a constant.
    wavelength = np.linspace(-1, 1, len(survey.fwhm), dtype=np.float32)[:, None, None]  # from blue to red
    light = _draw_colours(source, survey, wavelength, rng)
    if source.radius:
        components = draw_galaxy(source.kind, source.radius, survey, size, rng)
        light = light * sum(
            np.exp(component.redness * wavelength) * fft.rfft2(component.light.astype(np.float32))
            for component in components
        )
    x, y = source.x - x0, source.y - y0
    psf = fft.rfft2(_moffat(size, survey, psf_angle, x, y)) if survey.psf is None else survey.psf.spectrum(size, x, y)
    spectrum = light * psf

    stamp = fft.irfft2(spectrum, (size, size)).clip(0)
    return stamp * np.float32(source.snr / _matched_snr(spectrum, noise, survey.correlation)), x0, y0


def _stamp_size(source: Source, survey: Survey) -> int:
    """Return the side of a stamp that holds a source's wings, which show further out the brighter it is."""
    if survey.psf is None:
        psf_reach = max(survey.fwhm) * (2 + 1.1 * source.snr**0.25)
    else:
        psf_reach = survey.psf.reach(source.snr) + 1
    own_reach = source.radius * min(3.5 + source.snr**0.2, 7)
    return fft.next_fast_len(2 * int(min(psf_reach + own_reach, MAX_STAMP_REACH)) + 1, real=True)


def _matched_snr(spectrum: NDArray, noise: NDArray, correlation: float) -> float:
    """Return a source's all-band S/N under a filter of its own shape, from the Fourier transform of its stamp."""
    size = spectrum.shape[1]
    kernel = np.exp(-0.5 * (offsets(size) / max(correlation, 1e-3)) ** 2)
    noise_power = np.abs(fft.fft(kernel)) ** 2 / (kernel**2).sum()  # along either axis
    power = np.abs(spectrum) ** 2
    power[..., 1:] *= 2  # for the half of the spectrum that is left out
    signal = power.sum((1, 2))
    variance = (power * noise**2) @ noise_power[: size // 2 + 1] @ noise_power
    has_light = signal > 0
    return np.sqrt((signal[has_light] ** 2 / variance[has_light]).sum()) / size


def overlap(x0: int, y0: int, stamp: NDArray, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], ...]:
    """Return the part of an image that a stamp covers, given its first pixel, and that part of the stamp."""
    in_image = np.s_[max(y0, 0) : y0 + stamp.shape[-2], max(x0, 0) : x0 + stamp.shape[-1]]
    in_stamp = np.s_[max(-y0, 0) : shape[0] - y0, max(-x0, 0) : shape[1] - x0]
    return in_image, in_stamp


def _draw_colours(source: Source, survey: Survey, wavelength: NDArray, rng: np.random.Generator) -> NDArray:
    """Return a source's relative flux in each band."""
    redness = rng.normal(MEAN_REDNESS, survey.colour_scatter)
    colours = np.exp(redness * wavelength + rng.normal(0, BAND_SCATTER, wavelength.shape))
    if source.kind == "galaxy" and len(colours) > 1 and rng.random() < DROP_OUT_SHARE:
        colours[: rng.integers(1, len(colours))] = 0
    return colours.astype(np.float32)


def _moffat(size: int, survey: Survey, angle: float, x: float, y: float) -> NDArray:
    """Return each band's PSF, centred on (x, y), long at some angle, and tapered at the stamp's edge."""
    pixels = np.arange(size, dtype=np.float32)
    offset = pixels - x + 1j * (pixels[:, None] - y)
    r2 = offset.real**2 + offset.imag**2
    elliptical_r2 = r2 - survey.ellipticity * (offset * offset * complex(np.exp(-2j * angle))).real
    fwhm = np.array(survey.fwhm, np.float32)[:, None, None]
    inverse_core2 = 4 * (2 ** (1 / survey.beta) - 1) / fwhm**2
    psf = (1 + inverse_core2 * elliptical_r2) ** -survey.beta
    psf *= np.exp(-np.minimum((r2 / (PSF_TAPER * size) ** 2) ** 4, 50))
    return psf / psf.sum((1, 2), keepdims=True)


def _render_hit(snr: float, noise: NDArray, rng: np.random.Generator) -> NDArray:
    """Return a hot pixel or the track of a cosmic ray, in one band."""
    band = rng.integers(len(noise))
    half_length = rng.choice([0, rng.uniform(0.5, HIT_REACH - 1)])
    direction = np.exp(2j * np.pi * rng.random())
    track = np.linspace(-1, 1, HIT_DEPOSITS) * half_length * direction
    y, x = (HIT_REACH + np.rint(part).astype(int) for part in (track.imag, track.real))

    side = 2 * HIT_REACH + 1
    stamp = np.zeros((len(noise), side, side), np.float32)
    np.add.at(stamp[band], (y, x), rng.random(HIT_DEPOSITS))
    return stamp * (snr * noise[band] / np.linalg.norm(stamp))
