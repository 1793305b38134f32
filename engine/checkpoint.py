"""Where a run stands between two slices, and its stored form."""

import io
import json
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from .devices import Device, DeviceChoice, surface_device
from .runner import Arrays
from .spec import Spec
from .stepper import Verdict

Path = Literal["fused", "eager"]


@dataclass(frozen=True)
class Racer:
    """One optimizer's progress. The numbers are those of its last row."""

    first_loss: float
    loss: float
    grad_norm: float
    params: tuple[float, ...]
    steps: int = 0
    verdict: Verdict = Verdict.GOING
    path: Path | None = None
    """Chosen in the first slice and then kept, since the paths round differently."""
    frame: Arrays = field(default_factory=dict)
    """Empty until row 0 has been given out."""

    def ended(self, spec: Spec) -> bool:
        return self.verdict != Verdict.GOING or self.steps == spec.length


@dataclass(frozen=True)
class Checkpoint:
    """All that `advance` needs, beside the spec, to go on."""

    device: Device
    racers: tuple[Racer, ...]

    @classmethod
    def begin(cls, spec: Spec, auto: DeviceChoice = "auto", *, eager: bool = False) -> "Checkpoint":
        """A run that has not started, on `auto` if the spec leaves the device open.

        Raises `DeviceError` if the device is not there.
        """
        device = surface_device(auto if spec.device == "auto" else spec.device)
        loss, grad_norm = spec.problem.at_start(spec.torch_dtype)
        path: Path | None = "eager" if eager or device != "cpu" else None
        racer = Racer(loss, loss, grad_norm, spec.problem.start, path=path)
        return cls(device, (racer,) * len(spec.optimizers))

    def ended(self, spec: Spec) -> bool:
        return all(racer.ended(spec) for racer in self.racers)

    def to_bytes(self) -> bytes:
        """An NPZ file: a JSON header, and the arrays of racer k under `k/name`. No pickles."""
        racers = [vars(replace(racer, frame={})) for racer in self.racers]
        header = json.dumps({"device": self.device, "racers": racers}).encode()
        arrays = {
            f"{k}/{name}": x for k, r in enumerate(self.racers) for name, x in r.frame.items()
        }
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, header=np.frombuffer(header, np.uint8), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        with np.load(io.BytesIO(data)) as file:
            header = json.loads(file["header"].tobytes())
            racers = header["racers"]
            for key in file.files:
                index, _, name = key.partition("/")
                if name:
                    racers[int(index)]["frame"][name] = file[key]
        for racer in racers:
            racer.update(params=tuple(racer["params"]), verdict=Verdict(racer["verdict"]))
        return cls(header["device"], tuple(Racer(**racer) for racer in racers))
