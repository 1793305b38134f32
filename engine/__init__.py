"""optiplay's mathematics. The names below are its public interface; the modules are not."""

from .library import Result, Run, run
from .spec import Spec

__all__ = ["Result", "Run", "Spec", "run"]
