"""Pictures of a result: a colour composite, with the outlines of the segments."""

import re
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

SIDE = 1300  # the most pixels along a side of the picture
DPI = 150
AXIS_NAMES = {"pos.eq.ra": "Right ascension", "pos.eq.dec": "Declination"}
AXIS_NAMES |= {"pos.galactic.lon": "Galactic longitude", "pos.galactic.lat": "Galactic latitude"}
BLACK, SOFTENING = -1.5, 6.0  # in sigmas: where the stretch starts, and where it turns logarithmic
# The wavelengths, in microns, that put common bands in order from blue to red.
WAVELENGTHS = {"fuv": 0.15, "nuv": 0.23, "u": 0.36, "b": 0.44, "g": 0.48, "v": 0.55, "r": 0.63, "vis": 0.72}
WAVELENGTHS |= {"i": 0.77, "z": 0.89, "y": 1.0, "j": 1.25, "h": 1.65, "k": 2.2, "ks": 2.15}


def _wavelength(name: str) -> float | None:
    word = re.split(r"[_\W]", name.lower())[-1].removesuffix("2")
    if number := re.fullmatch(r"f(\d{3})[wmn]", word):
        return float(number[1]) / (1000 if number[1] > "444" or number[1] == "435" else 100)
    return WAVELENGTHS.get(word)


def blue_to_red(names: list[str]) -> list[int]:
    """Return the order of some bands by wavelength, or as they are if a name does not tell."""
    known = all(map(_wavelength, names))
    return sorted(range(len(names)), key=lambda index: known and (_wavelength(names[index]) or 0))


def hue_shares(count: int) -> NDArray:
    """Return how much each of some bands, from blue to red, adds to red, green and blue."""
    distance = np.abs(np.linspace(0, 2, count) - np.array([[2], [1], [0]]))
    return (1 - distance + distance.min(1, keepdims=True)).clip(0).astype(np.float32)


def _shown_bands(measurements: Measurements) -> list[NDArray]:
    bands = [band for band in measurements.bands if not band.blank]
    return [bands[index].data for index in blue_to_red([band.name for band in bands])] or [measurements.detection]


def composite(bands: list[NDArray], binning: int) -> NDArray:
    """Return an RGB picture: the hue comes from the bands, and the brightness from their sum (Lupton et al. 2004)."""
    planes = [_in_sigmas(data, binning) for data in bands]
    light = sum(planes) / len(planes) ** 0.5
    top = max(quantile(thin(light.ravel(), 1 << 16), 0.9995), 30)
    brightness = np.arcsinh((light.clip(BLACK) - BLACK) / SOFTENING) / np.float32(np.arcsinh(top / SOFTENING))

    # Bands are scaled so that the typical bright source is white, and the sky is kept grey.
    shares = hue_shares(len(planes))
    rgb = np.einsum("cb,byx->cyx", shares, np.array(planes))
    bright = thin(np.flatnonzero(light > 10))
    typical = np.median(rgb.reshape(3, -1)[:, bright] / light.take(bright), 1) if len(bright) else shares.sum(1)
    rgb = rgb.clip(0) / typical.clip(0.05 * typical.max())[:, None, None] + 6
    rgb *= brightness / rgb.mean(0)
    rgb /= np.maximum(rgb.max(0), 1)
    return np.ascontiguousarray((255 * rgb).astype(np.uint8).transpose(1, 2, 0))


def _in_sigmas(data: NDArray, binning: int) -> NDArray:
    sample = thin(data.ravel(), 1 << 14)
    unit = float(np.abs(sample[np.isfinite(sample)]).max(initial=0)) or 1.0
    plane = (data / unit).astype(np.float32, copy=False)
    plane[np.isnan(plane)] = 0
    plane = shrink(plane, binning)
    sample = thin(plane.ravel(), 1 << 14)
    return plane / np.float32(max(level_and_scatter(sample[sample != 0])[1], 1e-6))


