"""What the routes of runs and of sweeps share: waiting, pausing, resuming and cancelling."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from fastapi import HTTPException, Query, Request

from ..records import ACTIVE, ENDED, Record, RunStatus
from ..services import Services

Wait = Annotated[bool, Query(description="Answer only once it has ended.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Index = Annotated[int, Query(ge=0, lt=2**53)]

_MOVES: dict[str, tuple[tuple[RunStatus, ...], RunStatus, str]] = {
    "pause": (ACTIVE, "paused", "paused"),
    "resume": (("paused",), "queued", "resumed"),
    "cancel": ((*ACTIVE, "paused"), "cancelled", "cancelled"),
}


async def ended(
    services: Services, find: Callable[[str], Record], job_id: str, request: Request
) -> Record:
    """The job once it has ended, or as it stands when the client has gone."""
    while True:
        changed = services.jobs.next_change(job_id)
        job = find(job_id)
        if job.status in ENDED or await request.is_disconnected():
            return job
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), 5)


async def steer(
    services: Services, find: Callable[[str], Record], job_id: str, action: str
) -> Record:
    """The job after `action`, or a 409 if it has ended in another way."""
    old, new, verb = _MOVES[action]
    find(job_id)
    moved = await services.jobs.move(job_id, old, new)
    job = find(job_id)
    if not moved and job.status in ENDED and job.status != new:
        raise HTTPException(409, f"The {job.kind} cannot be {verb}: its status is '{job.status}'.")
    return job
