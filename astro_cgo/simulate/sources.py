"""Draw a population of sources, and render each one without noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .galaxies import draw_galaxy, offsets
from .survey import Survey

DROP_OUTS = 0.1  # the share of galaxies with no light in their bluer bands
MAX_STAMP_REACH = 400  # half-width in pixels


@dataclass(frozen=True)
class Source:
    """One source before the PSF: where it is, how large, and its ideal all-band S/N."""

    kind: str
    x: float
    y: float
    snr: float
    radius: float


def draw_sources(survey: Survey, shape: tuple[int, int], rng: np.random.Generator) -> Iterator[Source]:
    """Yield the sources of one field. Brighter galaxies are larger, and a fifth come as close pairs."""
    fwhm, extent = float(np.median(survey.fwhm)), np.array(shape[::-1]) - 1
    centre, spread = rng.random(2) * extent, rng.uniform(8, 25) * fwhm
    for kind, density in (
        ("giant", survey.giants),
        ("diffuse", survey.diffuse),
        ("galaxy", survey.galaxies),
        ("star", survey.stars),
        ("artefact", survey.artefacts),
    ):
        place, radius = centre, 0.0
        for index in range(int(density * shape[0] * shape[1] / 1e6 + rng.random())):
            if kind == "galaxy" and index and rng.random() < 0.1:
                place = rng.normal(place, 2 * fwhm + radius)
            else:
                place = rng.normal(centre, spread) if rng.random() < survey.clustering else rng.random(2) * extent
            if (place < 0).any() or (place > extent).any():
                place = rng.random(2) * extent
            snr, radius = _draw_size(kind, survey, fwhm, rng)
            yield Source(kind, float(place[0]), float(place[1]), float(snr), float(radius))


def _draw_size(kind: str, survey: Survey, fwhm: float, rng: np.random.Generator) -> tuple[float, float]:
    """Return a source's S/N and half-light radius."""
    if kind == "giant":
        radius = rng.uniform(*survey.giant_radius)
        return 10 ** rng.uniform(2.6, 3.6) * survey.brightness ** rng.random() * radius / 28, radius
    if kind == "diffuse":
        return 10 ** rng.uniform(0.85, 1.65), rng.uniform(9, 24) * max(fwhm / 5, 1) * rng.lognormal(
            0, 0.3 * survey.structure
        )
    if kind == "galaxy":
        snr = min(2.5 * rng.random() ** (-1 / 0.62), rng.uniform(600, 2500))
        return snr, survey.size * fwhm * (snr / 5) ** 0.3 * rng.lognormal(0, 0.35)
    if kind == "star":
        return min(2.5 * rng.random() ** (-1 / 0.5), rng.uniform(1500, 6000) * survey.brightness), 0.0
    return 10 ** rng.uniform(1, 2.7), 0.0


def render(source: Source, survey: Survey, angle: float, rng: np.random.Generator) -> tuple[NDArray, int, int]:
    """Return a source's (band, y, x) stamp at its S/N, and the x and y of the stamp's first pixel.

    ``angle`` is that of the PSF's long axis.
    """
    noise = np.array(survey.noise or np.ones(len(survey.fwhm)), np.float32)[:, None, None]
    if source.kind == "artefact":
        return _render_hit(source.snr, noise, rng), round(source.x) - 8, round(source.y) - 8
    reach = max(survey.fwhm) * (2 + 1.1 * source.snr**0.25) if survey.psf is None else survey.psf.reach(source.snr) + 1
    reach += source.radius * min(3.5 + source.snr**0.2, 7)
    size = fft.next_fast_len(2 * int(min(reach, MAX_STAMP_REACH)) + 1, real=True)
    x0, y0 = round(source.x) - size // 2, round(source.y) - size // 2
    wavelength = np.linspace(-1, 1, len(survey.fwhm), dtype=np.float32)[:, None, None]
    light = _draw_colours(source, survey, wavelength, rng)
    if source.radius:
        parts = draw_galaxy(source.kind, source.radius, survey, size, rng)
        light = light * sum(np.exp(redder * wavelength) * fft.rfft2(part.astype(np.float32)) for part, redder in parts)
    x, y = source.x - x0, source.y - y0
    psf = fft.rfft2(_moffat(size, survey, angle, x, y)) if survey.psf is None else survey.psf.spectrum(size, x, y)
    spectrum = light * psf
    stamp = fft.irfft2(spectrum, (size, size)).clip(0)

    kernel = np.exp(-0.5 * (offsets(size) / max(survey.correlation, 1e-3)) ** 2)
    power = np.abs(fft.fft(kernel)) ** 2 / (kernel**2).sum()
    energy = np.abs(spectrum) ** 2
    energy[..., 1:] *= 2  # for the half of the spectrum that is left out
    signal, variance = energy.sum((1, 2)), (energy * noise**2) @ power[: size // 2 + 1] @ power
    snr = np.sqrt((signal[signal > 0] ** 2 / variance[signal > 0]).sum()) / size
    return stamp * np.float32(source.snr / snr), x0, y0


def overlap(x0: int, y0: int, stamp: NDArray, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], ...]:
    """Return the part of an image that a stamp covers, given its first pixel, and that part of the stamp."""
    box = np.s_[max(y0, 0) : y0 + stamp.shape[-2], max(x0, 0) : x0 + stamp.shape[-1]]
    return box, np.s_[max(-y0, 0) : shape[0] - y0, max(-x0, 0) : shape[1] - x0]


def _draw_colours(source: Source, survey: Survey, wavelength: NDArray, rng: np.random.Generator) -> NDArray:
    colours = np.exp(rng.normal(0.3, survey.colour_scatter) * wavelength + rng.normal(0, 0.12, wavelength.shape))
    if source.kind == "galaxy" and len(colours) > 1 and rng.random() < DROP_OUTS:
        colours[: rng.integers(1, len(colours))] = 0
    return colours.astype(np.float32)


def _moffat(size: int, survey: Survey, angle: float, x: float, y: float) -> NDArray:
    """Return each band's PSF, centred on (x, y) and tapered at the stamp's edge."""
    pixels = np.arange(size, dtype=np.float32)
    place = pixels - x + 1j * (pixels[:, None] - y)
    r2 = place.real**2 + place.imag**2
    stretched = r2 - survey.ellipticity * (place * place * complex(np.exp(-2j * angle))).real
    widths = np.array(survey.fwhm, np.float32)[:, None, None]
    psf = (1 + 4 * (2 ** (1 / survey.beta) - 1) / widths**2 * stretched) ** -survey.beta
    psf *= np.exp(-np.minimum((r2 / (0.42 * size) ** 2) ** 4, 50))
    return psf / psf.sum((1, 2), keepdims=True)


def _render_hit(snr: float, noise: NDArray, rng: np.random.Generator) -> NDArray:
    """Return a hot pixel or the track of a cosmic ray, in one band."""
    stamp, band = np.zeros((len(noise), 17, 17), np.float32), rng.integers(len(noise))
    track = np.linspace(-1, 1, 25) * rng.choice([0, rng.uniform(0.5, 7)]) * np.exp(2j * np.pi * rng.random())
    np.add.at(stamp[band], (8 + np.rint(track.imag).astype(int), 8 + np.rint(track.real).astype(int)), rng.random(25))
    return stamp * (snr * noise[band] / np.linalg.norm(stamp))
