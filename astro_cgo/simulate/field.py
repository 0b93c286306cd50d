"""Assemble sources, sky and noise into a field with its truth."""

from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..errors import InputError
from .exposure import Seed, add_glare, expose
from .outlines import Outline, trace
from .sources import draw_sources, overlap, render
from .survey import SURVEYS, Survey

ISOPHOTE = 0.3  # a true segment ends at this many sigmas of the combined bands...
PEAK_SHARE = 0.25  # ...or at this share of the source's peak, if that is lower
TARGET_SNR = 5
TARGET_GAP = 1
EDGE = 8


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
    sky = render_sky(survey, shape, rng)
    return Field(expose(sky.light, survey, rng), sky.segments, sky.truth)


@dataclass(frozen=True)
class Sky:
    """A field before its noise. ``outlines`` holds the `Outline` of each row of the truth, if asked for."""

    light: NDArray
    segments: NDArray
    truth: Table
    outlines: list[Outline]


def render_sky(survey: Survey, shape: tuple[int, int], rng: np.random.Generator, *, outlines: bool = False) -> Sky:
    """Draw and render the sources of one field."""
    noise = np.array(survey.noise or np.ones(len(survey.fwhm)), np.float32)
    light = np.zeros((len(noise), *shape), np.float32)
    brightest, segments = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    weights = noise**-2 / np.sqrt((noise**-2).sum())
    sources, angle, traced = list(draw_sources(survey, shape, rng)), rng.uniform(0, np.pi), []
    flux = np.zeros((len(sources), len(noise)))
    for index, source in enumerate(sources):
        stamp, x0, y0 = render(source, survey, angle, rng)
        flux[index], combined = stamp.sum((1, 2)), np.einsum("b,byx->yx", weights, stamp)
        edge = min(ISOPHOTE, PEAK_SHARE * float(combined.max()))
        if outlines:
            traced.append(trace(combined / edge, source.x - x0, source.y - y0, ghosts=survey.psf is not None))
        box, inside = overlap(x0, y0, stamp, shape)
        stamp, combined = stamp[:, *inside], combined[inside]
        light[:, *box] += stamp
        owned = (combined > brightest[box]) & (combined > edge)
        segments[box][owned] = index + 1
        brightest[box][owned] = combined[owned]
        if source.kind == "star":
            add_glare(light, source.x, source.y, flux[index], source.snr, survey, angle)
    truth = Table({"label": np.arange(1, len(sources) + 1), "kind": np.array([s.kind for s in sources], str)})
    for name in ("x", "y", "radius", "snr"):
        truth[name] = np.array([getattr(source, name) for source in sources], float)
    truth["flux"] = flux
    _mark_targets(truth, segments, float(np.median(survey.fwhm)))
    return Sky(light, segments, truth, traced)


def gaps(places: NDArray, snr: NDArray) -> NDArray:
    """Return the distance from each (x, y) to the nearest stronger source, if that is among its neighbours."""
    distance, neighbour = KDTree(places).query(places, 16)
    return np.where(np.pad(snr, (0, 1))[neighbour] > snr[:, None], distance, np.inf).min(1)


def _mark_targets(truth: Table, segments: NDArray, fwhm: float) -> None:
    places = np.column_stack([truth["x"], truth["y"]])
    px, py = pixels = np.rint(places.T).astype(int)
    snr = np.asarray(truth["snr"])
    truth["px"], truth["py"] = px, py
    truth["gap"] = gaps(places, snr) / fwhm
    truth["visible"] = segments[py, px] == truth["label"]
    inside = ((pixels.T >= EDGE) & (np.array(segments.shape[::-1]) - EDGE > pixels.T)).all(1)
    truth["target"] = truth["visible"] & inside & (snr >= TARGET_SNR) & (truth["gap"] >= 1)
    truth["target"] &= truth["kind"] != "artefact"
    truth.meta.update(FWHM=fwhm, EDGE=EDGE)
