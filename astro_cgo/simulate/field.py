"""Assemble sources, sky and noise into a field with its truth."""

from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..errors import InputError
from .exposure import Seed, add_glare, expose
from .outlines import Outline, trace
from .sources import Source, draw_sources, overlap, render
from .survey import SURVEYS, Survey
from .units import check_unitless

# These define the truth, by convention.
ISOPHOTE = 0.3  # a true segment ends at this many sigmas of the combined bands
PEAK_SHARE = 0.25  # or at this share of the source's peak, if that is lower
TARGET_SNR = 5  # a target has at least this S/N
TARGET_GAP = 1  # lies at least this many FWHMs from a stronger source
EDGE = 8  # and at least this many pixels from the image's edge

GAP_NEIGHBOURS = 16  # among which a stronger source is sought


@dataclass(frozen=True)
class Field:
    """A simulated image with its truth, as `simulate_field` returns it.

    Parameters
    ----------
    data : ndarray of float32
        The (band, y, x) cube, with sky and noise.
    segments : ndarray of int32
        The true labels: where a source outshines each other one and exceeds 0.3 sigma of the
        combined bands, or a quarter of its own peak if that is lower.
    truth : `~astropy.table.Table`
        One row a source: ``label``, ``kind``, ``x``, ``y``, the nearest pixel ``px``, ``py``, the
        half-light ``radius``, the ``flux`` in each band, the all-band matched-filter ``snr``, and
        the ``gap`` to the nearest stronger source in PSF widths. A source is ``visible`` if it
        owns its central pixel, and a ``target`` if it also has an S/N of 5, a gap of 1, and lies
        8 pixels from the edge.

    Examples
    --------
    >>> from astro_cgo.simulate import simulate_field
    >>> field = simulate_field(shape=(128, 128))
    >>> source = field.truth[field.truth["target"]][0]
    >>> print(field.segments[source["py"], source["px"]] == source["label"])
    True
    """

    data: NDArray[np.float32]
    segments: NDArray[np.int32]
    truth: Table


def simulate_field(survey: Survey | str = "ground", shape: tuple[int, int] = (1024, 1024), *, seed: Seed = 0) -> Field:
    """Simulate stars, galaxies and diffuse dwarfs as a survey sees them.

    Parameters
    ----------
    survey : Survey or str, optional
        The instrument and population, or the name of one in `SURVEYS`.
    shape : (int, int), optional
        The height and width in pixels.
    seed : int or `~numpy.random.Generator`, optional
        The same seed gives the same field.

    Returns
    -------
    Field
        The image, with its true segments and sources.

    Raises
    ------
    ~astro_cgo.errors.InputError
        If the survey's name is unknown, or the shape has a unit.

    Examples
    --------
    >>> from astro_cgo.simulate import simulate_field
    >>> simulate_field("ground", (128, 160), seed=1).data.shape
    (3, 128, 160)
    """
    check_unitless("shape", shape)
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
    sources = list(draw_sources(survey, shape, rng))
    psf_angle = rng.uniform(0, np.pi)
    noise = np.array(survey.noise or np.ones(len(survey.fwhm)), np.float32)
    weights = noise**-2 / np.sqrt((noise**-2).sum())  # the bands' sum with these has a noise of 1

    light = np.zeros((len(noise), *shape), np.float32)
    segments = np.zeros(shape, np.int32)
    owners_light = np.zeros(shape, np.float32)  # of the source that has each pixel so far
    fluxes = np.zeros((len(sources), len(noise)))
    traced = []
    for index, source in enumerate(sources):
        stamp, x0, y0 = render(source, survey, psf_angle, rng)
        fluxes[index] = stamp.sum((1, 2))
        combined = np.einsum("b,byx->yx", weights, stamp)
        isophote = min(ISOPHOTE, PEAK_SHARE * float(combined.max()))
        if outlines:
            traced.append(trace(combined / isophote, source.x - x0, source.y - y0, ghosts=survey.psf is not None))

        in_image, in_stamp = overlap(x0, y0, stamp, shape)
        light[:, *in_image] += stamp[:, *in_stamp]
        combined = combined[in_stamp]
        owned = (combined > owners_light[in_image]) & (combined > isophote)
        segments[in_image][owned] = index + 1
        owners_light[in_image][owned] = combined[owned]
        if source.kind == "star":
            add_glare(light, source.x, source.y, fluxes[index], source.snr, survey, psf_angle)
    return Sky(light, segments, _tabulate(sources, fluxes, segments, float(np.median(survey.fwhm))), traced)


def gaps(places: NDArray, snr: NDArray) -> NDArray:
    """Return the distance from each (x, y) to the nearest stronger source, if that is among its neighbours."""
    distance, neighbours = KDTree(places).query(places, GAP_NEIGHBOURS)
    neighbour_snr = np.pad(snr, (0, 1))[neighbours]  # the index past the end stands for no neighbour
    return np.where(neighbour_snr > snr[:, None], distance, np.inf).min(1)


def _tabulate(sources: list[Source], fluxes: NDArray, segments: NDArray, fwhm: float) -> Table:
    """Return the table that `Field` describes."""
    truth = Table(meta={"FWHM": fwhm, "EDGE": EDGE})
    truth["label"] = np.arange(1, len(sources) + 1)
    truth["kind"] = np.array([source.kind for source in sources], str)
    for name in ("x", "y", "radius", "snr"):
        truth[name] = np.array([getattr(source, name) for source in sources], float)
    truth["flux"] = fluxes

    places = np.column_stack([truth["x"], truth["y"]])
    snr = np.asarray(truth["snr"])
    px, py = np.rint(places.T).astype(int)
    truth["px"], truth["py"] = px, py
    truth["gap"] = gaps(places, snr) / fwhm
    truth["visible"] = segments[py, px] == truth["label"]

    height, width = segments.shape
    inside = (px >= EDGE) & (px < width - EDGE) & (py >= EDGE) & (py < height - EDGE)
    distinct = truth["visible"] & (truth["gap"] >= TARGET_GAP)
    truth["target"] = distinct & inside & (snr >= TARGET_SNR) & (truth["kind"] != "artefact")
    return truth
