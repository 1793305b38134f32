"""The eager path: the reference, for any device and any number of lanes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .blocks import Floats
from .problems.terrain import TorchSurface
from .replay import replayable
from .rows import LR
from .runner import Arrays, Runner
from .stepper import Frame, Stepper, Verdict


def step_lanes(stepper: Stepper, frame: Frame, lr: Tensor, t: Tensor, noise: Tensor) -> Frame:
    """One step in every lane. A lane that has stopped, or fails now, keeps its last good frame."""
    new = frame | stepper.propose(frame, lr, t, noise)
    going = frame["verdict"] == Verdict.GOING
    while stepper.searches and (going & (new["searching"] > 0)).any():
        new |= stepper.trial(new)
    new |= stepper.settle(new)
    verdict = torch.where(going, new["verdict"], frame["verdict"])
    moved = going & (verdict >= 0)
    return {
        name: torch.where(moved.reshape(-1, *[1] * (old.ndim - 1)), new[name].to(old.dtype), old)
        for name, old in frame.items()
    } | {"verdict": verdict}


def _at_rest(frame: Frame) -> Arrays:
    return {
        name: tensor.to("cpu", torch.float64, copy=True).numpy() for name, tensor in frame.items()
    }


class EagerRunner(Runner):
    """Runs one optimizer with torch operations; on CUDA, replayed as a graph where they can be."""

    stride = 16

    def _tensor(self, values: Floats | float) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device=self.device)

    def prepare(self) -> None:
        numbers = {name: self._tensor(x) for name, x in self.optimizer.numbers().items()}
        objective = TorchSurface(self.surface.terrain(), self.surface.constants(), self.device)
        self._stepper = Stepper(
            self.optimizer.bound(numbers), objective, self._tensor(self.tolerance)
        )
        self._frame: Frame = {}
        self._inputs = self._tensor(np.zeros(4))
        """The next update's rate, number and noise."""
        self._step: Callable[[], None] | None = None

    def start(self, w: Floats) -> Arrays:
        return _at_rest(self._stepper.start(self._tensor(w).to(self.dtype)))

    def _step_in_place(self) -> None:
        lr, t, noise = self._inputs[0], self._inputs[1], self._inputs[2:].to(self.dtype)
        for name, tensor in step_lanes(self._stepper, self._frame, lr, t, noise).items():
            self._frame[name].copy_(tensor)

    def _load(self, frame: Arrays) -> Callable[[], None]:
        """Put `frame` on the device. Returns what advances it by one update."""
        for name, values in frame.items():
            tensor = self._tensor(values).to(self.dtype)
            self._frame.setdefault(name, tensor).copy_(tensor)
        self._step = self._step or replayable(self._step_in_place, list(self._frame.values()))
        return self._step

    def run(
        self, frame: Arrays, t: int, rates: Floats, noise: Floats | None, rows: Floats
    ) -> tuple[int, Arrays]:
        step, now, count = self._load(frame), self._frame, len(rates) - 1
        jitter = np.zeros((count, 2)) if noise is None else noise
        seen = []
        for inputs in self._tensor(np.column_stack([rates[:-1], t + np.arange(count), jitter])):
            self._inputs.copy_(inputs)
            step()
            # The verdict borrows the rate's column, so one transfer brings back everything.
            seen.append(torch.cat([now["loss"], now["verdict"], now["grad_norm"], now["w"]], dim=1))
            if len(seen) % self.stride == 0 and now["verdict"].item():
                break
        table = torch.cat(seen).double().cpu().numpy()
        made = int((table[:, LR] == Verdict.GOING).sum()) + int(table[-1, LR] == Verdict.CONVERGED)
        rows[:made] = table[:made]
        rows[:made, LR] = rates[1 : made + 1]
        return made, _at_rest(now)
