"""The words by which a later run tells our files from the user's; see ``io.overwriting``."""

from . import __version__

SIGNATURE = f"astro_cgo {__version__}"
