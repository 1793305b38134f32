"""What the benchmarks share: timing, the torch.optim peer, and the report."""

import platform
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor

START = (-1.2, 1.0)


def median_seconds(work: Callable[[], object], repeats: int, *, warm: bool = True) -> float:
    """The median time of `repeats` calls; if `warm`, after one that is not timed."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def torch_loop(
    make: Callable[[Iterable[Tensor]], torch.optim.Optimizer], steps: int, device: str = "cpu"
) -> Tensor:
    """A plain loop on Rosenbrock in float64. Returns each row's loss, gradient norm, x and y."""
    w = torch.tensor(START, dtype=torch.float64, device=device, requires_grad=True)
    optimizer, rows = make([w]), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2
        loss.backward()
        assert w.grad is not None
        rows.append([loss.item(), w.grad.norm().item(), *w.tolist()])
        optimizer.step()
    return torch.tensor(rows, dtype=torch.float64)


def machine() -> str:
    """The processor and the version of torch."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    processor = f"{len(names)} × {names[0]}" if names else platform.machine()
    return f"{processor}, torch {torch.__version__}"


def verdict(target: str, met: bool) -> None:
    print(f"  {'met' if met else 'MISSED'}: {target}")
