"""What mosaics and batches share: the detector that the workers get, and the name under which work is reused."""

import copy
import hashlib
import json
from typing import Any

from .. import __version__

DIGITS = 20  # of the hash: 80 bits


def for_workers(detector: Any) -> Any:
    """Return a copy of a detector that uses one thread, as each core has a worker of its own."""
    detector = copy.copy(detector)
    detector.n_threads = 1
    return detector


def fingerprint(*parts: Any) -> str:
    """Return a name that differs between runs whose work must not be mixed."""
    return hashlib.sha256(json.dumps([__version__, *parts], default=str).encode()).hexdigest()[:DIGITS]
