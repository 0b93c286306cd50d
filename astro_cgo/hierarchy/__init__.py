"""Hierarchies of an image: the max-tree, the component-graph, and watershed hierarchies guided by a prior."""

from .building import component_graph, max_tree
from .deblending import deblend_with_prior
from .structure import ComponentGraph
from .watershed import PriorHierarchy

__all__ = ["ComponentGraph", "PriorHierarchy", "component_graph", "deblend_with_prior", "max_tree"]
