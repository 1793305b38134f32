"""Gradient noise: a function of the seed and the step alone, so every optimizer gets the same."""

from functools import partial

import numpy as np
import torch

from ..blocks import BLOCK, Floats, from_blocks


def _block(seed: int, index: int) -> Floats:
    # NumPy promises to keep a generator's raw bits from version to version, but not its normals.
    bits = np.random.PCG64([seed, index]).random_raw((BLOCK, 2))
    uniform = ((bits >> np.uint64(12)) + 0.5) / 2**52
    normal: Floats = torch.special.ndtri(torch.from_numpy(uniform)).numpy()
    return normal


def gradient_noise(seed: int, deviation: float, first: int, count: int) -> Floats | None:
    """Gaussian noise for `count` updates from `first`, or None if there is none."""
    if not deviation:
        return None
    with np.errstate(over="ignore"):
        return deviation * from_blocks(partial(_block, seed), first, count)
