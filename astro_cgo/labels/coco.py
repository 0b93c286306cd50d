"""Labels as COCO JSON, in which a pixel's corner, not its centre, has whole coordinates, and y counts rows."""

import json
import os
import re
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from astropy.io import fits

from .._quiet import own_warning_filters
from ..errors import AstroCGOError, InputError, needing
from ..image.limits import check_size
from ..io.headers import read_wcs
from ..io.output_headers import wcs_hdus
from ..io.request import Request
from ..tables.reader import read_text
from .model import CHECKED, FORMAT, KINDS, UNCLASSIFIED, Item, Labels, is_key, numbered
from .shapes import DECIMALS, Ellipse, Polygon, Shape

OUR_KEY = "astro_cgo"  # under which goes what COCO has no place for
CORNER_OFFSET = 0.5  # COCO's coordinates less ours
SPELLINGS = {"stars": "star", "galaxies": "galaxy", "artifact": "artefact"}
LOOKUP_TABLE_CARDS = ("CPDIS", "D2IM", "DP")  # they refer to distortion tables, which JSON does not hold

# Compressed runs are characters from "0" to "o". Those from "P" on say that the number goes on in the next.
COMPRESSED_RUNS = re.compile(r"[0-o]*[0-O]")


class CocoFile(NamedTuple):
    """The labels of each image in a file, and whether writing them again would keep all that it holds."""

    images: list[Labels]
    rewritable: bool


def to_coco(labels: Labels, folder: Path) -> str:
    """Return the text of a file in ``folder``, to which the image's paths are made relative."""
    head = {
        "info": {"description": "Labels of astro_cgo", OUR_KEY: {"format": FORMAT}},
        "licenses": [],
        "categories": [{"id": i, "name": kind, "supercategory": "source"} for i, kind in enumerate(KINDS, 1)],
        "images": [_image_entry(labels, folder)],
    }
    # The annotations are cached as text, so they are spliced in before the closing brace, one a line.
    annotations = ",\n".join(_annotation(key, item) for key, item in labels.sources.items())
    return f'{json.dumps(head).removesuffix("}")}, "annotations": [\n{annotations}\n]}}\n'


def _image_entry(labels: Labels, folder: Path) -> dict[str, Any]:
    ours: dict[str, Any] = {"checked": {key: item.as_json() for key, item in labels.areas.items()}}
    file_name = ""
    if labels.request is not None:
        request = labels.request.absolute().with_paths(lambda spec: _relative(spec, folder))
        file_name = request.files[0]
        ours["read"] = {name: value for name, value in vars(request).items() if value is not None}
        ours["digests"] = labels.digests
    if labels.wcs is not None:
        header = wcs_hdus(labels.wcs, labels.shape)[0].header
        ours["wcs"] = [card.image for card in header.cards if not card.keyword.startswith(LOOKUP_TABLE_CARDS)]
    height, width = labels.shape
    return {"id": 1, "file_name": file_name, "height": height, "width": width, OUR_KEY: ours}


def _relative(spec: str, folder: Path) -> str:
    path = Path(spec).parent.resolve() / Path(spec).name
    if path.drive != folder.drive:  # Windows has no path from one drive to another
        return path.as_posix()
    return Path(os.path.relpath(path, folder)).as_posix()


@lru_cache(maxsize=2**17)  # the annotator writes the file anew at each change
def _annotation(key: int, item: Item) -> str:
    left, bottom, right, top = item.shape.bounds
    bbox = (left + CORNER_OFFSET, bottom + CORNER_OFFSET, right - left, top - bottom)
    annotation = {
        "id": key,
        "image_id": 1,
        "category_id": KINDS.index(item.kind) + 1,
        "origin": item.origin,
        "note": item.note,
        "iscrowd": 0,
        "area": round(item.shape.area, DECIMALS),
        "bbox": [round(value, DECIMALS) for value in bbox],
        "segmentation": [(corners + CORNER_OFFSET).round(DECIMALS).ravel().tolist() for corners in item.shape.corners],
    }
    if isinstance(item.shape, Ellipse):
        annotation |= item.shape.as_json()
    return json.dumps(annotation, separators=(",", ":"))


