"""Adam on Rosenbrock with every row recorded: optiplay beside torch.optim and optax."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
import torch
from measuring import START, machine, median_seconds, torch_loop, verdict

from optiplay.engine import run

STEPS = 100_000
SPEC = {"problem": {"type": "rosenbrock", "start": START}, "optimizers": [{"type": "adam"}]}


def optax_loop(steps: int) -> Callable[[], Any]:
    """The same rows from one jitted scan."""
    optimizer = optax.adam(1e-3)

    def step(carry: Any, _: None) -> Any:
        w, state = carry
        loss, g = jax.value_and_grad(lambda w: (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2)(w)
        updates, state = optimizer.update(g, state)
        return (optax.apply_updates(w, updates), state), (loss, jax.numpy.linalg.norm(g), w)

    scan = jax.jit(lambda w: jax.lax.scan(step, (w, optimizer.init(w)), length=steps)[1])
    return lambda: jax.block_until_ready(scan(jax.numpy.array(START)))


def on_cpu() -> None:
    began = time.perf_counter()
    rows = torch_loop(torch.optim.Adam, STEPS)
    plain = (time.perf_counter() - began) / STEPS
    scan = optax_loop(STEPS)
    ours = run(SPEC | {"steps": STEPS}).results[0].params
    np.testing.assert_allclose(ours[:1000], rows[:1000, 2:], rtol=1e-9)
    np.testing.assert_allclose(ours[:1000], scan()[2][:1000], rtol=1e-9)

    jitted = median_seconds(scan, 31) / STEPS
    fused = median_seconds(lambda: run(SPEC | {"steps": STEPS}), 31) / STEPS
    eager = median_seconds(lambda: run(SPEC | {"steps": 2000}, eager=True), 3) / 2000
    print(f"Adam on Rosenbrock, {STEPS:,} steps, per step")
    print(f"  torch.optim loop      {plain * 1e9:10,.0f} ns")
    print(f"  optiplay, eager       {eager * 1e9:10,.0f} ns (2,000 steps)")
    print(f"  optax, jit and scan   {jitted * 1e9:10,.0f} ns")
    print(f"  optiplay, fused       {fused * 1e9:10,.0f} ns")
    verdict(f"1,000 times torch.optim ({plain / fused:,.0f})", plain / fused >= 1000)
    verdict(f"ahead of optax ({jitted / fused:.2f} times)", jitted > fused)


def on_cuda() -> None:
    steps = 2000
    plain = median_seconds(lambda: torch_loop(torch.optim.Adam, steps, "cuda"), 3) / steps
    ours = median_seconds(lambda: run(SPEC | {"steps": steps, "device": "cuda"}), 3) / steps
    print(f"The same on {torch.cuda.get_device_name()}, {steps:,} steps, per step")
    print(f"  torch.optim loop      {plain * 1e9:10,.0f} ns")
    print(f"  optiplay              {ours * 1e9:10,.0f} ns")


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    print(machine())
    on_cpu()
    if torch.cuda.is_available():
        on_cuda()
