"""The kernels that measure the sky, the noise and the PSF, and combine the bands, against slow, obvious versions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, optimize

from astro_cgo import Band, Observation
from astro_cgo._kernels import channels, grids, noise, pixels, sky
from astro_cgo.calibration import psf
from astro_cgo.calibration.blocks import COVERAGE, CURVATURE, MEAN, NOISE, SKY, VARIANCE, empty_grids
from astro_cgo.calibration.calibrate import calibrate
from astro_cgo.calibration.noise import SkySample
from astro_cgo.calibration.parameters import DEFAULTS
from astro_cgo.filtering import significance
from astro_cgo.image import filters
from astro_cgo.image.robust import level_and_scatter, quantile

shapes = pytest.mark.parametrize("shape", [(1, 1), (1, 17), (19, 1), (2, 2), (23, 31), (9, 150)])


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def blocks_of(image):
    result = empty_grids(1, image.shape)[0]
    pixels.measure_blocks(image, result)
    return result


@pytest.mark.parametrize("count", [1, 2, 3, 50, 5000])
@pytest.mark.parametrize("change", [np.positive, np.round, np.sort, np.zeros_like])
def test_quantiles(count, change):
    values = change(normal(count))
    for share in (0, 0.16, 0.5, 1):
        assert quantile(values, share) == np.sort(values)[min(int(share * count), count - 1)]


def test_the_level_and_scatter_ignore_sources_and_nan():
    values = 5 + 2 * normal(20000)
    values[:3000] += 50
    values[::7] = np.nan
    assert level_and_scatter(values) == pytest.approx((5, 2), rel=0.03)
    assert level_and_scatter(values[:3]) == level_and_scatter(values[:0]) == (0, 0)


@shapes
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_first_look_and_the_working_copy(shape, dtype):
    data = np.round(normal((2 * shape[0], shape[1])), 1).astype(dtype)[::-2]
    data[data > 1.5], data[data < -1.5] = np.nan, -np.inf
    known = np.isfinite(data)
    assert pixels.count_values(data) == ((data == 0).sum(), (~known).sum(), data[known].max())
    centre, left, right = data[:, 1:-1], data[:, :-2], data[:, 2:]
    exposed = np.isfinite(centre) & (centre != 0)
    dips = (exposed & (centre < left) & (centre <= right)).sum() + (exposed & (left == 0) & (right == 0)).sum()
    assert pixels.count_minima(data, 1) == (exposed.sum(), dips)
    middle, _, greatest = pixels.typical_values(data, (~known).view("u1"), 1)
    assert (middle, greatest) == pytest.approx((quantile(data[known], 0.5), np.abs(data[known] - middle).max()))
    out = np.empty(shape, "f4")
    assert pixels.rescale(data, 3, 0.5, 1, out) == (data == 1).sum()
    assert_allclose(out, ((data - 3) / 0.5).clip(-1e15), rtol=1e-6)


@shapes
def test_block_means_pass_over_nan(shape):
    image = normal(shape)
    image[image > 1] = np.nan
    found = blocks_of(image)
    for y, x in np.ndindex(found.shape[1:]):
        values = image[8 * y : 8 * y + 8, 8 * x : 8 * x + 8]
        values = values[np.isfinite(values)]
        assert found[COVERAGE, y, x] == len(values) / 64
        assert found[MEAN, y, x] == pytest.approx(values.sum() / max(len(values), 1), abs=1e-5)


def test_block_variance_ignores_a_slope():
    image = 2 * normal((256, 256)) + np.arange(256, dtype=np.float32)
    assert np.nanmean(blocks_of(image)[VARIANCE]) == pytest.approx(4, rel=0.03)


@shapes
def test_rank_filters(shape):
    grid = normal(shape)
    assert_array_equal(filters.dilate(grid), ndimage.maximum_filter(grid, 3))
    band = np.zeros((6, *shape), "f4")
    band[VARIANCE] = np.exp(4 * grid)
    noise.rough_pattern(band, 1e-7, DEFAULTS)
    typical, local = quantile(band[VARIANCE], 0.4), band[VARIANCE]
    for size in ((1, 5), (5, 1)):
        local = ndimage.median_filter(local, size, mode="mirror")
    expected = np.where((local > 2 * typical) | (local < typical / 2), np.maximum(local, typical / 20), typical)
    assert_allclose(band[NOISE] ** 2, expected, rtol=1e-5)
    expected = np.sort(grid, axis=0)
    grids.sort_rows(grid)
    assert_array_equal(grid, expected)


@shapes
def test_smoothing_across_gaps(shape):
    def obvious(weighted, weights, trust=0.02):
        if max(weights.shape) <= 3:
            return np.full_like(weighted, weighted.sum() / max(weights.sum(), 1e-20))
        wider = obvious(filters.shrink(weighted, 2), filters.shrink(weights, 2), trust / 2)
        wider = filters.expand(wider, 2, weights.shape)
        return (filters.smooth(weighted, 1) + trust * wider) / (filters.smooth(weights, 1) + trust)

    weights = (normal(shape, 1) > 1).astype("f4")
    weighted = normal(shape) * weights
    assert_allclose(filters.smooth_across_gaps(weighted, weights, 1), obvious(weighted, weights), atol=1e-5)


@pytest.mark.parametrize("curved", [False, True])
def test_the_sky_and_the_noise_are_recovered_beside_sources(blobs, curved):
    y, x = np.indices((400, 480), "f4") / 240 - 1
    level, sigma = 2 * x - y + curved * 4 * (x * x + y * y), np.where(x > 0.25, 2, 1).astype("f4")
    light = blobs([(100, 100, 20, 12), (300, 250, 200, 2)], x.shape, 0)
    image = (level + light + sigma * normal(x.shape)).astype("f4")
    band, (empty, snr, faint) = blocks_of(image), np.empty((3, 50, 60), "f4")
    sky.first_sky(band, noise.rough_pattern(band, 1e-7, DEFAULTS), DEFAULTS)
    assert band[CURVATURE].any() == curved
    sky.separate_sky(band[None], b"\0", DEFAULTS, empty, snr)
    assert np.abs(band[SKY] - filters.shrink(level, 8)).max() < 0.2
    assert (empty[filters.shrink(light.astype("f4"), 8) > 1].any(), empty.mean() > 0.85) == (False, True)
    noise.find_faint(band, empty, faint)
    noise.noise_pattern(band, faint, 1e-7, DEFAULTS)
    assert_allclose(np.percentile(np.delete(band[NOISE] / sigma[::8, ::8], np.s_[34:40], 1), (2, 98)), 1, atol=0.1)
    sample = SkySample.spread(empty, image.shape, DEFAULTS)
    assert_array_equal(sample.blocks, sample.pixels // 480 // 8 * 60 + sample.pixels % 480 // 8)
    assert (empty.take(sample.blocks).all(), len(set(sample.pixels)) > 15000) == (True, True)
    assert noise.measure_statistics(image, band, *sample, 0.5, DEFAULTS) == pytest.approx((1, 0, 0), abs=0.04)


@shapes
@pytest.mark.parametrize("given", [False, True])
def test_normalising(shape, given):
    image, error = 9 * normal(shape), np.exp(normal(shape, 1))
    level, inverse = np.exp(normal((2, *empty_grids(1, shape).shape[2:]), 2))
    weight = filters.expand(inverse, 8, shape)
    expected = (image - filters.expand(level, 8, shape, extrapolate=True)) * weight
    if given:
        excess = np.maximum(2 * error * weight, 1)
        expected -= expected.clip(-5 * excess, 5 * excess) * (1 - 1 / excess)
    pixels.normalise(image, level, inverse, error if given else None, 2, 5)
    assert_allclose(image, expected.clip(-6), atol=1e-4)


@pytest.mark.parametrize("sigma", [0.8, 1.5, 3.5])
def test_widths(blobs, sigma):
    fits = psf.measure_fwhm(blobs([(35.3, 27.8, 500, sigma)]).astype("f4"), np.array([[3, 4]]), None, DEFAULTS)[1]
    assert fits[0, :3] == pytest.approx((35.3, 27.8, sigma), abs=0.08)


@shapes
def test_combining_bands(shape):
    bands, sigmas, out = 4 * normal((3, *shape)), np.array([1.0, 2.0, 0.5]), np.empty(shape, "f4")
    weights = normal((3, *empty_grids(1, shape).shape[2:]), 1)
    channels.combine(bands, sigmas, weights, 0.9, 0.5, 5, out, 0, shape[0])
    snr = bands / sigmas[:, None, None]
    chi = np.linalg.norm(snr.clip(0), axis=0) - 0.5
    linear = 0.9 * sum(filters.expand(weight, 8, shape) * band for weight, band in zip(weights, snr, strict=True))
    assert_allclose(out, np.maximum(linear, np.minimum(chi, 2 * chi - 5)), atol=1e-4)


@shapes
@pytest.mark.parametrize("factor", [2, 8])
def test_weighing_the_residual(shape, factor):
    image, residual = 4 * normal((2, *shape))
    out, weight = np.empty((3, *filters.shrink(image, factor).shape), "f4"), 4 / (4 + (image - residual) ** 2)
    channels.weigh_residual(image, residual, 2, 5, factor, out, 0, shape[0])
    expected = (residual.clip(-5, 5) * weight, weight, (image - residual) * weight)
    assert_allclose(out, [filters.shrink(plane, factor) for plane in expected], atol=1e-5)


@pytest.mark.parametrize("bands", [2, 9, 100])
@pytest.mark.parametrize("rate", [1e-30, 1e-5, 3e-3])
def test_levels_give_their_rates(bands, rate):
    expected = optimize.brentq(lambda level: significance.chi_rate(level, bands) - rate, 1 + (bands / 2) ** 0.5, 30)
    assert significance.chi_threshold(rate, bands) == pytest.approx(expected, abs=2e-3)
    assert significance.gaussian_rate(significance.gaussian_threshold(rate)) == pytest.approx(rate, rel=2e-3)


@pytest.mark.parametrize("transposed", [False, True])
def test_stripes_are_interpolated_along_their_lines(transposed):
    image, lines, offsets = np.zeros((30, 30)), np.array([0, 7, 29]), normal((3, 3))
    pixels.add_stripes(image, transposed, lines, offsets, 10, 2)
    expected = np.zeros((30, 30))
    expected[lines] = [2 * np.interp(np.arange(30), [4.5, 14.5, 24.5], line) for line in offsets.T]
    assert_allclose(image, expected if transposed else expected.T, atol=0.01)
    with pytest.raises(ValueError, match="off the image"):
        pixels.add_stripes(image, transposed, lines + 1, offsets, 10, 2)


def test_the_parameters_reach_the_kernels(field):
    def calibrated(**changes):
        return calibrate(Observation((Band("", field.data[0]),)), parameters=replace(DEFAULTS, **changes)).bands[0]

    def roughness(blocks):
        return np.diff(blocks, 2).std()

    usual = calibrated()
    assert roughness(calibrated(sky_scale=0.5).block_sky) > 2 * roughness(usual.block_sky)
    assert roughness(calibrated(noise_scale=0.5).block_noise) > 2 * roughness(usual.block_noise)
    assert calibrated(star_min_snr=1e9, default_fwhm=9.0).fwhm == 9 != usual.fwhm
