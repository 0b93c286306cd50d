"""How smooth the annotator is on a 4,000-pixel image with 5,000 objects or more. It writes the manual's screenshot."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import common  # isort: skip
import chromium
import numpy as np
from astropy.io import fits
from selenium.webdriver import ActionChains

from astro_cgo.simulate import Survey, simulate_field

FRAMES = """
const [kind, done] = arguments, canvas = document.querySelector("canvas"), times = [];
const box = canvas.getBoundingClientRect();
const at = (i) => ({ clientX: box.x + 300 + 2 * i, clientY: box.y + 300 + i, pointerId: 1, cancelable: true });
if (kind === "pan") canvas.onpointerdown(Object.assign(at(0), { offsetX: 300, offsetY: 300, button: 1 }));
(function frame(time) {
  const i = times.push(time);
  if (kind === "pan") canvas.dispatchEvent(new PointerEvent("pointermove", at(i)));
  else canvas.dispatchEvent(new WheelEvent("wheel", { ...at(0), deltaY: -10 }));
  if (i < 120) return requestAnimationFrame(frame);
  canvas.onpointerup();
  done(times.slice(2).map((value, j) => value - times[j + 1]));
})();
"""
SAVE = """
const done = arguments[0], start = performance.now(), status = document.querySelector("#status");
for (const key of "n]") document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
(function wait() { status.textContent === "Saved" ? done(performance.now() - start) : setTimeout(wait); })();
"""


@contextmanager
def annotating(folder, name, image, reference, *options):
    for file, data in (("image.fits", image), ("deeper.fits", reference)):
        fits.writeto(folder / file, data, overwrite=True)
    line = [sys.executable, "-m", "astro_cgo", "annotate", "image.fits", "--reference", "deeper.fits", *options]
    start = time.perf_counter()
    with subprocess.Popen([*line, "-o", name, "--no-browser", "-q"], cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            with chromium.start(folder / f"{name}.profile") as driver:
                driver.get(server.stdout.readline().decode())
                while driver.find_element("id", "status").text != "Saved":
                    time.sleep(0.05)
                print(f"{driver.find_element('id', 'count').text}; ready in {time.perf_counter() - start:.1f} s")
                time.sleep(1)
                yield driver
        finally:
            server.terminate()


def main(folder):
    def shallower(data):
        return data + np.random.default_rng(0).normal(0, 2, data.shape).astype("f4")

    deep = np.tile(simulate_field(Survey(galaxies=900), (1000, 1000), seed=3).data, (1, 4, 4))
    with annotating(folder, "large.json", shallower(deep), deep) as driver:
        for kind in ("pan", "zoom", "pan"):
            times = driver.execute_async_script(FRAMES, kind)
            print(f"{kind}: {np.median(times):.0f} ms a frame, and {np.percentile(times, 95):.0f} ms for 1 in 20")
        print(
            f"from a key to the saved file: {np.median([driver.execute_async_script(SAVE) for _ in range(9)]):.0f} ms"
        )

    deep = simulate_field("nearby", (340, 360), seed=14).data
    with annotating(folder, "labels.json", shallower(deep), deep, "--detector", "hybrid", "--bands", "g,r,i") as driver:
        canvas, actions = driver.find_element("tag name", "canvas"), ActionChains(driver)
        actions.send_keys("c").move_to_element_with_offset(canvas, -350, -20).click_and_hold().move_by_offset(420, 320)
        actions.release().send_keys("v" + 22 * "n" + "f").pause(1).perform()
        driver.save_screenshot(common.ROOT / "docs" / "annotator.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
