"""What the API says about a run."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from ..engine.devices import Device
from ..engine.outcomes import Outcome

RunStatus = Literal["queued", "running", "paused", "done", "cancelled", "failed"]

ACTIVE: tuple[RunStatus, ...] = ("queued", "running")
ENDED: tuple[RunStatus, ...] = ("done", "cancelled", "failed")


class Run(BaseModel):
    """A race, stored or live."""

    id: str | None = Field(description="Null on the live socket, where nothing is stored.")
    status: RunStatus
    spec: dict[str, Any] = Field(description="The spec, with every default filled in.")
    device: Device
    results: list[Outcome]
    created: str | None = Field(
        default=None, description="When it was stored, in ISO 8601 and UTC."
    )
    error: str | None = Field(default=None, description="Why it failed, if it did.")
