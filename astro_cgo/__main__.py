"""``python -m astro_cgo`` is the ``astro-cgo`` command."""

from .cli import run

if __name__ == "__main__":
    run()
