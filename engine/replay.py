"""CUDA graphs. A step is hundreds of tiny kernels, and launching them is most of its cost."""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def _waits_for_the_device(action: Callable[[], None]) -> bool:
    """Run `action` once, and say whether it read a result back, which a graph cannot do."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls the mode a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        action()
    except RuntimeError:
        return True  # Any other fault shows itself again when the action is run for real.
    finally:
        torch.cuda.set_sync_debug_mode(before)
    return False


def replayable(action: Callable[[], None], changed: Sequence[Tensor]) -> Callable[[], None]:
    """`action` as a graph if it can be one, and otherwise as it is.

    It must take all its inputs from tensors that stay in place, and write only to `changed`.
    """
    if not changed[0].is_cuda:
        return action
    saved = [tensor.clone() for tensor in changed]
    waits = _waits_for_the_device(action)
    for tensor, before in zip(changed, saved, strict=True):
        tensor.copy_(before)
    if waits:
        return action
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    # Not torch.cuda.graph(), which collects garbage first: that takes longer than a slice.
    with torch.cuda.stream(stream):
        graph.capture_begin(capture_error_mode="thread_local")
        action()
        graph.capture_end()
    torch.cuda.current_stream().wait_stream(stream)
    return graph.replay
