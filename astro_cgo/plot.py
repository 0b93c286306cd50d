"""Pictures of a result: a colour composite, with the outlines of the segments."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from ._signature import SIGNATURE
from .catalog.measurements import Measurements
from .image.filters import shrink
from .image.robust import level_and_scatter, quantile, thin
from .image.wavelengths import order_by_wavelength, wavelength_of

SIDE = 1300  # the most pixels along a side of the picture
DPI = 150
SAMPLES = 1 << 14  # pixels on which a band's noise is measured
MAX_TITLE = 90  # characters
# The room around the axes, in inches, for their labels and the title
LEFT_MARGIN = 1.2
BOTTOM_MARGIN = 0.65
TOTAL_MARGINS = (1.45, 1.1)  # of the width, and of the height
MIN_ASPECT = 0.2  # the shorter side of the axes' box over the longer

# The look of the composite, chosen by eye
BLACK = -1.5  # sigmas: where the stretch starts
SOFTENING = 6.0  # sigmas: where it turns logarithmic
WHITE_QUANTILE = 0.9995  # of the pixels: the stretch ends there
MIN_WHITE = 30.0  # sigmas: it ends no lower, so that an empty field stays dark
BRIGHT = 10.0  # sigmas: the pixels above this set the white balance
GREY = 6.0  # sigmas: added to each channel, so that the noise of the sky has no colour
OUTLINE_COLOURS = 12  # those of matplotlib's Set3
OUTLINE_STRIDE = 5  # between the colours of consecutive labels, which are often neighbours

AXIS_NAMES = {"pos.eq.ra": "Right ascension", "pos.eq.dec": "Declination"}
AXIS_NAMES |= {"pos.galactic.lon": "Galactic longitude", "pos.galactic.lat": "Galactic latitude"}


def blue_to_red(names: list[str]) -> list[int]:
    """Return the order of some bands by wavelength, or as they are if a name does not tell."""
    return order_by_wavelength([wavelength_of(name) for name in names])


def hue_shares(count: int) -> NDArray:
    """Return how much each of some bands, from blue to red, adds to red, green and blue."""
    # Bands are spread from 0 to 2, where blue and red lie. The nearest band gives a channel its full weight.
    channels = np.array([[2], [1], [0]])
    distance = np.abs(np.linspace(0, 2, count) - channels)
    return (1 - distance + distance.min(1, keepdims=True)).clip(0).astype(np.float32)


def _shown_bands(measurements: Measurements) -> list[NDArray]:
    bands = [band for band in measurements.bands if not band.blank]
    if not bands:  # a stored result has only its detection image
        return [measurements.detection]
    return [bands[index].data for index in blue_to_red([band.name for band in bands])]


def composite(bands: list[NDArray], binning: int) -> NDArray:
    """Return an RGB picture: the hue comes from the bands, and the brightness from their sum (Lupton et al. 2004)."""
    planes = [_in_sigmas(data, binning) for data in bands]
    light = sum(planes) / len(planes) ** 0.5
    white = max(quantile(thin(light.ravel(), 4 * SAMPLES), WHITE_QUANTILE), MIN_WHITE)
    brightness = np.arcsinh((light.clip(BLACK) - BLACK) / SOFTENING) / np.float32(np.arcsinh(white / SOFTENING))

    # The channels are scaled so that the typical bright source is white.
    shares = hue_shares(len(planes))
    rgb = np.einsum("cb,byx->cyx", shares, np.array(planes))
    bright = thin(np.flatnonzero(light > BRIGHT))
    typical = np.median(rgb.reshape(3, -1)[:, bright] / light.take(bright), 1) if len(bright) else shares.sum(1)
    balance = typical.clip(0.05 * typical.max())  # a channel with next to no light is not raised without limit
    rgb = rgb.clip(0) / balance[:, None, None] + GREY

    # A pixel too bright to show keeps its hue.
    rgb *= brightness / rgb.mean(0)
    rgb /= np.maximum(rgb.max(0), 1)
    return np.ascontiguousarray((255 * rgb).astype(np.uint8).transpose(1, 2, 0))


def _in_sigmas(data: NDArray, binning: int) -> NDArray:
    """Return a sky-subtracted band, binned, in units of its noise and with 0 where it has no data."""
    sample = thin(data.ravel(), SAMPLES)
    scale = float(np.abs(sample[np.isfinite(sample)]).max(initial=0)) or 1.0  # brings any unit within float32
    plane = (data / scale).astype(np.float32, copy=False)
    plane[np.isnan(plane)] = 0
    plane = shrink(plane, binning)
    sample = thin(plane.ravel(), SAMPLES)
    _, noise = level_and_scatter(sample[sample != 0])
    return plane / np.float32(max(noise, 1e-6))


def picture(measurements: Measurements, *, outlines: bool, shown: float = SIDE) -> tuple[NDArray, float]:
    """Return the RGB picture, and how many of the image's pixels one of its own spans.

    A small image is enlarged towards the size at which it is ``shown``, so that outlines are thin but visible.
    """
    labels = measurements.segments.labels
    if labels.size == 0:
        raise ValueError("an image with no pixels cannot be drawn")
    longer_side = max(labels.shape)
    binning = -(-longer_side // SIDE)
    zoom = max(int(min(shown, SIDE)) // longer_side, 1)
    rgb = composite(_shown_bands(measurements), binning).repeat(zoom, 0).repeat(zoom, 1)
    if outlines:
        _draw_outlines(rgb, labels[::binning, ::binning].repeat(zoom, 0).repeat(zoom, 1))
    return rgb, binning / zoom


def _draw_outlines(rgb: NDArray, labels: NDArray) -> None:
    """Colour the pixels of each segment that share a side with another label."""
    padded = np.pad(labels, 1, mode="edge")
    edge = (padded[:-2, 1:-1] != labels) | (padded[2:, 1:-1] != labels)
    edge |= (padded[1:-1, :-2] != labels) | (padded[1:-1, 2:] != labels)
    edge &= labels > 0
    palette = colormaps["Set3"](np.arange(OUTLINE_COLOURS), bytes=True)[:, :3]
    rgb[edge] = palette[labels[edge].astype(np.int64) * OUTLINE_STRIDE % OUTLINE_COLOURS]


def draw(measurements: Measurements, ax: Any = None, *, outlines: bool = True) -> Any:
    """Draw on some axes, or on those of a new pyplot figure, and return them."""
    height, width = measurements.detection.shape
    if ax is None:
        from matplotlib import pyplot

        ax = _add_axes(pyplot.figure(figsize=(8, 8)), (height, width), measurements.wcs, _title(measurements))
    rgb, scale = picture(measurements, outlines=outlines, shown=1.5 * max(ax.bbox.size))
    ax.imshow(rgb, origin="lower", extent=(-0.5, rgb.shape[1] * scale - 0.5, -0.5, rgb.shape[0] * scale - 0.5))
    ax.set(xlim=(-0.5, width - 0.5), ylim=(-0.5, height - 0.5))
    return ax


def _title(measurements: Measurements) -> str:
    names = f" in {', '.join(measurements.names)}" if all(measurements.names) else ""
    return f"{len(measurements.segments.seed)} sources{names}"


def _add_axes(figure: Figure, shape: tuple[int, ...], wcs: Any, title: str) -> Any:
    """Size the figure to the image, and give it axes with room for their labels."""
    longer_side = figure.get_figwidth() - TOTAL_MARGINS[0]
    height, width = np.maximum(np.array(shape) / max(shape), MIN_ASPECT) * longer_side
    figure_width, figure_height = width + TOTAL_MARGINS[0], height + TOTAL_MARGINS[1]
    figure.set_size_inches(figure_width, figure_height)
    box = (LEFT_MARGIN / figure_width, BOTTOM_MARGIN / figure_height, width / figure_width, height / figure_height)
    ax = figure.add_axes(box, projection=wcs)
    if wcs is None:
        ax.set(xlabel="x (pixels)", ylabel="y (pixels)")
    else:
        for axis, kind in zip(ax.coords, wcs.world_axis_physical_types, strict=True):
            axis.set_axislabel(AXIS_NAMES.get(kind, kind))
            axis.set_ticklabel(size=9, exclude_overlapping=True)
    ax.set_title(title[:MAX_TITLE], parse_math=False, y=1.0)
    return ax


def save_preview(measurements: Measurements, path: Path) -> None:
    """Write the picture as a PNG file, without pyplot."""
    rgb, scale = picture(measurements, outlines=True)
    _save(rgb, scale, measurements.detection.shape, measurements.wcs, _title(measurements), path)


def save_overview(binned: NDArray, binning: int, shape: tuple[int, ...], wcs: Any, title: str, path: Path) -> None:
    """Write a picture of a mosaic, from its binned detection image."""
    _save(composite([binned], 1), binning, shape, wcs, title, path)


def _save(rgb: NDArray, scale: float, shape: tuple[int, ...], wcs: Any, title: str, path: Path) -> None:
    """Draw the axes alone and paste the picture into them, which takes a third of the time of imshow."""
    height, width = shape
    figure = Figure(figsize=(SIDE / DPI + TOTAL_MARGINS[0], 1), dpi=DPI)
    canvas = FigureCanvasAgg(figure)
    ax = _add_axes(figure, shape, wcs, title)
    ax.set(xlim=(-0.5, width - 0.5), ylim=(-0.5, height - 0.5), aspect="equal")
    canvas.draw()
    page = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    # Pillow counts rows from the top. The last bins may reach beyond the image, and are cropped.
    left, bottom, right, top = (round(edge) for edge in ax.bbox.extents)
    crop = (0, len(rgb) - height / scale, width / scale, len(rgb))
    size = max(right - left, 1), max(top - bottom, 1)
    fitted = Image.fromarray(rgb[::-1]).resize(size, Image.Resampling.NEAREST, crop)
    page.paste(fitted, (left, page.height - top))
    save_png(page, path)


def save_png(image: Image.Image, path: Path) -> None:
    """Write a picture quickly, with the mark by which a later run knows it as ours."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", SIGNATURE)
    image.save(path, format="png", compress_level=1, pnginfo=text)
