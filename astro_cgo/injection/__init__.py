"""Simulated sources put into a user's own image, with its PSF: to measure completeness, and to train on."""

from .completeness import completeness
from .psf import measure_psf

__all__ = ["completeness", "measure_psf"]
