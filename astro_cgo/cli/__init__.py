"""The ``astro-cgo`` command. Nothing of the science stack is imported until a command runs."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import AstroCGOError
from .parser import make_parser


def run() -> None:
    """The console script. Collecting garbage, and BLAS's idly spinning threads, would each take a tenth of a run."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = make_parser().parse_args(arguments)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    try:
        module = import_module(f".{options.module}", __name__)
        getattr(module, options.command)(options)
    except (AstroCGOError, MemoryError) as error:
        message = str(error) if isinstance(error, AstroCGOError) else "the image is too large for memory"
        print(f"astro-cgo: error: {' '.join(message.split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("astro-cgo: interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0
