"""Sphinx settings."""

import sys
from pathlib import Path

from sphinx_astropy.conf.v1 import *  # noqa: F403

import astro_cgo

sys.path.insert(0, str(Path(__file__).parent))
from archive_table import ArchiveTable

project = html_title = "astro_cgo"
author = "The astro_cgo developers"
copyright = f"2027, {author}"
version = release = astro_cgo.__version__

html_theme = "alabaster"
html_sidebars = {}
html_favicon = None
intersphinx_mapping = {}  # so that the manual builds offline
autodoc_typehints = "none"
autodoc_mock_imports = ["onnx", "torch", "google"]
numpydoc_show_class_members = False


def setup(app):
    app.add_directive("archive-table", ArchiveTable)
