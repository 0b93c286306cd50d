"""Silence other libraries' warnings without leaving a filter behind."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from astropy.utils.exceptions import AstropyWarning

# The filters belong to the whole process. Two threads that each saved and restored them would keep each other's.
_FILTERS_LOCK = threading.RLock()


@contextmanager
def own_warning_filters() -> Iterator[None]:
    """Restore the warning filters afterwards, and keep our other threads from changing them meanwhile."""
    with _FILTERS_LOCK, warnings.catch_warnings():
        yield


@contextmanager
def ignoring_astropy_warnings() -> Iterator[None]:
    """Hide what astropy says of headers, units and tables that bend a standard."""
    with own_warning_filters():
        warnings.simplefilter("ignore", AstropyWarning)
        yield


@contextmanager
def ignoring_all_warnings() -> Iterator[None]:
    """Hide every warning, around a library whose warnings have no common class."""
    with own_warning_filters():
        warnings.simplefilter("ignore")
        yield
