"""Which device a run gets."""

from typing import Literal

import torch

DeviceChoice = Literal["auto", "cpu", "cuda"]
Device = Literal["cpu", "cuda"]

_GPU_WORK = 5 * 10**6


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


def job_device(choice: DeviceChoice, work: int) -> Device:
    """Where a job runs whose every step has `work` multiplications. A small one would leave a GPU
    nothing to do but launch kernels."""
    return available_device("cpu" if choice == "auto" and work < _GPU_WORK else choice)
