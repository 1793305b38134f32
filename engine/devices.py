"""Which device a run gets."""

from typing import Literal

import torch

DeviceChoice = Literal["auto", "cpu", "cuda"]
Device = Literal["cpu", "cuda"]


class DeviceError(ValueError):
    """The device asked for is not there."""


def available_device(choice: DeviceChoice) -> Device:
    """The most capable device that `choice` allows on this machine."""
    if choice == "cpu":
        return "cpu"
    if torch.cuda.is_available():
        return "cuda"
    if choice == "auto":
        return "cpu"
    cause = "no NVIDIA GPU is visible" if torch.version.cuda else "this PyTorch is a CPU-only build"
    raise DeviceError(f"CUDA was asked for, but {cause}. Use 'cpu' or 'auto'.")


def surface_device(choice: DeviceChoice) -> Device:
    """Where a race on a surface runs: two parameters are far faster fused on the CPU."""
    return available_device("cuda" if choice == "cuda" else "cpu")
