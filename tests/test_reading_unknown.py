"""Files of archives that nothing describes, where the pixels must decide."""

import itertools

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from astro_cgo import read
from astro_cgo.errors import InputError

SHAPE = (400, 440)
Y, X = np.indices(SHAPE)
SIGMA = 3.0
DEPTH = np.where(X < 190, 1.0, 0.25)


def noise(seed):
    return np.random.default_rng(seed).standard_normal(SHAPE)


def stars(count=60, width=1.7, seed=0, brightest=300):
    """Return the light of stars whose peaks are from 10 times the noise up."""
    rng = np.random.default_rng(seed)
    points = np.zeros(SHAPE)
    points[rng.integers(10, 390, count), rng.integers(10, 430, count)] = np.geomspace(10, brightest, count)
    return ndimage.gaussian_filter(points, width) * 2 * np.pi * width**2 * SIGMA


LIGHT = stars()
IMAGE = LIGHT + SIGMA * noise(1)
UNEVEN = LIGHT + SIGMA * noise(1) / DEPTH**0.5
ON_SOURCE = LIGHT > 1.5 * SIGMA
HOT = noise(2) > 3
COLUMN = X == 77


def masked(observation):
    mask = observation.bands[0].mask
    return np.zeros(SHAPE, bool) if mask is None else mask


