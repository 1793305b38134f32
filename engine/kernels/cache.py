"""Kernels are compiled once for each structure of an optimizer, whatever its numbers."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ..optimizers import Optimizer
from .trace import Untraceable

Kernel = TypeVar("Kernel")
Compile = Callable[[Optimizer, torch.dtype], Kernel]

_MAX_KERNELS = 512


def by_structure(compile_kernel: Compile[Kernel]) -> Compile[Kernel]:
    """`compile_kernel` with a cache. It raises `Untraceable` for a rule that has no kernel."""
    kernels: OrderedDict[Any, Kernel] = OrderedDict()
    lock = threading.Lock()

    def cached(optimizer: Optimizer, dtype: torch.dtype) -> Kernel:
        key = (type(optimizer), optimizer.structure(), dtype)
        with lock:
            if key in kernels:
                kernels.move_to_end(key)
                return kernels[key]
        try:
            kernel = compile_kernel(optimizer, dtype)
        except (TypeError, IndexError, AttributeError) as error:
            # An argument that the tracer does not take. If the rule is wrong, eager will say so.
            raise Untraceable(str(error)) from error
        with lock:
            kernels[key] = kernel
            if len(kernels) > _MAX_KERNELS:
                kernels.popitem(last=False)
        return kernel

    return cached
