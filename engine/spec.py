"""The spec: the one description of a run, as request body, stored row, file and argument."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, ValidationError, model_validator

from .component import ByType
from .devices import DeviceChoice
from .optimizers import Optimizer
from .optimizers.adam import Adam
from .problems import Surface
from .problems.builtin import Rosenbrock
from .settings import Settings, Slider, refusal, setting
from .timeline import Timeline

VERSION = 1
DEFAULT_STEPS = 200
MAX_STEPS = 10_000_000
MAX_OPTIMIZERS = 16
MAX_ROWS = 20_000_000
"""Steps times optimizers; stored, that is 800 MB."""
MAX_CHANGES = 1000


class Change(Settings):
    """New values for one optimizer, used from update `step` onward."""

    step: int = Field(ge=0, description="The first update that uses the new values.")
    optimizer: int = Field(0, ge=0, description="An index into `optimizers`.")
    set: dict[str, Any] = Field(
        description="Settings and their new values. A `schedule` without a `type` amends the "
        "current one.",
        examples=[{"lr": 0.01}],
    )


class Spec(Settings):
    """A race: a problem, the optimizers on it, and how long they run."""

    version: int = Field(VERSION, ge=1, description="The version of this format.")
    problem: Annotated[Surface, ByType(Surface)] = Rosenbrock()
    optimizers: tuple[Annotated[Optimizer, ByType(Optimizer)], ...] = Field(
        (Adam(),), min_length=1, max_length=MAX_OPTIMIZERS
    )
    steps: int | None = setting(
        DEFAULT_STEPS,
        "Steps",
        "How many updates each optimizer makes.",
        slider=Slider(10, 100_000, "log"),
        main=True,
        ge=1,
        le=MAX_STEPS,
    )
    epochs: int | None = Field(
        None,
        ge=1,
        le=MAX_STEPS,
        description="The length in epochs, instead of `steps`. On a surface an epoch is one step.",
    )
    tolerance: float | None = setting(
        None,
        "Tolerance",
        "Stop an optimizer once its gradient norm is below this.",
        slider=Slider(1e-12, 1, "log"),
        unset="off",
        ge=0,
    )
    seed: int = setting(0, "Seed", "Decides the gradient noise.", ge=0, lt=2**53)
    device: DeviceChoice = Field("auto", description="`auto` takes the faster one for the job.")
    dtype: Literal["float64", "float32"] | None = setting(
        None, "Precision", "The number format of parameters, gradients and state.", unset="float64"
    )
    changes: tuple[Change, ...] = Field((), max_length=MAX_CHANGES)

    @model_validator(mode="before")
    @classmethod
    def _check_version(cls, data: Any) -> Any:
        version = data.get("version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > VERSION:
            message = f"This spec is from a newer optiplay; this one reads version {VERSION}."
            raise refusal(("version",), message)
        return data

    @model_validator(mode="before")
    @classmethod
    def _choose_length(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("steps") is not None:
            return data
        return data | {"steps": DEFAULT_STEPS if data.get("epochs") is None else None}

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if self.steps and self.epochs:
            raise refusal(("epochs",), "Give either steps or epochs, not both.")
        if self.length * len(self.optimizers) > MAX_ROWS:
            size = f"{len(self.optimizers)} optimizers × {self.length:,} steps"
            raise refusal(("steps",), f"{size} is over the limit of {MAX_ROWS:,} rows a run.")
        if fault := self.problem.start_fault(self.torch_dtype):
            raise refusal(("problem", "start"), fault)
        self.timelines()
        return self

    @property
    def length(self) -> int:
        """The number of updates."""
        return self.steps or self.epochs or DEFAULT_STEPS

    @property
    def torch_dtype(self) -> torch.dtype:
        return torch.float32 if self.dtype == "float32" else torch.float64

    def labels(self) -> list[str]:
        """Each optimizer's own label, or else its title, numbered if that is already taken."""
        given = [
            (optimizer.label or "").strip() and optimizer.label for optimizer in self.optimizers
        ]
        labels, seen = [], Counter[str]()
        for optimizer, label in zip(self.optimizers, given, strict=True):
            while not label:
                seen[optimizer.title] += 1
                count = seen[optimizer.title]
                name = f"{optimizer.title} {count}" if count > 1 else optimizer.title
                label = None if name in given else name
            labels.append(label)
        return labels

    def timelines(self) -> list[Timeline]:
        """Each optimizer's settings over the run. Changes at one step apply in their order."""
        timelines = [Timeline(optimizer, self.length) for optimizer in self.optimizers]
        for index, change in sorted(enumerate(self.changes), key=lambda pair: pair[1].step):
            if change.optimizer >= len(timelines):
                message = f"There is no optimizer {change.optimizer}; they count from 0."
                raise refusal(("changes", index, "optimizer"), message)
            if change.step > self.length:
                message = f"Step {change.step} is past the end of the run, step {self.length}."
                raise refusal(("changes", index, "step"), message)
            try:
                timelines[change.optimizer].change(change.step, change.set)
            except ValidationError as error:
                first = error.errors()[0]
                raise refusal(("changes", index, "set", *first["loc"]), first["msg"]) from None
        return timelines
