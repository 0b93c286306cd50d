"""Seeded simulations of multi-band sky, with the truth to score a detector against."""

from .field import Field, simulate_field, simulate_noise
from .survey import SURVEYS, Survey

__all__ = ["SURVEYS", "Field", "Survey", "simulate_field", "simulate_noise"]
