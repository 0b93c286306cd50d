"""Assemble sources, sky and noise into a field with its truth."""

from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import InputError
from .sources import draw_sources, render
from .survey import SURVEYS, Survey

ISOPHOTE = 0.3  # a true segment ends at this many sigmas of the combined bands...
PEAK_SHARE = 0.25  # ...or at this share of the source's peak, if that is lower
TARGET_SNR = 5
EDGE = 8

Seed = int | np.random.Generator


@dataclass(frozen=True)
class Field:
    """A simulated image with its truth.

    Attributes
    ----------
    data : ndarray
        The (band, y, x) float32 cube, with sky and noise.
    segments : ndarray
        The true labels: where a source outshines each other one and exceeds 0.3 sigma of the
        combined bands, or a quarter of its own peak if that is lower.
    truth : `~astropy.table.Table`
        One row a source: ``label``, ``kind``, ``x``, ``y``, the nearest pixel ``px``, ``py``, the
        half-light ``radius``, the ``flux`` in each band, the all-band matched-filter ``snr``, and
        the ``gap`` to the nearest stronger source in PSF widths. A source is ``visible`` if it
        owns its central pixel, and a ``target`` if it also has an S/N of 5, a gap of 1, and lies
        8 pixels from the edge.
    """

    data: NDArray[np.float32]
    segments: NDArray[np.int32]
    truth: Table


def simulate_noise(shape: tuple[int, ...], *, correlation: float = 0.0, seed: Seed = 0) -> NDArray[np.float32]:
    """Return Gaussian noise of unit variance.

    Parameters
    ----------
    shape : tuple of int
        (y, x) or (band, y, x). The bands are independent.
    correlation : float
        The sigma, in pixels, of the Gaussian that the noise is convolved with.
    seed : int or `~numpy.random.Generator`
    """
    noise = np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)
    if correlation:
        reach = int(4 * correlation) + 1
        kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / correlation) ** 2)
        for axis in (-2, -1):
            noise = ndimage.convolve1d(noise, kernel / np.linalg.norm(kernel), axis, mode="wrap")
    return noise


def simulate_field(survey: Survey | str = "ground", shape: tuple[int, int] = (1024, 1024), *, seed: Seed = 0) -> Field:
    """Simulate stars, galaxies and diffuse dwarfs as a survey sees them.

    Parameters
    ----------
    survey : `Survey` or str
        The instrument and population, or the name of one in ``SURVEYS``.
    shape : (int, int)
        The height and width in pixels.
    seed : int or `~numpy.random.Generator`
        The same seed gives the same field.

    Examples
    --------
    >>> simulate_field("ground", (128, 160), seed=1).data.shape
    (3, 128, 160)
    """
    if isinstance(survey, str):
        if survey not in SURVEYS:
            raise InputError(f"survey={survey!r} is unknown: choose from {', '.join(SURVEYS)}, or pass a Survey")
        survey = SURVEYS[survey]
    rng = np.random.default_rng(seed)
    noise = np.reshape(survey.noise or np.ones(len(survey.fwhm)), (-1, 1, 1)).astype(np.float32)
    light, segments, truth = _render_sources(survey, shape, noise.ravel(), rng)
    _mark_targets(truth, segments, float(np.median(survey.fwhm)))

    scatter = np.sqrt(noise**2 + light * noise / np.float32(survey.gain))
    data = light + scatter * simulate_noise(light.shape, correlation=survey.correlation, seed=rng)
    y, x = np.ogrid[0 : 1 : 1j * shape[0], 0 : 1 : 1j * shape[1]]  # type: ignore[misc]
    for band, sigma in zip(data, noise.ravel(), strict=True):
        tilt_x, tilt_y, phase_x, phase_y = rng.uniform(-1, 1, 4)
        swell = 0.15 * np.cos(4 * x + np.pi * phase_x) * np.cos(4 * y + np.pi * phase_y)
        band += survey.gradient * sigma * (tilt_x * x + tilt_y * y + swell)
    return Field(data, segments, truth)


def _render_sources(
    survey: Survey, shape: tuple[int, int], noise: NDArray, rng: np.random.Generator
) -> tuple[NDArray, NDArray, Table]:
    light = np.zeros((len(noise), *shape), np.float32)
    brightest = np.zeros(shape, np.float32)
    segments = np.zeros(shape, np.int32)
    weights = noise**-2 / np.sqrt((noise**-2).sum())
    sources = list(draw_sources(survey, shape, rng))
    flux = np.zeros((len(sources), len(noise)))
    for index, source in enumerate(sources):
        stamp, x0, y0 = render(source, survey, rng)
        flux[index] = stamp.sum((1, 2))
        stamp = stamp[:, max(-y0, 0) : shape[0] - y0, max(-x0, 0) : shape[1] - x0]
        box = np.s_[max(y0, 0) : max(y0, 0) + stamp.shape[1], max(x0, 0) : max(x0, 0) + stamp.shape[2]]
        light[:, *box] += stamp
        combined = np.einsum("b,byx->yx", weights, stamp)
        owned = (combined > brightest[box]) & (combined > min(ISOPHOTE, PEAK_SHARE * combined.max()))
        segments[box][owned] = index + 1
        brightest[box][owned] = combined[owned]
    truth = Table({"label": np.arange(1, len(sources) + 1), "kind": np.array([s.kind for s in sources], str)})
    for name in ("x", "y", "radius", "snr"):
        truth[name] = np.array([getattr(source, name) for source in sources], float)
    truth["flux"] = flux
    return light, segments, truth


def _mark_targets(truth: Table, segments: NDArray, fwhm: float) -> None:
    places = np.column_stack([truth["x"], truth["y"]])
    px, py = pixels = np.rint(places.T).astype(int)
    snr = np.asarray(truth["snr"])
    distance, neighbour = KDTree(places).query(places, 16)
    stronger = np.pad(snr, (0, 1))[neighbour] > snr[:, None]
    truth["px"], truth["py"] = px, py
    truth["gap"] = np.where(stronger, distance, np.inf).min(1) / fwhm
    truth["visible"] = segments[py, px] == truth["label"]
    inside = ((pixels.T >= EDGE) & (np.array(segments.shape[::-1]) - EDGE > pixels.T)).all(1)
    truth["target"] = truth["visible"] & inside & (snr >= TARGET_SNR) & (truth["gap"] >= 1)
    truth.meta.update(FWHM=fwhm, EDGE=EDGE)
