"""How each optimizer's race went, in plain words."""

from typing import Literal

from pydantic import BaseModel, Field

from .checkpoint import Checkpoint, Path, Racer
from .spec import Spec
from .stepper import Verdict

Status = Literal["running", "finished", "converged", "diverged"]

BLOW_UP = 1e12
"""A run whose loss ends this many times above its start has diverged, though still finite."""

_FAILURES = {
    Verdict.STATE_OVERFLOW: "the optimizer's own state (its velocity or averages) overflowed "
    "{dtype} or was 0/0, so it could not go on",
    Verdict.STEP_OVERFLOW: "the next step was too large for {dtype}, or was 0/0",
    Verdict.LOSS_OVERFLOW: "the loss grew too large for {dtype}. A smaller learning rate may help",
    Verdict.LOSS_UNBOUNDED: "the loss fell without bound",
    Verdict.OUTSIDE_DOMAIN: "the next step landed where the loss is not defined",
    Verdict.GRADIENT_OVERFLOW: "the gradient became infinite or undefined",
}


class Outcome(BaseModel):
    """One optimizer's standing. The numbers are those of its last row."""

    label: str
    status: Status
    steps: int = Field(description="The number of updates made, which is the last row's step.")
    loss: float
    reason: str = Field(description="Why it stopped; empty while it is running.")
    params: list[float]
    path: Path | None = Field(description="Which code ran it; null until it has started.")


def _judge(spec: Spec, racer: Racer) -> tuple[Status, str]:
    scale = max(1, abs(racer.first_loss))
    if racer.verdict == Verdict.CONVERGED:
        return "converged", (
            f"The gradient norm, {racer.grad_norm:.3g}, was below the tolerance of "
            f"{spec.tolerance:g} at step {racer.steps:,}."
        )
    if racer.verdict != Verdict.GOING:
        # Far down an endless slope, the next loss may be ∞ − ∞ and not −∞.
        falling = racer.verdict == Verdict.LOSS_OVERFLOW and racer.loss < -BLOW_UP * scale
        cause = _FAILURES[Verdict.LOSS_UNBOUNDED if falling else racer.verdict].format(
            dtype=spec.dtype or "float64"
        )
        return "diverged", f"Diverged after step {racer.steps:,}: {cause}."
    if racer.steps < spec.length:
        return "running", ""
    if racer.loss > BLOW_UP * scale:
        return "diverged", (
            f"Diverged: the loss grew from {racer.first_loss:.3g} to {racer.loss:.3g}. "
            "A smaller learning rate may help."
        )
    reason = f"Reached the step limit, with a gradient norm of {racer.grad_norm:.3g}."
    if "stalls" in racer.frame and (stalls := int(racer.frame["stalls"].item())):
        reason += (
            f" It has stayed put since step {racer.steps - stalls:,}: no length that the line "
            "search tried lowered the loss enough."
        )
    return "finished", reason


def outcomes(spec: Spec, checkpoint: Checkpoint) -> list[Outcome]:
    """Every optimizer's standing at `checkpoint`."""
    standings = []
    for label, racer in zip(spec.labels(), checkpoint.racers, strict=True):
        status, reason = _judge(spec, racer)
        standings.append(
            Outcome(
                label=label,
                status=status,
                steps=racer.steps,
                loss=racer.loss,
                reason=reason,
                params=list(racer.params),
                path=racer.path,
            )
        )
    return standings
