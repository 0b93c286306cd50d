"""Labels, and their files."""

import json
from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
import regions
from astropy.io import fits
from matplotlib.path import Path
from scipy import ndimage

from astro_cgo import CGODetector, read
from astro_cgo.astrometry.grid import Grid
from astro_cgo.errors import InputError, OutputError, TooLargeError
from astro_cgo.evaluate import evaluate
from astro_cgo.io.request import Request
from astro_cgo.labels import Ellipse, Item, Labels, Polygon, read_labels, write_labels

NOTE = "a} tag={star}\ncircle(1,1,9); # \"é\" 5% | 'x' "
ITEMS = {
    1: Item(Ellipse(30.25, 20.5, 12, 5, 30), "galaxy", "edited", NOTE),
    2: Item(Ellipse(32, 21, 2.2, 2.2), "star", "detector"),
    3: Item(Polygon(((60.3, 40.2, 75.4, 42.1, 66.2, 55.7), (5.2, 50.3, 9.7, 50.3, 9.7, 57.4))), origin="added"),
    4: Item(Polygon(((-0.5, -0.5, 50.5, -0.5, 50.5, 63.5, -0.5, 63.5),)), "checked"),
}
LABELS = Labels((64, 80), ITEMS)
FORMAT_1 = """{"info": {"astro_cgo": {"format": 1}}, "categories": [{"id": 1, "name": "star"}],
"images": [{"id": 1, "file_name": "a.fits", "height": 8, "width": 9, "astro_cgo": {"digests": ["ab"],
"read": {"files": ["a.fits"], "weight": ["w.fits"]}, "checked": {"2": {"shape": {"polygon": [[0, 0, 5, 0, 5, 5]]},
"kind": "checked", "origin": "added", "note": ""}}}}], "annotations": [{"id": 1, "image_id": 1, "category_id": 1,
"origin": "edited", "note": "n", "ellipse": [3, 4, 2, 1, 10]}]}"""


@pytest.mark.parametrize("seed", range(8))
def test_polygons_fill_and_trace_exactly(seed):
    rng = np.random.default_rng(seed)
    polygon, image = Polygon((tuple(rng.uniform(-10, 50, 10) + 0.003),)), np.zeros((37, 41), bool)
    box, inside = polygon.pixels(image.shape)
    image[box] = inside
    centres = np.indices(image.shape)[::-1].reshape(2, -1).T
    assert np.count_nonzero(image.ravel() != Path(polygon.corners[0]).contains_points(centres)) <= 1
    mask = ndimage.binary_fill_holes(rng.random(image.shape) > 0.6)
    assert (Labels.from_segmentation(mask).segmentation() == mask).all()


@pytest.mark.parametrize("suffix", ["json", "reg", "fits"])
@pytest.mark.parametrize("items", [ITEMS, {}])
def test_round_trips(tmp_path, make_wcs, suffix, items):
    labels, path = replace(LABELS, items=items, wcs=make_wcs()), tmp_path / f"labels.{suffix}"
    write_labels(labels, path)
    back = read_labels(path, Grid(labels.shape, labels.wcs) if suffix == "reg" else None)
    assert [replace(item, shape=None) for item in back.items.values()] == [
        replace(item, shape=None) for item in items.values()
    ]
    assert suffix == "fits" or back.items == items
    assert (back.segmentation() == labels.segmentation()).all()
    assert (back.checked() == labels.checked()).all()
    assert back.wcs.pixel_to_world(3, 4).separation(labels.wcs.pixel_to_world(3, 4)).arcsec < 1e-3
    with pytest.raises(OutputError, match="exists"):
        write_labels(labels, path)


