"""The annotator: its server, and its page in Chromium."""

import http.client
import json
import os
import subprocess
import sys
import time
from urllib.parse import urlsplit

import chromium
import numpy as np
import psutil
import pytest

pytest.importorskip("aiohttp")

from astro_cgo import CGODetector, read
from astro_cgo.annotate import Pane, Store
from astro_cgo.annotate.panes import STEPS, TILE, ZERO
from astro_cgo.annotate.store import Change, Conflict
from astro_cgo.astrometry.link import Link
from astro_cgo.calibration.calibrate import calibrate
from astro_cgo.errors import OutputError
from astro_cgo.labels import Ellipse, Item, Labels, Polygon, read_labels

STARS = [(40, 50, 60, 1.6), (90, 30, 40, 1.6), (70, 100, 80, 1.6), (150, 80, 50, 1.6)]
MARKUP = "<img src=x onerror=document.title='run'> {é}"


@pytest.fixture
def files(save, blobs, make_wcs):
    """An image, and a reference that has pixels half as wide and is turned by a quarter."""
    wcs, finer = make_wcs(0.2, (96, 64)), make_wcs(0.1, (200, 200), 90)
    x, y = finer.world_to_pixel(wcs.pixel_to_world(*np.array(STARS)[:, :2].T))
    deep = blobs([(*place, 300, 1.5) for place in zip(x, y, strict=True)], (400, 400))
    return save("image.fits", blobs(STARS, (128, 192)), wcs, FILTER="<b>g</b>"), save("deep.fits", deep, finer)


@pytest.fixture
def start(files, tmp_path):
    """Start the command, and return its process and its address."""
    processes = []

    def start(*more, **options):
        line = [sys.executable, "-m", "astro_cgo", "annotate", files[0], "--reference", files[1], "-q"]
        line += ["-o", tmp_path / "labels.json", *(more or ["--no-browser"])]
        processes.append(subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options))
        return processes[-1], processes[-1].stdout.readline().strip()

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def fetch(url, path, method="GET", body=None, *, token=True):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=30)
    try:
        connection.request(method, path + f"?{address.query}" * token, body)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def until(condition):
    for _ in range(600):
        if value := condition():
            return value
        time.sleep(0.05)
    raise AssertionError("the condition never held")


def test_the_server_answers_only_its_token_and_serves_only_its_own(start, command, files, tmp_path):
    process, url = start()
    assert {link.laddr.ip for link in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
    for path in ("/", "/static/main.js", "/setup", "/items", "/tile/0/0/0/0/0", "/export/json", "/export/fits"):
        assert fetch(url, path)[0] == 200
        assert {fetch(url, path + wrong, token=False)[0] for wrong in ("", "?token=", "?token=%C3%A9")} == {403}
    assert {fetch(url, "/nothing", method, token=False)[0] for method in ("GET", "POST", "PUT", "OPTIONS")} == {403}
    for path in ("/labels.json", "/static/../server.py", "/static/..%2Fserver.py", f"/static/{files[0]}"):
        assert fetch(url, path)[0] == 404

    before = (tmp_path / "labels.json").read_bytes()
    item = Item(Ellipse(1, 1, 1, 1)).as_json()
    faults = [{"shape": {"ellipse": [1, np.nan, 1, 1]}}, {"shape": {"polygon": [[1, 2]]}}, {"kind": "x"}, {"note": 3}]
    for body in ["{", "[1]", *(json.dumps([{"id": 99, "before": None, "after": item | fault}]) for fault in faults)]:
        assert fetch(url, "/items", "POST", body)[0] == 400
    assert "open in another annotator" in command("annotate", files[0], "-o", tmp_path / "labels.json")[2]
    assert (tmp_path / "labels.json").read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")
def test_the_browser_is_not_given_the_token_as_an_argument(start, tmp_path):
    script = tmp_path / "browser"
    script.write_text('#!/bin/sh\necho "$1" > "$0.part" && mv "$0.part" "$0.argument"\n')
    script.chmod(0o700)
    _, url = start("--threads", "1", env=os.environ | {"BROWSER": str(script)})
    until(script.with_suffix(".argument").exists)
    (launcher,) = tmp_path.glob("*.html")
    assert script.with_suffix(".argument").read_text().strip() == launcher.as_uri()
    assert (url in launcher.read_text(), launcher.stat().st_mode & 0o077) == (True, 0)
    fetch(url, "/")
    assert not launcher.exists()


@pytest.mark.parametrize("fault", ["foreign", "damaged", "another image", "name", "apart"])
def test_a_file_that_is_not_these_labels_is_left_alone(command, files, save, blobs, make_wcs, tmp_path, fault):
    path, image, more = tmp_path / "labels.json", files[0], []
    CGODetector().detect(read(image)).write(tmp_path / "out", preview=False)
    assert command("convert", tmp_path / "out", "--image", image, "-o", path)[0] == 0
    if fault == "foreign":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"info": {}}))
    elif fault == "damaged":
        path.write_text(path.read_text()[:-40])
    elif fault == "another image":
        image = save("other.fits", blobs(STARS, (128, 192), seed=5))
    elif fault == "name":
        path = image
    else:
        more = ["--reference", save("far.fits", blobs(STARS), make_wcs(sky=(10, 10)))]
    before, (status, _, error) = path.read_bytes(), command("annotate", image, *more, "-o", path, "--no-browser")
    message = {"foreign": "--from", "name": ".json", "apart": "does not overlap"}.get(fault, fault)
    assert (status, message in error, path.read_bytes()) == (1, True, before)


