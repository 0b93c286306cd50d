"""Seeded simulations of multi-band sky, with the truth to score a detector against."""

from .exposure import simulate_noise
from .field import Field, simulate_field
from .psf import ImagePSF
from .survey import SURVEYS, Survey, random_survey

__all__ = ["SURVEYS", "Field", "ImagePSF", "Survey", "random_survey", "simulate_field", "simulate_noise"]