def test_format_1_opens(tmp_path):
    (tmp_path / "l.json").write_text(FORMAT_1)
    labels = read_labels(tmp_path / "l.json")
    assert (labels.items[1], len(labels.areas)) == (Item(Ellipse(3, 4, 2, 1, 10), "star", "edited", "n"), 1)
    assert labels.request.weight == [str(tmp_path / "w.fits")]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pycocotools_reads_ours_and_we_read_its_masks(tmp_path):
    coco = pytest.importorskip("pycocotools.coco")
    write_labels(LABELS, path := tmp_path / "l.json")
    theirs, segments = coco.COCO(path), LABELS.segmentation()
    assert [theirs.cats[one["category_id"]]["name"] for one in theirs.anns.values()] == [
        "galaxy",
        "star",
        "unclassified",
    ]
    mask, ours = theirs.annToMask(theirs.anns[1]) > 0, np.isin(segments, (1, 2))
    assert (mask & ours).sum() > 0.94 * (mask | ours).sum()
    assert ndimage.center_of_mass(mask) == pytest.approx((20.5, 30.25), abs=0.15)

    runs = theirs.annToRLE(theirs.anns[1])
    annotations = [{"segmentation": runs | {"counts": runs["counts"].decode()}}, {"bbox": [10, 20, 4, 6]}]
    images = [{"id": name, "file_name": f"{name}.png", "height": 64, "width": 80} for name in "ab"]
    content = {"images": images, "annotations": [one | {"image_id": "b", "id": 0} for one in annotations]}
    path.write_text(json.dumps(content), "utf-16")
    first, second = read_labels(path, names=("b.fits",)).items.values()
    assert (Labels((64, 80), {1: first}).segmentation() == mask).all()
    assert second.shape == Ellipse(11.5, 22.5, 2, 3)
    with pytest.raises(InputError, match="2 images"):
        read_labels(path)


def test_regions_as_ds9_saves_them(tmp_path, make_wcs):
    grid, path = Grid((200, 200), make_wcs()), tmp_path / "r.reg"
    path.write_bytes(
        b"# Region file format: DS9 version 4.1\r\nglobal color=green include=1\r\nphysical\r\n"
        b"circle(11,21,3) # tag={Star}\r\nbox(31,31,4,6,0)\r\n# text(5,5) text={x}\r\n"
        b'icrs\r\nellipse(150,2,2",1",0)\r\n'
    )
    circle, box, ellipse = read_labels(path, grid).items.values()
    assert (circle, box.shape.bounds) == (Item(Ellipse(10, 20, 3, 3), "star"), (28, 27, 32, 33))
    assert (*ellipse.shape.centre, ellipse.shape.a, ellipse.shape.b) == pytest.approx((100, 100, 10, 5), abs=0.02)
    write_labels(LABELS, tmp_path / "ours.reg")
    assert regions.Regions.read(tmp_path / "ours.reg")[0].center.xy == (30.25, 20.5)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", "[]", "not COCO"),
        ("a.json", FORMAT_1.replace('"format": 1', '"format": 2'), "newer"),
        ("a.json", FORMAT_1.replace("[3, 4,", "[NaN, 4,"), "not finite"),
        ("a.json", FORMAT_1, "9 x 8 pixels"),
        ("a.reg", "circle(1,1,1)\nsplodge(2,2)", "DS9"),
        ("a.reg", "image\n-circle(1,1,1)", "excluded"),
        ("a.reg", "image\nannulus(5,5,1,2)", "Annulus"),
        ("a.reg", 'fk5\ncircle(1,1,1")', "no WCS"),
        ("a.fits", np.full((64, 80), 0.5), "whole numbers"),
        ("a.fits", np.full((64, 80), 1e30), "whole numbers"),
        ("a.json", FORMAT_1.replace('"height": 8, "width": 9', '"height": -8, "width": -9'), "-9 x -8 pixels"),
        ("a.json", FORMAT_1.replace('"weight": ["w.fits"]', '"bands": 5'), "bands=5"),
        ("a.json", FORMAT_1.replace('"weight": ["w.fits"]', '"gain": ["high"]'), "gain="),
    ],
)
def test_bad_files_name_their_fault(tmp_path, name, content, message):
    (tmp_path / name).write_text(content) if isinstance(content, str) else fits.writeto(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / name, Grid((64, 80), None))


def test_a_results_ellipses_stand_for_its_segments(kind, field):
    result = kind().detect(field.data)
    labels = Labels.from_result(result)
    score = evaluate(result.segmentation, *labels.truth())
    assert (score.f1 > 0.98, score.iou > 0.8) == (True, True)
    assert {item.origin for item in labels.items.values()} == {"detector"}


