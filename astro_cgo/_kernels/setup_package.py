"""Build rules for the kernels, read by extension-helpers."""

import os
import sys
from pathlib import Path

from setuptools import Extension

HERE = Path("astro_cgo", "_kernels")
# None of these changes a result: they let the compiler vectorise square roots and selections, and
# keep it from fusing multiplications with additions on some processors only.
FLAGS = [] if sys.platform == "win32" else ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]
CHECKED = bool(os.environ.get("ASTRO_CGO_CHECKED"))  # build with bounds checks and AddressSanitizer
SANITIZER = ["-fsanitize=address", "-fno-omit-frame-pointer", "-O1"] * CHECKED
DIRECTIVES = {"language_level": 3, "wraparound": False, "cdivision": True, "cpow": True}
DIRECTIVES |= {"boundscheck": CHECKED, "initializedcheck": CHECKED}


def get_extensions() -> list[Extension]:
    extensions = []
    for source in sorted(HERE.glob("*.pyx")):
        name = f"astro_cgo._kernels.{source.stem}"
        flags = [*FLAGS, *SANITIZER]
        extensions.append(Extension(name, [source.as_posix()], extra_compile_args=flags, extra_link_args=SANITIZER))
        vars(extensions[-1])["cython_directives"] = DIRECTIVES
    return extensions
