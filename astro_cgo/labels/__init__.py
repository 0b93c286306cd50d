"""The labels of an image: its sources as ellipses and polygons, and the areas in which they are complete."""

from .files import read_labels, write_labels
from .model import Item, Labels
from .shapes import Ellipse, Polygon

__all__ = ["Ellipse", "Item", "Labels", "Polygon", "read_labels", "write_labels"]