def picture(measurements: Measurements, *, outlines: bool, shown: float = SIDE) -> tuple[NDArray, float]:
    """Return the RGB picture, and how many of the image's pixels one of its own spans.

    A small image is enlarged towards the size at which it is ``shown``, so that outlines are thin but visible.
    """
    labels = measurements.segments.labels
    if labels.size == 0:
        raise ValueError("an image with no pixels cannot be drawn")
    binning, zoom = -(-max(labels.shape) // SIDE), max(int(min(shown, SIDE)) // max(labels.shape), 1)
    rgb = composite(_shown_bands(measurements), binning).repeat(zoom, 0).repeat(zoom, 1)
    if outlines:
        labels = labels[::binning, ::binning].repeat(zoom, 0).repeat(zoom, 1)
        padded = np.pad(labels, 1, mode="edge")
        edge = (padded[:-2, 1:-1] != labels) | (padded[2:, 1:-1] != labels)
        edge |= (padded[1:-1, :-2] != labels) | (padded[1:-1, 2:] != labels)
        edge &= labels > 0
        palette = colormaps["Set3"](np.arange(12), bytes=True)[:, :3]
        rgb[edge] = palette[labels[edge].astype(np.int64) * 5 % 12]
    return rgb, binning / zoom


def draw(measurements: Measurements, ax: Any = None, *, outlines: bool = True) -> Any:
    """Draw on some axes, or on those of a new pyplot figure, and return them."""
    if ax is None:
        from matplotlib import pyplot

        ax = _add_axes(
            pyplot.figure(figsize=(8, 8)), measurements.detection.shape, measurements.wcs, _title(measurements)
        )
    rgb, scale = picture(measurements, outlines=outlines, shown=1.5 * max(ax.bbox.size))
    height, width = measurements.detection.shape
    ax.imshow(rgb, origin="lower", extent=(-0.5, rgb.shape[1] * scale - 0.5, -0.5, rgb.shape[0] * scale - 0.5))
    ax.set(xlim=(-0.5, width - 0.5), ylim=(-0.5, height - 0.5))
    return ax


def _title(measurements: Measurements) -> str:
    names = f" in {', '.join(measurements.names)}" if all(measurements.names) else ""
    return f"{len(measurements.segments.seed)} sources{names}"


def _add_axes(figure: Figure, size: tuple[int, ...], wcs: Any, title: str) -> Any:
    """Size the figure to the image, and give it axes with room for their labels."""
    shape = np.array(size)
    height, width = np.maximum(shape / shape.max(), 0.2) * (figure.get_figwidth() - 1.45)
    figure.set_size_inches(width + 1.45, height + 1.1)
    box = (1.2 / (width + 1.45), 0.65 / (height + 1.1), width / (width + 1.45), height / (height + 1.1))
    ax = figure.add_axes(box, projection=wcs)
    if wcs is None:
        ax.set(xlabel="x (pixels)", ylabel="y (pixels)")
    else:
        for axis, kind in zip(ax.coords, wcs.world_axis_physical_types, strict=True):
            axis.set_axislabel(AXIS_NAMES.get(kind, kind))
            axis.set_ticklabel(size=9, exclude_overlapping=True)
    ax.set_title(title[:90], parse_math=False, y=1.0)
    return ax


def save_preview(measurements: Measurements, path: Path) -> None:
    """Write the picture as a PNG file, without pyplot."""
    _save(
        *picture(measurements, outlines=True),
        measurements.detection.shape,
        measurements.wcs,
        _title(measurements),
        path,
    )


def save_overview(binned: NDArray, binning: int, shape: tuple[int, ...], wcs: Any, title: str, path: Path) -> None:
    """Write a picture of a mosaic, from its binned detection image."""
    _save(composite([binned], 1), binning, shape, wcs, title, path)


def _save(rgb: NDArray, scale: float, shape: tuple[int, ...], wcs: Any, title: str, path: Path) -> None:
    """Draw the axes alone and paste the picture into them, which takes a third of the time of imshow."""
    figure = Figure(figsize=(SIDE / DPI + 1.45, 1), dpi=DPI)
    canvas, ax = FigureCanvasAgg(figure), _add_axes(figure, shape, wcs, title)
    ax.set(xlim=(-0.5, shape[1] - 0.5), ylim=(-0.5, shape[0] - 0.5), aspect="equal")
    canvas.draw()
    page = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    left, bottom, right, top = (round(edge) for edge in ax.bbox.extents)
    shown = (0, len(rgb) - shape[0] / scale, shape[1] / scale, len(rgb))
    size = max(right - left, 1), max(top - bottom, 1)
    page.paste(Image.fromarray(rgb[::-1]).resize(size, Image.Resampling.NEAREST, shown), (left, page.height - top))
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", SIGNATURE)
    page.save(path, format="png", compress_level=1, pnginfo=text)
