"""The preview of a camera: a small picture of each chip, side by side."""

import math
from collections.abc import Mapping
from pathlib import Path

from PIL import Image, ImageDraw

from .catalog.measurements import Measurements
from .plot import picture, save_png

SHEET_SIDE = 2000  # about the most pixels along a side of the sheet
GAP = 8  # pixels between the pictures
CAPTION = 20  # pixels above each picture, for the chip's name


def thumbnail(measurements: Measurements, chip_count: int) -> Image.Image:
    """Return a chip's picture with its outlines, at the size that it has among so many."""
    side = SHEET_SIDE // math.ceil(math.sqrt(chip_count))
    rgb, _ = picture(measurements, outlines=True, shown=side)
    image = Image.fromarray(rgb[::-1])
    image.thumbnail((side, side))
    return image


def save_contact_sheet(thumbnails: Mapping[str, Image.Image], counts: Mapping[str, int], path: Path) -> None:
    """Write the chips' pictures in rows, in the order of the file, each under its name and number of sources."""
    width = max(image.width for image in thumbnails.values()) + GAP
    height = max(image.height for image in thumbnails.values()) + GAP + CAPTION
    columns = min(math.ceil(math.sqrt(len(thumbnails) * height / width)), len(thumbnails))
    rows = math.ceil(len(thumbnails) / columns)
    sheet = Image.new("RGB", (columns * width + GAP, rows * height), "white")
    pen = ImageDraw.Draw(sheet)
    for index, (chip, image) in enumerate(thumbnails.items()):
        row, column = divmod(index, columns)
        left, top = GAP + column * width, row * height
        pen.text((left, top + 3), f"{chip}: {counts[chip]} sources", fill="black", font_size=CAPTION - 6)
        sheet.paste(image, (left, top + CAPTION))
    save_png(sheet, path)
