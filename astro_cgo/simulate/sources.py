"""Draw a population of sources, and render each one without noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .survey import Survey

KNOT_COLOUR = 0.4  # how much bluer than their disc the knots are, in the units of Survey.colour_scatter
DROP_OUTS = 0.1  # the share of galaxies with no light in their bluer bands
LARGEST_STAMP = 400  # half-width in pixels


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
    fwhm = float(np.median(survey.fwhm))
    for kind, density in (
        ("giant", survey.giants),
        ("diffuse", survey.diffuse),
        ("galaxy", survey.galaxies),
        ("star", survey.stars),
    ):
        x = y = radius = 0.0
        for index in range(round(density * shape[0] * shape[1] / 1e6)):
            if kind == "galaxy" and index and rng.random() < 0.1:
                x, y = rng.normal((x, y), 2 * fwhm + radius)
            else:
                x, y = rng.uniform(0, 1, 2) * shape[::-1]
            x, y = np.clip((x, y), 0, (shape[1] - 1, shape[0] - 1))
            if kind == "giant":
                snr, radius = 10 ** rng.uniform(2.8, 3.6), rng.uniform(18, 40)
            elif kind == "diffuse":
                snr, radius = 10 ** rng.uniform(0.85, 1.65), rng.uniform(9, 24) * max(fwhm / 5, 1)
            elif kind == "galaxy":
                snr = min(2.5 * rng.random() ** (-1 / 0.62), rng.uniform(600, 2500))
                radius = survey.size * fwhm * (snr / 5) ** 0.3 * rng.lognormal(0, 0.35)
            else:
                snr, radius = min(2.5 * rng.random() ** (-1 / 0.5), rng.uniform(1500, 6000)), 0.0
            yield Source(kind, float(x), float(y), snr, radius)


def render(source: Source, survey: Survey, rng: np.random.Generator) -> tuple[NDArray, int, int]:
    """Return a source's (band, y, x) stamp at its S/N, and the x and y of the stamp's first pixel."""
    reach = max(survey.fwhm) * (2 + 1.1 * source.snr**0.25) + source.radius * (3.5 + source.snr**0.2)
    size = fft.next_fast_len(2 * int(min(reach, LARGEST_STAMP)) + 1, real=True)
    x0, y0 = round(source.x) - size // 2, round(source.y) - size // 2
    ky, kx = 2 * np.pi * fft.fftfreq(size)[:, None], 2 * np.pi * fft.rfftfreq(size)
    wavelength = np.linspace(-1, 1, len(survey.fwhm))[:, None, None]
    colours = _draw_colours(source, survey, wavelength, rng)

    light: NDArray = colours
    if source.radius:
        body, knots = _draw_galaxy(source, survey, size, rng)
        light = colours * (fft.rfft2(body) + np.exp(-KNOT_COLOUR * wavelength) * fft.rfft2(knots))
    psf = np.array([fft.rfft2(_moffat(size, width, survey.beta, source.x % 1, source.y % 1)) for width in survey.fwhm])
    shift = np.exp(-1j * (kx * (np.floor(source.x) - x0) + ky * (np.floor(source.y) - y0)))
    spectrum = light * psf * shift
    stamp = fft.irfft2(spectrum, (size, size)).clip(0)

    noise = np.reshape(survey.noise or np.ones(len(survey.fwhm)), (-1, 1, 1))
    kernel = np.exp(-0.5 * (_offsets(size) / max(survey.correlation, 1e-3)) ** 2)
    power = np.abs(fft.fft(kernel)) ** 2 / (kernel**2).sum()
    coloured = fft.irfft2(spectrum * power[:, None] * power[: size // 2 + 1], (size, size))
    signal, variance = (stamp**2).sum((1, 2)), (stamp * coloured * noise**2).sum((1, 2))
    snr = np.sqrt((signal[signal > 0] ** 2 / variance[signal > 0]).sum())
    return stamp * source.snr / snr, x0, y0


def _offsets(size: int) -> NDArray:
    """Return each pixel's distance from pixel 0 on a periodic axis."""
    return fft.fftfreq(size, 1 / size)


def _draw_colours(source: Source, survey: Survey, wavelength: NDArray, rng: np.random.Generator) -> NDArray:
    colours = np.exp(rng.normal(0.3, survey.colour_scatter) * wavelength + rng.normal(0, 0.12, wavelength.shape))
    if source.kind == "galaxy" and len(colours) > 1 and rng.random() < DROP_OUTS:
        colours[: rng.integers(1, len(colours))] = 0
    return colours


def _moffat(size: int, fwhm: float, beta: float, x: float, y: float) -> NDArray:
    r2 = (_offsets(size)[:, None] - y) ** 2 + (_offsets(size) - x) ** 2
    psf = (1 + 4 * (2 ** (1 / beta) - 1) * r2 / fwhm**2) ** -beta * np.exp(-((r2 / (0.42 * size) ** 2) ** 4))
    return psf / psf.sum()


def _sersic(r: NDArray, index: float) -> NDArray:
    """Return a unit-flux Sersic profile of the radius r, in half-light radii, tapered beyond 5."""
    profile = np.exp(-(2 * index - 1 / 3) * r ** (1 / index) - (r / 5.5) ** 6)
    return profile / profile.sum()


def _draw_galaxy(source: Source, survey: Survey, size: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Return a galaxy's smooth light and its knots, centred on pixel (0, 0) of a periodic stamp."""
    diffuse = source.kind == "diffuse"
    ratio, angle = rng.uniform(0.6 if diffuse else 0.25, 1), rng.uniform(0, np.pi)
    plane = (_offsets(size) + 1j * _offsets(size)[:, None]) * np.exp(-1j * angle)
    plane = (plane.real * ratio**0.5 + 1j * plane.imag / ratio**0.5) / source.radius
    r = np.hypot(np.abs(plane), 0.25 / source.radius)
    knots = np.zeros_like(r)
    if diffuse:
        return _sersic(r, rng.uniform(0.6, 1.1)), knots
    if rng.random() < 0.3:
        return _sersic(r, rng.uniform(2, 4)), knots
    body = _sersic(r, rng.uniform(0.7, 1.4))
    if source.radius > 1.2 * min(survey.fwhm) and rng.random() < survey.knotty:
        body *= 1 + rng.uniform(0, 0.6) * np.tanh(r) * np.cos(2 * np.angle(plane) - rng.uniform(2, 6) * np.log(r))
        sites = np.exp(-0.5 * (r / rng.uniform(0.7, 1.0)) ** 2).ravel()
        count = rng.integers(8, 70)
        np.add.at(knots.ravel(), rng.choice(r.size, count, p=sites / sites.sum()), rng.lognormal(0, 0.4, count))
        knots *= rng.uniform(0.04, 0.25) / knots.sum()
    if rng.random() < 0.5:
        body += rng.uniform(0.03, 0.4) * _sersic(np.hypot(np.abs(plane), 0.25 / source.radius) * 4, 2.5)
    return body, knots
