"""Labels as COCO JSON, in which a pixel's corner, not its centre, has whole coordinates, and y counts rows."""

import json
import os
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from ..errors import AstroCGOError, InputError, needing
from ..image.limits import check_size
from ..io.headers import read_wcs
from ..io.output_headers import wcs_hdus
from ..io.request import Request
from ..tables.reader import read_text
from .model import CHECKED, KINDS, UNCLASSIFIED, Item, Labels
from .shapes import Ellipse, Polygon, Shape

FORMAT = 1
OURS = "astro_cgo"  # the key of what COCO has no place for
SPELLINGS = {"stars": "star", "galaxies": "galaxy", "artifact": "artefact"}


def to_coco(labels: Labels, folder: Path) -> str:
    """Return the text of a file in ``folder``, to which the image's paths are made relative."""
    ours: dict[str, Any] = {"checked": {key: item.as_json() for key, item in labels.areas.items()}}
    name = ""
    if labels.request is not None:
        request = labels.request.absolute().with_paths(lambda spec: _relative(spec, folder))
        ours |= {"read": {key: value for key, value in vars(request).items() if value is not None}}
        ours["digests"], name = labels.digests, request.files[0]
    if labels.wcs is not None:
        header = wcs_hdus(labels.wcs, labels.shape)[0].header
        ours["wcs"] = [card.image for card in header.cards if not card.keyword.startswith(("CPDIS", "D2IM", "DP"))]
    head = {
        "info": {"description": "Labels of astro_cgo", OURS: {"format": FORMAT}},
        "licenses": [],
        "categories": [{"id": i, "name": kind, "supercategory": "source"} for i, kind in enumerate(KINDS, 1)],
        "images": [{"id": 1, "file_name": name, "height": labels.shape[0], "width": labels.shape[1], OURS: ours}],
    }
    lines = ",\n".join(_annotation(key, item) for key, item in labels.sources.items())
    return f'{json.dumps(head)[:-1]}, "annotations": [\n{lines}\n]}}\n'


def _relative(spec: str, folder: Path) -> str:
    place = Path(spec).parent.resolve() / Path(spec).name
    return (Path(os.path.relpath(place, folder)) if place.drive == folder.drive else place).as_posix()


@lru_cache(maxsize=1 << 17)  # the annotator writes the file anew at each change
def _annotation(key: int, item: Item) -> str:
    left, bottom, right, top = item.shape.bounds
    annotation = {
        "id": key,
        "image_id": 1,
        "category_id": KINDS.index(item.kind) + 1,
        "origin": item.origin,
        "note": item.note,
        "iscrowd": 0,
        "area": round(item.shape.area, 2),
        "bbox": [round(value, 2) for value in (left + 0.5, bottom + 0.5, right - left, top - bottom)],
        "segmentation": [(corners + 0.5).round(2).ravel().tolist() for corners in item.shape.corners],
    }
    return json.dumps(
        annotation | (item.shape.as_json() if isinstance(item.shape, Ellipse) else {}), separators=(",", ":")
    )


def read_coco(path: Path) -> tuple[list[Labels], bool]:
    """Return the labels of each image in a file, and whether it holds nothing that writing them again would drop."""
    try:
        content = json.loads(read_text(path))
        version = (content.get("info") or {}).get(OURS, {}).get("format", 0)
        if version > FORMAT:
            raise InputError(f"it is in label format {version}, from a newer astro_cgo: upgrade")
        names = {category["id"]: str(category["name"]) for category in content.get("categories", [])}
        annotations: dict[Any, list[dict]] = {image["id"]: [] for image in content["images"]}
        for annotation in content["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        images = [_read_image(one, annotations[one["id"]], names, path.resolve().parent) for one in content["images"]]
    except AstroCGOError as error:
        raise type(error)(f"cannot read {path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"cannot read {path}: it is not COCO JSON, or it is damaged ({reason})") from error
    return images, version > 0 and len(images) == 1


def _read_image(image: dict[str, Any], annotations: list[dict], names: dict[Any, str], folder: Path) -> Labels:
    shape, ours = (int(image["height"]), int(image["width"])), image.get(OURS, {})
    check_size("its image", 1, shape[0] * shape[1])
    pairs: list[tuple[Any, Item]] = [(one.get("id"), _read_item(one, names, shape)) for one in annotations]
    pairs += [(int(key), Item.from_json(item | {"kind": CHECKED})) for key, item in ours.get("checked", {}).items()]
    if len({key for key, _ in pairs if type(key) is int and 0 < key < 2**53}) < len(pairs):
        pairs = [(key, item) for key, (_, item) in enumerate(pairs, 1)]
    wcs = None
    if "wcs" in ours:
        wcs = read_wcs(fits.Header.fromstring("\n".join(ours["wcs"]), "\n"), fits.HDUList(), "its image")
    given = ours.get("read") or ({"files": image["file_name"]} if image.get("file_name") else None)
    request = given and Request(**given).with_paths(lambda spec: os.path.normpath(folder / spec))
    return Labels(shape, dict(pairs), wcs, request or None, tuple(ours.get("digests", ())))


def _read_item(annotation: dict[str, Any], names: dict[Any, str], shape: tuple[int, int]) -> Item:
    name = names.get(annotation.get("category_id"), UNCLASSIFIED)
    kind, note = SPELLINGS.get(name.lower(), name.lower()), annotation.get("note", "")
    if kind not in KINDS:
        kind, note = UNCLASSIFIED, note or name
    return Item(_read_shape(annotation, shape), kind, annotation.get("origin", "imported"), note)


def _read_shape(annotation: dict[str, Any], shape: tuple[int, int]) -> Shape:
    if "ellipse" in annotation:
        return Ellipse(*annotation["ellipse"])
    outline = annotation.get("segmentation") or []
    if isinstance(outline, dict):
        return _read_runs(outline, shape)
    if rings := [tuple(np.subtract(ring, 0.5)) for ring in outline if len(ring) >= 6]:
        return Polygon(tuple(rings))
    x, y, width, height = annotation["bbox"]
    return Ellipse(x + width / 2 - 0.5, y + height / 2 - 0.5, width / 2, height / 2)


def _read_runs(runs: dict[str, Any], shape: tuple[int, int]) -> Polygon:
    with needing("annotate", "a run-length mask"):
        from pycocotools import mask
    if tuple(runs["size"]) != shape:
        raise ValueError(f"a mask has the size {runs['size']}, and its image {list(shape)}")
    if isinstance(runs["counts"], list):
        runs = mask.frPyObjects(runs, *shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about its use of NumPy
        pixels = mask.decode(runs)
    x, y, width, height = mask.toBbox(runs).astype(int)
    return Polygon.trace(pixels[y : y + height, x : x + width] > 0, x, y)
