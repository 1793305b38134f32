"""The live socket: a spec in, its rows out, nothing stored."""

import asyncio
import logging
from itertools import count

from fastapi import APIRouter, WebSocket
from pydantic import ValidationError

from ...engine import Spec
from ...engine.checkpoint import Budget, Checkpoint
from ...engine.outcomes import outcomes
from ...engine.problems import Surface
from ...engine.rows import Batch
from ...engine.slices import advance
from ..reading import faults, read_json
from ..records import Run
from ..services import Services, Using
from ..writing import step_messages
from .sockets import converse, send_json, send_text

router = APIRouter(prefix="/api")

_BUDGET = Budget(rows=2**15, seconds=0.05)
"""Short, because a newer spec waits for the slice under way."""

log = logging.getLogger("optiplay")


class _Session:
    """One connection. It computes one race at a time, and only the newest is ever waiting."""

    def __init__(self, socket: WebSocket, services: Services) -> None:
        self._socket, self._services = socket, services
        self._numbers = count()
        self._waiting: asyncio.Queue[tuple[int, Spec, Checkpoint]] = asyncio.Queue(maxsize=1)

    def _prepare(self, message: bytes | str) -> tuple[Spec, Checkpoint]:
        spec = Spec.model_validate(read_json(message))
        return spec, self._services.begin(spec)

    async def _refuse(self, request: int, detail: object) -> None:
        await send_json(self._socket, {"type": "error", "request": request, "detail": detail})

    async def hear(self, message: bytes | str) -> None:
        request = next(self._numbers)
        try:
            spec, checkpoint = await asyncio.to_thread(self._prepare, message)
        except ValidationError as error:
            await self._refuse(request, faults(error.errors()))
            return
        if self._waiting.full():
            self._waiting.get_nowait()
        self._waiting.put_nowait((request, spec, checkpoint))

    async def speak(self) -> None:
        while True:
            await self._race(*await self._waiting.get())

    async def _advance(self, spec: Spec, checkpoint: Checkpoint) -> tuple[list[Batch], Checkpoint]:
        # Fused kernels release the GIL and finish before a worker would have read the request.
        fused = all(racer.path != "eager" for racer in checkpoint.racers)
        here = fused and checkpoint.device == "cpu" and isinstance(spec.problem, Surface)
        return await self._services.compute(advance, spec, checkpoint, _BUDGET, here=here)

    async def _race(self, request: int, spec: Spec, checkpoint: Checkpoint) -> None:
        while not checkpoint.ended(spec):
            try:
                batches, checkpoint = await self._advance(spec, checkpoint)
            except Exception as error:
                log.exception("A live race failed")
                fault = {"loc": [], "msg": f"The race failed: {error}", "type": "failed"}
                await self._refuse(request, faults([fault]))
                return
            for batch in batches:
                for message in step_messages(batch, request=request):
                    if self._waiting.full():
                        return
                    await send_text(self._socket, message)
        run = Run(
            id=None,
            status="done",
            spec=spec.model_dump(),
            device=checkpoint.device,
            results=outcomes(spec, checkpoint),
            network=spec.any_plan(),
        )
        await send_json(self._socket, {"type": "end", "request": request, **run.model_dump()})


@router.websocket("/live")
async def live(socket: WebSocket, services: Using) -> None:
    """Race each spec that arrives. A newer valid one replaces the race under way."""
    session = _Session(socket, services)
    await converse(socket, session.speak, session.hear)