@pytest.mark.parametrize("width", [0.8, 1.7, 4.0])
@pytest.mark.parametrize("count", [3, 60, 600])
@pytest.mark.parametrize("outline", ["isophote", "grown", "labels"])
def test_a_bit_on_the_sources_marks_detections(save, width, count, outline):
    light = stars(count if width < 4 else count // 4 + 2, width)
    detected = light > 1.5 * SIGMA
    if outline == "grown":
        detected = ndimage.binary_dilation(detected, iterations=2)
    marks = ndimage.label(detected)[0] if outline == "labels" else detected
    image = 100 + light + SIGMA * noise(1) + 500 * HOT
    observation = read(save("a.fits", [("SCI", image), ("DQ", (8 * marks + HOT + 2 * COLUMN).astype("i4"))]))
    assert_array_equal(masked(observation), HOT | COLUMN)
    assert "mark detections" in observation.notes[-1]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_a_plain_mask_on_the_sources(save, dtype):
    image, mask = save("a.fits", IMAGE), save("a_mask.fits", ON_SOURCE.astype(dtype))
    assert not masked(read(image, mask)).any()
    with pytest.raises(InputError, match="--bad-bits -1"):
        read(image, mask=mask)
    obeyed = read(image, mask=mask, bad_bits=-1)
    assert_array_equal(masked(obeyed), ON_SOURCE)
    assert "of the sources" in obeyed.notes[-1]


def test_a_bit_on_the_brighter_sources_alone(save):
    bright = ndimage.binary_dilation(LIGHT > 100 * SIGMA, iterations=5)
    assert_array_equal(masked(read(save("a.fits", [("SCI", IMAGE), ("FLAGS", 4 * bright + HOT)]))), HOT)


def test_a_band_with_no_sources_follows_the_others(save):
    files = save("a_u.fits", noise(7)), save("a_r.fits", IMAGE), save("a_flags.fits", 4 * ON_SOURCE + HOT)
    for band in read(files).bands:
        assert_array_equal(band.mask, HOT)


def test_a_bit_on_one_diffuse_galaxy(save):
    galaxy = 15 * np.exp(-0.5 * ((X - 220) ** 2 + (Y - 200) ** 2) / 12**2)
    planes = [("SCI", galaxy + SIGMA * noise(1)), ("FLAGS", 4 * (galaxy > SIGMA) + HOT)]
    assert_array_equal(masked(read(save("a.fits", planes))), HOT)


def test_the_pixels_overrule_an_archives_bits(save):
    planes = [("SCI", IMAGE), ("DQ", 4096 * ON_SOURCE + 16 * HOT)]
    assert_array_equal(masked(read(save("a.fits", planes, TELESCOP="HST"))), HOT)


DEFECTS = {
    "cosmic rays": ndimage.binary_dilation(noise(3) > 2.9, np.ones((2, 5))),
    "hot clusters": ndimage.binary_dilation(noise(3) > 3.7, np.ones((4, 4))),
    "a trail": abs(Y - 0.6 * X - 40) < 3,
    "an edge": X < 150,
    "the brightest stars": ndimage.binary_dilation(LIGHT > 200 * SIGMA, iterations=8),
    "saturated cores": LIGHT > 100 * SIGMA,
}


@pytest.mark.parametrize("kind", DEFECTS)
@pytest.mark.parametrize("given", [False, True])
def test_defects_stay_masked(save, kind, given):
    bad = DEFECTS[kind]
    image = save("a.fits", IMAGE + (0 if ("st" in kind and "clusters" not in kind) or "cores" in kind else 200) * bad)
    values = bad.astype("i2") if kind == "the brightest stars" else 4 * bad + HOT
    mask = save("a_mask.fits", values)
    assert_array_equal(masked(read(image, mask=mask) if given else read(image, mask)), values != 0)


@pytest.mark.parametrize("blank", [0, np.nan])
@pytest.mark.parametrize("given", [False, True])
def test_a_mask_in_which_one_is_good(save, given, blank):
    image, mask = save("a.fits", IMAGE), save("a_mask.fits", np.where(X < 3, blank, 1.0))
    assert_array_equal(masked(read(image, mask=mask) if given else read(image, mask)), X < 3)


@pytest.mark.parametrize("good", [X > 120, ~ON_SOURCE], ids=["most", "the sky"])
def test_a_mask_that_is_ambiguous(save, good):
    with pytest.raises(InputError, match="--bad-bits"):
        read(save("a.fits", IMAGE), save("a_mask.fits", good.astype("u1")))


def test_a_mask_over_padding_is_no_surprise(save):
    padding = X > 150
    files = save("a.fits", np.where(padding, 0, IMAGE)), save("a_mask.fits", padding.astype("u1"))
    assert_array_equal(masked(read(files)), padding)


NOISE_PLANES = {
    "weight": 1e4 * DEPTH,
    "noisy weight": DEPTH * (1 + 0.02 * noise(4)),
    "coverage": (8 * DEPTH).astype("i2"),
    "error": SIGMA / DEPTH**0.5,
    "noisy error": np.sqrt(SIGMA**2 / DEPTH + LIGHT / 5) * (1 + 0.02 * noise(4)),
    "variance": SIGMA**2 / DEPTH + LIGHT / 5,
    "variance from the image": SIGMA**2 / DEPTH + UNEVEN / 50,
    "inverse variance": 1 / (SIGMA**2 / DEPTH + LIGHT / 5),
}


@pytest.mark.parametrize("kind", NOISE_PLANES)
@pytest.mark.parametrize("layout", ["files", "first", "unnamed", "beside SCI", "cube", "two bands"])
@pytest.mark.parametrize("sky", [0, 500])
def test_a_noise_plane_under_an_unknown_name(save, kind, layout, sky):
    plane, image = NOISE_PLANES[kind], UNEVEN + sky
    layouts = {
        "files": lambda: [save("tile.fits", image, FILTER="r"), save("tile.xq.fits", plane, FILTER="r")],
        "first": lambda: [save("aa.fits", plane), save("bb.fits", image)],
        "unnamed": lambda: save("a.fits", [("", image), ("", plane)], FILTER="r"),
        "beside SCI": lambda: save("a.fits", [("SCI", image), ("XQ", plane)]),
        "cube": lambda: save("a.fits", np.array([image, plane])),
        "two bands": lambda: [
            save(f"{band}_{end}.fits", data) for band in "gr" for end, data in (("p", image), ("q", plane))
        ],
    }
    bands = read(layouts[layout]()).bands
    assert len(bands) == (2 if layout == "two bands" else 1)
    for band in bands:
        assert_array_equal(band.data, image)
        assert np.median(band.error[:, 200:]) / np.median(band.error[:, :180]) == pytest.approx(2, rel=0.03)


SKYLESS = {
    "constant": np.full(SHAPE, 77.0),
    "flat weight": 1000 + SIGMA * noise(4),
    "flat field": 1 + 0.01 * noise(4),
    "sky model": 100 + 0.01 * X + np.sin(Y / 60),
    "flags": (32 * HOT).astype("i2"),
    "segments": ndimage.label(ON_SOURCE)[0],
    "model": LIGHT,
    "scaled variance": 1000 + 7 * IMAGE,
    "weight with dips": 1e5 / (SIGMA**2 + LIGHT) * (1 + 0.02 * noise(4)),
}


@pytest.mark.parametrize("kind", SKYLESS)
@pytest.mark.parametrize("sky", [0, 500])
def test_any_other_plane_with_no_sky_stops_the_reading(save, kind, sky):
    files = save("tile.fits", IMAGE + sky), save("tile_xq.fits", SKYLESS[kind])
    with pytest.raises(InputError, match=r"tile_xq.fits holds no sky.*--weight.*tile_xq.fits\[0\]"):
        read(files)
    assert len(read(files[0], f"{files[1]}[0]").bands) == 2


SKIES = {
    "empty": 0.01 * noise(5),
    "empty and not subtracted": 480 + SIGMA * noise(5),
    "faint": 20 + 0.02 * LIGHT + noise(5),
    "with the same sky": LIGHT + 500 + SIGMA * noise(5),
    "few photons": np.random.default_rng(5).poisson(0.05 + LIGHT / 100).astype("i2"),
    "oversampled": 40 + LIGHT / 10 + 10 * ndimage.gaussian_filter(noise(5), 4),
    "vignetted": (LIGHT + 5000) * (1 - X / 900) + 30 * noise(5),
    "blank": np.zeros(SHAPE),
}


@pytest.mark.parametrize("kind", SKIES)
@pytest.mark.parametrize(("sky", "cards"), [(0, {}), (500, {}), (500, {"FILTER": "r"})])
def test_any_real_sky_is_a_band(save, kind, sky, cards):
    assert read(save("one.fits", IMAGE + sky, **cards), save("two.fits", SKIES[kind], **cards)).names == ["one", "two"]


def test_a_filter_or_a_name_of_its_own_makes_any_plane_a_band(save):
    flat = SKYLESS["flat field"]
    assert read(save("one.fits", IMAGE, FILTER="r"), save("two.fits", flat, FILTER="NB921")).names == ["r", "NB921"]
    assert read(save("m1_r.fits", IMAGE), save("m1_u.fits", flat)).names == ["u", "r"]


@pytest.mark.parametrize(
    ("image", "other"),
    [
        (("decam_single_epoch/*ooi_z*", 1), ("decam_single_epoch/*oow_z*", 1)),
        (("formats/IMAGE-HDFS*", 1), ("formats/IMAGE-HDFS*", 2)),
        (("formats/*1102*image*", 1), ("formats/*1102*invvar*", 1)),
        (("formats/*dwarf*f105w.fits.gz", 0), ("formats/*dwarf*rms*", 0)),
        (("formats/102018665*", 7), ("formats/102018665*", 9)),
        (("jwst_cosmos_web/F444W/data*", 0), ("jwst_cosmos_web/F444W/noise*", 0)),
        (("hsc_spiral/*_g.fits", 1), ("hsc_spiral/*_g.fits", 3)),
        (("hsc_group/*-g.fits", 1), ("hsc_group/*-g.fits", 3)),
    ],
)
def test_real_noise_planes_without_their_names(shared, save, image, other):
    science, noise_plane = (fits.getdata(next((shared / "real").glob(name)), hdu) for name, hdu in (image, other))
    files = save("aa.fits", science), save("bb.fits", noise_plane)
    try:
        outcome = read(files).notes[-1]
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith("bb.fits holds no sky")


@pytest.mark.parametrize("pattern", ["twomass*/*", "decam*/*ooi*", "ps1_host/*"])
def test_real_bands_without_their_names(shared, save, pattern):
    images = [fits.getdata(path) for path in sorted((shared / "real").glob(pattern))]
    assert len(read(save(f"{index}.fits", image) for index, image in enumerate(images)).bands) == len(images)


# An even plane that shares neither its noise nor its level with a resampled image looks like a deeper exposure.
@pytest.mark.parametrize(
    ("signal", "smoothing", "depth"),
    [
        *itertools.product(["absolute", "positive"], [0, 0.8], [1.0, DEPTH]),
        *(("another exposure", *case) for case in [(0, 1.0), (0, DEPTH), (0.8, DEPTH)]),
    ],
)
@pytest.mark.parametrize("power", [1, 0.5, -1])
def test_a_noise_plane_that_shows_the_sources_is_no_band(save, smoothing, depth, power, signal):
    image = ndimage.gaussian_filter(LIGHT + SIGMA * noise(1) / depth**0.5, smoothing)
    counts = {"absolute": abs(image), "positive": image.clip(0), "another exposure": LIGHT + noise(9)}[signal]
    files = save("a_one.fits", image), save("a_two.fits", (SIGMA**2 / depth + counts / 20) ** power)
    try:
        outcome = len(read(files).bands)
    except InputError as error:
        outcome = "stopped" if "holds no sky" in str(error) else error
    assert outcome in (1, "stopped")


def test_a_weight_that_is_a_variance(save):
    (band,) = read(save("a.fits", UNEVEN), save("a.wt.fits", SIGMA**2 / DEPTH)).bands
    assert_allclose(band.error, SIGMA / DEPTH**0.5)


def test_noise_itself_is_no_error_plane(save):
    (band,) = read(save("a.fits", [("SCI", IMAGE), ("NOISE", noise(4)), ("VAR", 0 * IMAGE + 9)])).bands
    assert (band.error == 3).all()
    assert band.mask is None


def test_unnamed_images_of_different_skies_are_not_stacked(save):
    with pytest.raises(InputError, match="no source in common"):
        read(save("a.fits", [("", IMAGE), ("", stars(seed=9) + SIGMA * noise(5))]))


def section(request, box):
    from astro_cgo.io.request import Request
    from astro_cgo.survey.boxes import Box
    from astro_cgo.survey.sources import FileSource

    return FileSource(Request(**request)).section(Box(*box)).compute(scheduler="sync").bands[0]


def test_every_section_follows_the_decisions_for_the_whole(save):
    pytest.importorskip("dask")
    edge = X < 88
    files = [save("a.fits", UNEVEN), save("a_flag.fits", 2 * ON_SOURCE + edge), save("a_xq.fits", DEPTH)]
    options = {"gain": 2.5, "saturation": 400, "background": save("sky.fits", 0.01 * X)}
    (whole,) = read(files, **options).bands
    assert_array_equal(whole.mask, edge)
    for box in ((0, 100, 0, 80), (100, 400, 60, 300)):
        part = section({"files": files, **options}, box)
        where = np.s_[box[0] : box[1], box[2] : box[3]]
        for name in ("data", "mask", "error", "background"):
            assert_array_equal(getattr(part, name), getattr(whole, name)[where])
    assert part.gain == 2.5
    assert_array_equal(part.saturated, UNEVEN[where] >= 400)


def test_a_mosaic_is_judged_from_a_fixed_number_of_pixels(tmp_path, monkeypatch):
    pytest.importorskip("dask")
    from astro_cgo.io.files import Plane

    for name in ("a.fits", "a_mask.fits"):
        header = fits.Header({"SIMPLE": True, "BITPIX": 8, "NAXIS": 2, "NAXIS1": 28800, "NAXIS2": 28800})
        with open(tmp_path / name, "wb") as file:
            file.write(header.tostring().encode())
            file.truncate(2880 + 28800**2)
    sizes = []
    load = Plane.load
    monkeypatch.setattr(Plane, "load", lambda *args: sizes.append((cube := load(*args)).size) or cube)
    section({"files": sorted(tmp_path.iterdir())}, (0, 10, 0, 10))
    assert 0 < sum(sizes) < 1e7


@pytest.mark.parametrize("background", [[5.0], "array"])
def test_zarr_arrays_take_the_options(tmp_path, background):
    zarr = pytest.importorskip("zarr")
    from astro_cgo.io.request import Request
    from astro_cgo.survey.boxes import Box
    from astro_cgo.survey.sources import ArraySource

    zarr.save_array(tmp_path / "a.zarr", np.array([IMAGE, UNEVEN]))
    zarr.save_array(tmp_path / "sky.zarr", np.full(SHAPE, 5.0))
    background = [tmp_path / "sky.zarr"] if background == "array" else background
    request = Request([tmp_path / "a.zarr"], gain=[2, 3], saturation=400, background=background)
    band = ArraySource.from_zarr(request).section(Box(0, 200, 0, 200)).compute(scheduler="sync").bands[1]
    assert (band.gain, band.background[7, 7]) == (3, 5)
    assert_array_equal(band.saturated, UNEVEN[:200, :200] >= 400)


def test_a_mosaic_with_a_masked_edge_is_searched_as_when_whole(save, command, tmp_path):
    pytest.importorskip("distributed")
    image = np.tile(IMAGE, (2, 3))
    edge = np.indices(image.shape)[1] < image.shape[1] // 5
    files = save("a.fits", image), save("a_mask.fits", edge.astype("u1"))
    counts = []
    for name, options in (("whole", ()), ("tiled", ("--tile", 512, "--workers", 1))):
        assert command("detect", *files, "--alpha", 1e-9, "--no-preview", "-o", tmp_path / name, *options)[0] == 0
        assert not fits.getdata(tmp_path / name / "segmentation.fits")[edge].any()
        counts.append(len(fits.getdata(tmp_path / name / "catalog.fits")))
    assert counts[0] == counts[1] > 200
