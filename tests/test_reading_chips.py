"""Files that hold several chips of a camera."""

import gc
import pickle

import numpy as np
import pytest
from astropy.io import fits

from astro_cgo import Chips, Observation, read
from astro_cgo.errors import InputError
from astro_cgo.io.reader import read_one
from astro_cgo.io.request import Request

CHIPS = ("S29", "S30", "N4")
SHAPE = (60, 80)


def sky(level, seed=0):
    return np.random.default_rng(seed).normal(level, 1, SHAPE).astype("f4")


@pytest.fixture
def camera(tmp_path, make_wcs):
    """Write a file with one HDU for each of some named images, side by side on the sky."""

    def camera(name, images, *, kind=fits.ImageHDU, step=100, **cards):
        hdus = [fits.PrimaryHDU(header=fits.Header(cards))]
        for chip, image in images.items() if isinstance(images, dict) else images:
            place = CHIPS.index(chip) if chip in CHIPS else len(hdus)
            hdus.append(kind(image, make_wcs(centre=(step * place, 0)).to_header(), name=chip or None))
        fits.HDUList(hdus).writeto(tmp_path / name)
        return tmp_path / name

    return camera


@pytest.fixture
def exposure(camera):
    """Write an image, a weight and a quality file, in which each chip has values of its own."""

    def exposure(band):
        images = {chip: sky(100 * number) for number, chip in enumerate(CHIPS, 1)}
        weights = {chip: np.full(SHAPE, 1 / number**2, "f4") for number, chip in enumerate(CHIPS, 1)}
        flags = {chip: np.zeros(SHAPE, "i4") for chip in CHIPS}
        for number, chip in enumerate(CHIPS, 1):
            flags[chip][0, number] = 1
        return [
            camera(f"c4d_1_ooi_{band}.fits.fz", images, kind=fits.CompImageHDU, FILTER=band),
            camera(f"c4d_1_oow_{band}.fits", dict(reversed(weights.items())), FILTER=band),
            camera(f"c4d_1_ood_{band}.fits", flags, FILTER=band),
        ]

    return exposure


def check_chip(observation, number):
    for band in observation.bands:
        assert np.median(band.data) == pytest.approx(100 * number, abs=0.2)
        assert band.error[5, 5] == pytest.approx(number)
        assert np.argwhere(band.mask).tolist() == [[0, number]]


def test_bands_and_companions_pair_chip_by_chip(exposure):
    files = exposure("g") + exposure("r")
    chips = read(files)
    assert isinstance(chips, Chips)
    assert chips.names == CHIPS
    for number, (_, observation) in enumerate(chips, 1):
        assert observation.names == ["g", "r"]
        assert set(observation.files) == set(files)
        check_chip(observation, number)
    check_chip(chips.read_chip("S29"), 1)
    check_chip(pickle.loads(pickle.dumps(chips)).read_chip("N4"), 3)
    with pytest.raises(InputError, match="no chip 'X'"):
        chips.read_chip("X")
    del chips
    gc.collect()  # a file that was left open would warn here


def test_a_picked_chip_is_picked_from_the_other_files(exposure):
    image, weight, flags = exposure("g")
    for observation in (
        read(f"{image}[S30]", weight, flags),
        read(f"{image}[2]", weight=weight, mask=flags),
        read(f"{image}[s30]", weight, flags, exposure("r")),
    ):
        assert isinstance(observation, Observation)
        check_chip(observation, 2)


def test_unnamed_chips_pair_in_order(camera):
    image = camera("a.fits", [("", sky(100)), ("", sky(200))])
    weight = camera("a.weight.fits", [("", np.full(SHAPE, value)) for value in (1, 0.25)])
    for chips in (read(image, weight), read(image, weight=weight)):
        assert [(name, chip.names, chip.bands[0].error[0, 0]) for name, chip in chips] == [
            ("1", ["a"], 1),
            ("2", ["a"], 2),
        ]


def test_chips_are_known_from_headers_and_refused_where_one_image_is_needed(exposure):
    files = exposure("g")
    with Request(files).open() as plan:
        assert plan.chips == CHIPS
    with Request(f"{files[0]}[N4]").open() as plan:
        assert plan.chips == ()
    with pytest.raises(InputError, match=r"3 chips.*c4d_1_ooi_g.fits.fz\[S29\]"):
        read_one(Request(files))


def test_one_footprint_is_bands_or_exposures(camera):
    assert read(camera("a.fits", {"W1": sky(0), "W2": sky(0, 1)}, step=3)).names == ["W1", "W2"]
    with pytest.raises(InputError, match="exposures of one field"):
        read(camera("b.fits", [("SCI", sky(0)), ("SCI", sky(0, 1))], step=3, FILTER="g"))


def test_files_with_different_chips(camera):
    files = [
        camera(f"{name}.fits", {chip: sky(0) for chip in chips}) for name, chips in (("g", CHIPS), ("r", CHIPS[:2]))
    ]
    with pytest.raises(InputError, match=r"r.fits has no chip to pair with g.fits\[N4\]"):
        read(files)


@pytest.mark.parametrize(
    ("section", "kept"),
    [
        ("[5:70,1:58]", np.s_[:58, 4:70]),
        ("[70:5, 58:1]", np.s_[:58, 4:70]),
        ("[9:88,1:60]", np.s_[:]),  # left over from before the frame was trimmed
        ("[1:20,1:20]", np.s_[:]),  # left over from one chip of a mosaic
        ("UNKNOWN", np.s_[:]),
    ],
)
def test_overscan_is_masked(save, section, kept):
    (band,) = read(save("a.fits", sky(100), DATASEC=section)).bands
    expected = np.ones(SHAPE, bool)
    expected[kept] = False
    assert np.array_equal(np.zeros(SHAPE, bool) if band.mask is None else band.mask, expected)


def test_four_real_amplifiers(shared):
    chips = read(shared / "real/other_skies/mef_raw_test_frame.fits")
    assert chips.names == ("1", "2", "3", "4")
    for _, observation in chips:
        assert np.count_nonzero(~observation.bands[0].mask) == 512 * 512
