"""The update rules. Importing a module registers its classes."""

from . import momentum, adaptive, adam, layerwise, searching  # noqa: F401, I001 (catalogue order)
from .base import FirstOrder, LineSearch, Objective, Optimizer, State, Step

__all__ = ["FirstOrder", "LineSearch", "Objective", "Optimizer", "State", "Step"]
