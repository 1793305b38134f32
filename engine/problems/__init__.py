"""What optimizers race on. Importing a module registers its classes."""

from . import builtin, formula  # noqa: F401
from .surface import Surface, View

__all__ = ["Surface", "View"]
