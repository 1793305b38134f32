"""What the routes work with."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, HTTPException
from starlette.requests import HTTPConnection

from ..engine import Spec
from ..engine.checkpoint import Checkpoint
from ..engine.devices import DeviceChoice, DeviceError
from ..engine.settings import refusal
from .config import Config, usable_cpus
from .jobs import Jobs
from .records import Run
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

    def begin(self, spec: Spec, auto: DeviceChoice | None = None) -> Checkpoint:
        """A run's first checkpoint, on a device that this server may use."""
        try:
            checkpoint = Checkpoint.begin(spec, auto or self.config.device)
        except DeviceError as error:
            raise refusal(("device",), str(error)) from None
        if checkpoint.device == "cuda" and self.config.device == "cpu":
            raise refusal(("device",), "CUDA was asked for, but this server has --device cpu.")
        return checkpoint

    async def compute(
        self, function: Callable[..., Result], *args: Any, here: bool = False
    ) -> Result:
        """Call `function` when its turn comes: in a worker, or `here` in a thread."""
        if here:
            async with self.cores:
                return await asyncio.to_thread(function, *args)
        async with self.workers.turn:
            return await self.workers.call(function, *args)

    def run(self, run_id: str) -> Run:
        """The stored run, or a 404."""
        run = self.store.get(run_id)
        if run is None:
            raise HTTPException(404, f"There is no run {run_id[:40]!r}.")
        return run


async def _services(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


Using = Annotated[Services, Depends(_services)]