@pytest.mark.parametrize("level", [-1, 0, 1])
def test_the_reference_is_shown_on_the_images_grid(files, level):
    image, deep = (calibrate(read(path)).require_data() for path in files)
    for pane in (Pane("", image), Pane("", deep, Link.make(image.grid, deep.grid))):
        codes = np.frombuffer(pane.tile(0, level, 0, 0), "<u2").reshape(TILE, TILE)
        for x, y, *_ in STARS[:3]:
            rows, columns = (np.arange(-8, 9) + int(place / 2**level) for place in (y, x))
            light = np.sinh((codes[np.ix_(rows, columns)].astype(float) - ZERO) / STEPS).clip(3) - 3
            centre = np.array([light.sum(0) @ columns, light.sum(1) @ rows]) / light.sum()
            assert (centre + 0.5) * 2**level - 0.5 == pytest.approx((x, y), abs=max(0.3, 2**level / 2))


def test_changes_merge_or_are_refused_whole(tmp_path):
    shape, moved = Ellipse(5, 5, 2, 2), Ellipse(6, 5, 2, 2)
    first = Item(shape, origin="detector")
    store, star = Store(Labels((9, 9), {1: first}), tmp_path / "l.json"), Item(shape, "star", "edited")
    for change in (Change(1, first, star), Change(1, first, Item(moved, origin="edited")), Change(1, first, star)):
        store.apply([change])
    assert store.labels.items == {1: Item(moved, "star", "edited")}
    for stale in (Change(1, first, None), Change(1, first, Item(shape, "galaxy")), Change(7, first, star)):
        with pytest.raises(Conflict):
            store.apply([Change(2, None, first), stale])
    assert read_labels(store.path).items == store.labels.items == {1: Item(moved, "star", "edited")}
    store.path.write_text("another's work")
    with pytest.raises(OutputError, match="another program"):
        store.apply([Change(2, None, first)])


class Page:
    """The annotator's page, worked with the mouse and the keys at places in the image's pixels."""

    def __init__(self, driver):
        from selenium.webdriver import ActionChains

        self.driver, self.actions = driver, lambda: ActionChains(driver, duration=0)

    def open(self, url):
        self.driver.get(url)
        self.saved()

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def saved(self):
        until(lambda: self.find("#status").text == "Saved")

    def _at(self, actions, x, y):
        canvas = self.find("canvas")
        zoom = min(canvas.size["width"] / 192, canvas.size["height"] / 128)
        return actions.move_to_element_with_offset(canvas, round((x - 95.5) * zoom), round((63.5 - y) * zoom))

    def click(self, x, y):
        self._at(self.actions(), x, y).click().perform()

    def drag(self, start, end):
        self._at(self._at(self.actions(), *start).click_and_hold(), *end).release().perform()

    def press(self, keys, holding=None):
        actions = self.actions()
        (actions.key_down(holding).send_keys(keys).key_up(holding) if holding else actions.send_keys(keys)).perform()


