"""Hierarchies of an image: the max-tree, the component-graph, and watershed hierarchies guided by a prior."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .building import component_graph, max_tree
from .structure import ComponentGraph

if TYPE_CHECKING:
    from ..priors.deblending import deblend_with_prior
    from ..priors.watershed import PriorHierarchy

__all__ = ["ComponentGraph", "PriorHierarchy", "component_graph", "deblend_with_prior", "max_tree"]

# Users find these two here. They are built on this package, so they are imported only when asked for.
_BUILT_ON_THIS = {"PriorHierarchy": "..priors.watershed", "deblend_with_prior": "..priors.deblending"}


def __getattr__(name: str) -> Any:
    if name not in _BUILT_ON_THIS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_BUILT_ON_THIS[name], __name__), name)
