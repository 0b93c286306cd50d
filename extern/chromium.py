"""Start the system's Chromium, headless, for Selenium."""

import os
import shutil

FLAGS = ("headless", "disable-gpu", "disable-quic", "no-first-run", "window-size=1500,900")
FLAGS += ("disable-background-networking", "disable-component-update", "disable-sync")


def installed():
    """Return the paths of the browser and of its driver, or None."""
    paths = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    return paths if all(paths) else None


def start(profile):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location, driver = installed()
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # which Chromium refuses with its sandbox
    for flag in (*FLAGS, f"user-data-dir={profile}", *["no-sandbox"] * as_root):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))
