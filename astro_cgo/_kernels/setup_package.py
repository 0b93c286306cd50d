"""Build rules for the kernels, read by extension-helpers."""

import sys
from pathlib import Path

from setuptools import Extension

HERE = Path("astro_cgo", "_kernels")
# None of these changes a result: they let the compiler vectorise square roots and selections, and
# keep it from fusing multiplications with additions on some processors only.
FLAGS = [] if sys.platform == "win32" else ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]


def get_extensions() -> list[Extension]:
    return [
        Extension(f"astro_cgo._kernels.{source.stem}", [source.as_posix()], extra_compile_args=FLAGS)
        for source in sorted(HERE.glob("*.pyx"))
    ]
