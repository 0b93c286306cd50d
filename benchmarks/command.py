"""Seconds for the whole command on the five KiDS and VIKING bands, beside the same job in photutils."""

import subprocess
import sys
import tempfile
from functools import partial

import common


def main():
    files = sorted(map(str, (common.SHARED / "real" / "kids_viking").glob("*.fits")))
    with tempfile.TemporaryDirectory() as folder:
        ours = [
            sys.executable,
            "-m",
            "astro_cgo",
            "detect",
            *files,
            "-o",
            f"{folder}/out",
            "--overwrite",
            "--threads",
            "2",
        ]
        commands = {
            "astro-cgo detect": ours,
            "astro-cgo detect --no-preview": [*ours, "--no-preview"],
            "photutils": [sys.executable, common.ROOT / "extern" / "photutils_job.py", folder, *files],
            "astro-cgo --help": [sys.executable, "-m", "astro_cgo", "--help"],
        }
        runs = {name: partial(subprocess.run, line, check=True, capture_output=True) for name, line in commands.items()}
        for name, seconds in common.race(runs, 3).items():
            print(f"{name:32}{seconds:6.2f}")


if __name__ == "__main__":
    main()
