"""Tests on real sky, beside SEP with a matched filter: sources confirmed in an unseen band, and injected ones."""

import common
import numpy as np
from scipy import ndimage
from sep_matched import MatchedFilter, in_sigmas

import astro_cgo
from astro_cgo.simulate import Survey
from astro_cgo.simulate.field import render_sky

REAL = common.SHARED / "real"
CONFIRMED = 2.0  # sigmas of the filtered Z band
SHIFTS = ((37, 53), (-61, 29), (83, -47), (-43, -71))  # at which the chance rate is measured


def confirm(detectors):
    """Count the sources of ugri that stand out in Z, less the number that would by chance."""
    observation = astro_cgo.read([REAL / "kids_viking" / f"{band}.fits" for band in "ugriZ"])
    *bands, unseen = (band.data for band in observation.bands)
    unseen = in_sigmas(ndimage.gaussian_filter(in_sigmas(unseen), 1.8)) > CONFIRMED

    def confirmed(x, y):
        x, y = np.rint(x).astype(int), np.rint(y).astype(int)
        chance = np.mean([unseen[(y + dy) % len(unseen), (x + dx) % unseen.shape[1]].mean() for dx, dy in SHIFTS])
        return (unseen[y, x].sum() - chance * len(x)) / (1 - chance)

    sep = MatchedFilter(bands, 3.5)
    objects = sep.extract(4.0)[0]
    at_four = confirmed(objects["x"], objects["y"])
    print(f"SEP at 4 sigma: {len(objects)} sources, {at_four:.0f} confirmed")
    for name, detector in detectors.items():
        table = detector.detect(bands).to_table()
        ours = confirmed(table["x_centroid"], table["y_centroid"])
        objects = sep.extract(sep.threshold_for(len(table)))[0]
        theirs = confirmed(objects["x"], objects["y"])
        print(f"{name}: {len(table)} sources, {ours:.0f} confirmed: {ours / theirs:.3f} times SEP's of {len(objects)}")


def inject(detectors, folder, density, rounds):
    """Recover faint stars and galaxies, with each peer set to give as many other detections as the detector."""
    observation = astro_cgo.read(sorted((REAL / folder).glob("*.fits")))
    first = astro_cgo.CGODetector().detect(observation)
    noise = np.median(first.noise, axis=(1, 2))
    cube = np.array([band.data / sigma for band, sigma in zip(observation.bands, noise, strict=True)], np.float32)
    survey = Survey(
        fwhm=tuple(first.fwhm.values()), stars=density / 4, galaxies=density, diffuse=density / 100, giants=0
    )
    skies = [render_sky(survey, cube.shape[1:], np.random.default_rng(seed)) for seed in range(rounds)]

    def count(find):
        """Return the injected sources that have a segment of their own, and the other segments."""
        recovered = others = 0
        for index, sky in enumerate(skies):
            labels, truth = find(index, cube + sky.light), sky.truth
            count = labels.max()
            centres = np.array(ndimage.center_of_mass(labels > 0, labels, np.arange(1, count + 1)))
            held = labels[truth["py"], truth["px"]]
            offset = np.hypot(*(centres[held - 1] - np.column_stack([truth["y"], truth["x"]])).T)
            found = len(np.unique(held[(held > 0) & (offset < 0.75 * truth.meta["FWHM"] + 0.5 * truth["radius"])]))
            recovered, others = recovered + found, others + count - found
        return others, recovered

    filters = [MatchedFilter(cube + sky.light, float(np.median(survey.fwhm))) for sky in skies]
    curves = {
        "SEP": [count(lambda i, _, s=s: filters[i].extract(s)[1]) for s in (6, 5, 4.5, 4, 3.5, 3, 2.5, 2, 1.5, 1.2)],
        "CGODetector": [
            count(lambda _, data, a=a: astro_cgo.CGODetector(alpha=a)(data).data) for a in np.logspace(-9, -3, 7)
        ],
    }
    print(f"{folder}: {sum(len(sky.truth) for sky in skies)} injected")
    for name, detector in detectors.items():
        others, recovered = count(lambda _, data, detector=detector: detector(data).data)
        peers = {
            peer: np.interp(others, *np.transpose(sorted(curve)), np.nan, np.nan) for peer, curve in curves.items()
        }
        print(
            f"  {name}: {recovered} recovered, {others} others; " + ", ".join(f"{k} {v:.0f}" for k, v in peers.items())
        )


if __name__ == "__main__":
    common.shared("score")
    chosen = common.detectors(__doc__)
    confirm(chosen)
    inject(chosen, "kids_viking", 300, 1)
    inject(chosen, "hsc_group", 300, 30)