def read_coco(path: Path) -> CocoFile:
    """Read a COCO file, of ours or of another program."""
    try:
        return _parse(json.loads(read_text(path)), path.resolve().parent)
    except AstroCGOError as error:
        raise type(error)(f"cannot read {path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"cannot read {path}: it is not COCO JSON, or it is damaged ({reason})") from error


def _parse(content: dict[str, Any], folder: Path) -> CocoFile:
    info = content.get("info") or {}
    version = int(info.get(OUR_KEY, {}).get("format", 0))
    if version > FORMAT:
        raise InputError(f"it is in label format {version}, from a newer astro_cgo: upgrade")

    # Some programs write an id as a number in one place and as text in another.
    class_names = {str(category["id"]): str(category["name"]).strip() for category in content.get("categories", [])}
    annotations: dict[str, list[dict]] = {str(image["id"]): [] for image in content["images"]}
    for annotation in content["annotations"]:
        annotations[str(annotation["image_id"])].append(annotation)
    images = [_read_image(image, annotations[str(image["id"])], class_names, folder) for image in content["images"]]
    return CocoFile(images, rewritable=version > 0 and len(images) == 1)


def _read_image(image: dict[str, Any], annotations: list[dict], class_names: dict[str, str], folder: Path) -> Labels:
    shape = int(image["height"]), int(image["width"])
    if min(shape) < 1:
        raise InputError(f"its image has {shape[1]} x {shape[0]} pixels")
    check_size("its image", 1, shape[0] * shape[1])
    ours = image.get(OUR_KEY, {})

    keys: list[Any] = [annotation.get("id") for annotation in annotations]
    items = [_read_item(annotation, class_names, shape) for annotation in annotations]
    for key, area in ours.get("checked", {}).items():
        keys.append(int(key))
        items.append(Item.from_json(area | {"kind": CHECKED}))
    keys_are_usable = all(map(is_key, keys)) and len(set(keys)) == len(keys)

    wcs = None
    if "wcs" in ours:
        header = fits.Header.fromstring("\n".join(ours["wcs"]), "\n")
        wcs = read_wcs(header, fits.HDUList(), "its image")
    return Labels(
        shape,
        dict(zip(keys, items, strict=True)) if keys_are_usable else numbered(items),
        wcs,
        _read_request(ours.get("read") or {"files": image.get("file_name")}, folder),
        tuple(map(str, ours.get("digests", ()))),
    )


def _read_request(fields: dict[str, Any], folder: Path) -> Request | None:
    """Return how to read the image, with its paths taken from the file's folder, or None if it is not named."""
    if not fields.get("files"):
        return None
    request = Request(**fields).with_paths(lambda spec: os.path.normpath(folder / spec))
    if not request.files:
        return None
    for name, value in fields.items():
        if name in request.specs or value is None:
            continue
        expected: Any = {"bands": str, "bad_bits": int}.get(name, int | float)
        values = value if isinstance(value, list) and name != "bad_bits" else [value]
        if not all(isinstance(one, expected) for one in values):
            raise InputError(f"its image cannot be read with {name}={value!r}")
    return request


def _read_item(annotation: dict[str, Any], class_names: dict[str, str], shape: tuple[int, int]) -> Item:
    name = class_names.get(str(annotation.get("category_id")), UNCLASSIFIED)
    kind = SPELLINGS.get(name.lower(), name.lower())
    note = annotation.get("note", "")
    if kind not in KINDS:  # another program's class survives as the note
        kind = UNCLASSIFIED
        note = note or name
    return Item(_read_shape(annotation, shape), kind, annotation.get("origin", "imported"), note)


def _read_shape(annotation: dict[str, Any], shape: tuple[int, int]) -> Shape:
    """Return the best outline that an annotation has: our ellipse, a mask, polygons, or else the ellipse in its box."""
    if "ellipse" in annotation:
        return Ellipse(*annotation["ellipse"])
    segmentation = annotation.get("segmentation") or []
    if isinstance(segmentation, dict):
        return _read_runs(segmentation, shape)
    rings = [tuple(float(value) - CORNER_OFFSET for value in ring) for ring in segmentation if len(ring) >= 6]
    if rings:
        return Polygon(tuple(rings))
    left, bottom, width, height = map(float, annotation["bbox"])
    return Ellipse(left + width / 2 - CORNER_OFFSET, bottom + height / 2 - CORNER_OFFSET, width / 2, height / 2)


def _read_runs(mask: dict[str, Any], shape: tuple[int, int]) -> Polygon:
    """Outline a run-length mask. The C code of pycocotools trusts the runs, so they are checked here."""
    with needing("annotate", "a run-length mask"):
        from pycocotools import mask as run_lengths
    if tuple(mask["size"]) != shape:
        raise InputError(f"a mask has the size {mask['size']}, and its image {list(shape)}")

    counts = mask["counts"]
    damaged = InputError("the runs of a mask do not cover its image exactly")
    if isinstance(counts, list):
        if not all(type(count) is int and count >= 0 for count in counts) or sum(counts) != shape[0] * shape[1]:
            raise damaged
        mask = run_lengths.frPyObjects(mask, *shape)
    elif not COMPRESSED_RUNS.fullmatch(counts):
        raise damaged

    with own_warning_filters():
        warnings.simplefilter("ignore", DeprecationWarning)  # about its use of NumPy
        pixels = run_lengths.decode(mask)  # which refuses runs that are too long
        if isinstance(counts, str) and run_lengths.encode(pixels)["counts"] != counts.encode():
            raise damaged
    left, bottom, width, height = run_lengths.toBbox(mask).astype(int)
    return Polygon.trace(pixels[bottom : bottom + height, left : left + width] > 0, left, bottom)