@pytest.fixture
def page(tmp_path_factory):
    pytest.importorskip("selenium")
    if not chromium.installed():
        pytest.skip("needs Chromium and ChromeDriver")
    with chromium.start(tmp_path_factory.mktemp("profile")) as driver:
        yield Page(driver)


def near(path, x, y):
    """Return the saved source at a place, or None."""
    sources = read_labels(path).sources.values()
    return next((item for item in sources if np.hypot(*np.subtract(item.shape.centre, (x, y))) < 1.5), None)


def test_edits_outlive_a_killed_server_and_train_a_model(start, page, command, tmp_path):
    from selenium.webdriver import Keys

    (process, url), path = start(), tmp_path / "labels.json"
    page.open(url)
    assert (page.find("#count").text, page.find("option").text) == ("4 sources, 0 checked areas", "<b>g</b>")
    page.click(40, 50)
    page.press("1")
    page.drag((40, 50), (45, 55))
    page.find("#note").send_keys(MARKUP, Keys.ENTER)
    page.click(90, 30)
    page.press(Keys.DELETE)
    page.press("e")
    page.drag((130, 30), (138, 30))
    page.press("2v")
    page.drag((138, 30), (130, 44))  # the end of an axis
    page.press("p")
    for corner in ((10, 90), (30, 90), (30, 110), (10, 110)):
        page.click(*corner)
    page.press(Keys.ENTER + "c")
    page.drag((2, 2), (180, 120))
    page.press("v")
    page.click(70, 100)
    page.press(Keys.DELETE)
    page.press("z", Keys.CONTROL)
    page.saved()

    process.kill()
    process.wait()
    page.click(150, 80)
    page.press("3")  # too late to be sent, or else refused: the page polls
    until(lambda: "has stopped" in page.find("#alert").text)
    kept = "keeps your last change" in page.find("#alert").text
    page.open(start()[1])
    assert page.find("#count").text == "5 sources, 1 checked area"
    assert (near(path, 45, 55).kind, near(path, 45, 55).origin, near(path, 45, 55).note) == ("star", "edited", MARKUP)
    added = near(path, 130, 30)
    assert (added.kind, added.origin) == ("galaxy", "added")
    assert (added.shape.a, added.shape.b, added.shape.angle) == pytest.approx((14, 8, 90), rel=0.06)
    assert (near(path, 90, 30), near(path, 70, 100).origin) == (None, "detector")
    assert isinstance(near(path, 20, 100).shape, Polygon)
    assert near(path, 150, 80).kind == ("artefact" if kept else "unclassified")
    assert read_labels(path).checked().sum() == pytest.approx(178 * 118, rel=0.02)
    page.click(45, 55)
    assert (page.find("#note").get_property("value"), page.driver.title) == (MARKUP, "labels.json - astro_cgo")

    pytest.importorskip("torch")
    status, out, _ = command("train", "--from", "shipped", "--data", path, "--steps", 3, "-o", tmp_path / "m.onnx")
    assert (status, "Before" in out, "After" in out) == (0, True, True)


def test_two_tabs_and_a_failed_save_lose_nothing(start, page, tmp_path):
    (_, url), path, driver = start(), tmp_path / "labels.json", page.driver
    page.open(url)
    first = driver.current_window_handle
    page.click(40, 50)
    driver.switch_to.new_window()
    page.open(url)
    page.click(40, 50)
    page.press("2e")
    page.click(20, 20)
    page.saved()
    driver.switch_to.window(first)
    page.drag((40, 50), (50, 60))
    page.saved()
    assert (near(path, 50, 60).kind, page.find("#count").text) == ("galaxy", "5 sources, 0 checked areas")

    driver.execute_script(  # the next change meets a broken connection
        "const real = fetch; fetch = (url, how) => (how.method ? ((fetch = real), Promise.reject(Error())) : real(url))"
    )
    page.press("1")
    until(lambda: near(path, 50, 60).kind == "star")
    page.saved()