def test_labels_move_with_their_image(command, save, field, tmp_path):
    (tmp_path / "a").mkdir()
    image = save("a/g.fits", field.data[0])
    labels = save("a/s.fits", CGODetector()(field.data[0]).data)
    assert command("convert", labels, "--image", image, "-o", tmp_path / "a" / "l.json")[0] == 0
    assert "is an input" in command("convert", labels, "--image", image, "-o", image, "--overwrite")[2]
    moved = read_labels((tmp_path / "a").rename(tmp_path / "b") / "l.json")
    assert read(moved.request.files).shape == moved.shape


def foreign_coco(path, annotation, height=4, width=5):
    images = [{"id": 1, "height": height, "width": width}]
    content = {"images": images, "categories": [{"id": 7, "name": " Star "}], "annotations": [annotation]}
    path.write_text(json.dumps(content))
    return path


def test_another_programs_coco_may_hold_numbers_as_text(tmp_path):
    annotation = {"id": 1, "image_id": "1", "category_id": "7", "segmentation": [["1", "1", "3.5", "1", "3", "3"]]}
    (item,) = read_labels(foreign_coco(tmp_path / "a.json", annotation)).items.values()
    assert item == Item(Polygon(((0.5, 0.5, 3, 0.5, 2.5, 2.5),)), "star")


@pytest.mark.parametrize("counts", [[5, 2], [5, 2, 99], [5, -2, 17], [5, 2**32 + 2, 13], "52", "52oooo3", "5o", "5é"])
def test_runs_that_do_not_fit_their_image_are_refused(tmp_path, counts):
    pytest.importorskip("pycocotools")
    annotation = {"image_id": 1, "segmentation": {"size": [4, 5], "counts": counts}}
    with pytest.raises(InputError, match=r"runs of a mask|RLE"):
        read_labels(foreign_coco(tmp_path / "a.json", annotation))


@pytest.mark.parametrize("counts", [[5, 2, 13], "52="])
def test_runs_go_down_the_columns(tmp_path, counts):
    pytest.importorskip("pycocotools")
    annotation = {"image_id": 1, "segmentation": {"size": [4, 5], "counts": counts}}
    segments = read_labels(foreign_coco(tmp_path / "a.json", annotation)).segmentation()
    assert np.argwhere(segments).tolist() == [[1, 1], [2, 1]]


def test_a_huge_image_is_refused_before_it_is_drawn(tmp_path):
    with pytest.raises(TooLargeError):
        read_labels(foreign_coco(tmp_path / "a.json", {"image_id": 1, "bbox": [0, 0, 1, 1]}, 10**6, 10**6))
    with pytest.raises(TooLargeError):
        Labels((10**6, 10**6)).checked()


def test_a_polygon_of_many_corners_fills_as_its_ellipse_does():
    phase = np.linspace(0, 2 * np.pi, 1000)
    polygon = Polygon((tuple(np.column_stack([30 + 20.3 * np.cos(phase), 25 + 10.3 * np.sin(phase)]).ravel()),))
    images = (Labels((50, 60), {1: Item(shape)}).segmentation() for shape in (polygon, Ellipse(30, 25, 20.3, 10.3)))
    assert np.array_equal(*images)


@pytest.mark.parametrize("background", [[1.5, 2.5], ["sky.fits[1]"]])
def test_coco_keeps_every_option_for_reading_the_image(tmp_path, monkeypatch, background):
    monkeypatch.chdir(tmp_path)
    options = {"gain": [2.0, 3.0], "saturation": 6e4, "background": background, "bad_bits": 6, "zero_point": [30]}
    request = Request(["g.fits", "r.fits"], weight=["w.fits"], bands=["g", "r"], grid="g.fits", **options)
    write_labels(replace(LABELS, request=request), "labels/l.json")
    assert str(tmp_path) not in (tmp_path / "labels/l.json").read_text()
    assert read_labels("labels/l.json").request == request.absolute()


def test_a_shape_never_takes_an_angle_for_pixels():
    with pytest.raises(InputError, match="plain numbers"):
        Ellipse(5, 5, 2 * u.arcsec, 1 * u.arcsec)
    with pytest.raises(InputError, match="plain numbers"):
        Polygon([[0, 0, 1, 0, 1, 1] * u.arcsec])
