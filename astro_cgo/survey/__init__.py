"""Mosaics larger than memory, and many fields at once, on Dask."""

from ..errors import needing

with needing("survey", "work on Dask"):
    from .batch import detect_batch
    from .cluster import cluster
    from .mosaic import detect_mosaic

__all__ = ["cluster", "detect_batch", "detect_mosaic"]
