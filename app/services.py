"""What the routes work with."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, HTTPException
from starlette.requests import HTTPConnection

from ..engine import Spec, SweepSpec
from ..engine.checkpoint import Checkpoint
from ..engine.cores import usable_cpus
from ..engine.devices import Device, DeviceChoice, DeviceError
from ..engine.settings import refusal
from ..engine.sweeps.cost import admit
from .config import Config
from .jobs import Jobs
from .records import Record, Run, Sweep
from .store import Store
from .workers import Result, Workers


@dataclass(frozen=True)
class Services:
    config: Config
    store: Store
    workers: Workers
    jobs: Jobs
    cores: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(usable_cpus()))
    """Held while a thread of this process computes, so that no more run than there are cores."""

    @contextmanager
    def _choosing_device(self, asked: DeviceChoice, *location: str) -> Iterator[None]:
        if asked == "cuda" and self.config.device == "cpu":
            raise refusal(location, "CUDA was asked for, but this server has --device cpu.")
        try:
            yield
        except DeviceError as error:
            raise refusal(location, str(error)) from None

    def begin(self, spec: Spec, auto: DeviceChoice | None = None) -> Checkpoint:
        """A run's first checkpoint, on a device that this server may use."""
        auto = auto or self.config.device
        with self._choosing_device(auto if spec.device == "auto" else spec.device, "device"):
            return Checkpoint.begin(spec, auto)

    def admit(self, spec: SweepSpec) -> tuple[Device, float]:
        """A sweep's device and estimate, if this server may run it."""
        with self._choosing_device(spec.run.device, "run", "device"):
            return admit(spec, self.config.device)

    async def start(
        self, spec: Spec, auto: DeviceChoice | None = None, *, draft: bool = False
    ) -> Run:
        """Store a run and start it."""
        checkpoint = self.begin(spec, auto)
        return await self.jobs.submit(lambda: self.store.create(spec, checkpoint, draft=draft))

    async def compute(
        self, function: Callable[..., Result], *args: Any, here: bool = False
    ) -> Result:
        """Call `function` when its turn comes: in a worker, or `here` in a thread."""
        if here:
            async with self.cores:
                return await asyncio.to_thread(function, *args)
        async with self.workers.turn:
            return await self.workers.call(function, *args)

    def _found(self, kind: type[Record], job_id: str) -> Record:
        job = self.store.get(kind, job_id)
        if job is None:
            raise HTTPException(404, f"There is no {kind.kind} {job_id[:40]!r}.")
        return job

    def keep(self, kind: type[Record], job_id: str) -> Record:
        """Make a draft an ordinary run or sweep, or else a 404."""
        self._found(kind, job_id)
        self.store.keep(job_id)
        return self._found(kind, job_id)

    def run(self, run_id: str) -> Run:
        """The stored run, or a 404."""
        return self._found(Run, run_id)

    def sweep(self, sweep_id: str) -> Sweep:
        """The stored sweep, or a 404."""
        return self._found(Sweep, sweep_id)


async def _services(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


Using = Annotated[Services, Depends(_services)]
