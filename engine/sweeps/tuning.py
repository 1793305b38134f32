"""Fair tuning: every optimizer's rate is chosen with the same number of trials.

Half of the trials cover its slider's range, and half look closer around the best. Where chance
plays a part, the three best rates then run on further seeds, and the lowest median wins.
The old rate stays unless one of them beats it.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from ..blocks import Floats
from ..problems import Network
from ..settings import Settings
from ..spec import Spec
from .cost import check_cost, sweep_seconds
from .grid import CONVERGED, Grid
from .spec import SweepSpec

_FINALISTS = 3


class Winner(NamedTuple):
    optimizer: int
    lr: float | None
    """None if it has no rate to tune, or diverged at every one."""
    score: float | None
    """The median over the confirming seeds."""
    before: float | None
    """The same at the rate that it had."""
    trials: list[tuple[float, float]]
    """Rate and score, in order of rate."""
    warning: str | None
    steps: tuple[float, float] = (np.nan, np.nan)
    """The median steps to a surface's tolerance, at this rate and at the old one."""


class Tuning(Settings):
    """A race whose rates are to be tuned."""

    run: Spec
    trials: int | None = Field(None, ge=6, le=1024)
    seeds: int = Field(3, ge=1, le=16)

    @property
    def budget(self) -> int:
        return self.trials or (16 if isinstance(self.run.problem, Network) else 128)

    @property
    def metric(self) -> str:
        """What is minimised."""
        problem = self.run.problem
        if isinstance(problem, Network):
            return "validation_loss" if problem.shape.validation else "loss"
        return "loss"

    @property
    def confirmations(self) -> int:
        """The further seeds; none where every seed gives the same."""
        by_chance = isinstance(self.run.problem, Network) or self.run.surface.noise
        return self.seeds if by_chance else 0

    def cells(self, k: int) -> int:
        """How many runs optimizer k gets."""
        runs = self.budget + (_FINALISTS + 1) * max(self.confirmations, 1)
        return runs if self.run.optimizers[k].schedule.uses_lr else 0

    def _sweep(self, k: int, rates: Floats, seeds: range | None = None) -> SweepSpec:
        run: dict[str, Any] = self.run.model_dump() | {
            "optimizers": [self.run.optimizers[k]],
            "changes": [],
        }
        if isinstance(self.run.problem, Network):
            run["problem"]["seeds"] = 1
        axes: list[dict[str, Any]] = [{"field": "lr", "values": rates}]
        axes += [{"field": "seed", "values": [seed % 2**53 for seed in seeds]}] if seeds else []
        return SweepSpec.model_validate({"run": run, "axes": axes})

    def _wide(self, k: int) -> Floats:
        hints: Any = type(self.run.optimizers[k]).model_fields["lr"].json_schema_extra
        slider = hints["x-ui"]["slider"]
        return _rounded(np.geomspace(slider["min"], slider["max"], self.budget // 2))

    def seconds(self) -> float:
        """The estimate for one core. Raises `ValidationError` if it is over the limit."""
        tuned = (k for k in range(len(self.run.optimizers)) if self.cells(k))
        first = {k: self._sweep(k, self._wide(k)) for k in tuned}
        seconds = sum(sweep_seconds(x) * self.cells(k) / x.cells for k, x in first.items())
        check_cost(seconds, "trials", "Use fewer trials, steps or optimizers.")
        return seconds

    def _scores(self, grid: Grid) -> tuple[Floats, Floats]:
        """The metric, and what to rank by: meeting a surface's tolerance sooner beats any loss."""
        columns = grid.columns()
        scores = np.where(np.isnan(columns[self.metric]), np.inf, columns[self.metric])
        if isinstance(self.run.problem, Network):
            return scores, scores
        return scores, np.where(
            columns["status"] == CONVERGED, -1e300 / (1 + columns["steps"]), scores
        )

    def rounds(self, k: int) -> Generator[SweepSpec | Winner, Grid, None]:
        """Tune optimizer k: yields sweeps, whose cells are sent back, and at last the winner."""
        if not self.cells(k):
            yield Winner(k, None, None, None, [], "Its schedule has its own rates.")
            return
        wide = self._wide(k)
        scores, ranks = self._scores((yield self._sweep(k, wide)))
        at = _ranked(ranks)[0]
        low, high = wide[max(at - 1, 0)], wide[min(at + 1, len(wide) - 1)]
        close = _rounded(np.geomspace(low, high, self.budget - len(wide) + 2)[1:-1])
        more = self._scores((yield self._sweep(k, close)))
        rates, first = np.unique(np.concatenate([wide, close]), return_index=True)
        scores, ranks = np.concatenate([(scores, ranks), more], axis=1)[:, first]
        trials = list(zip(rates.tolist(), scores.tolist(), strict=True))

        finalists = np.append(rates[_ranked(ranks)[:_FINALISTS]], self.run.optimizers[k].lr)
        seeds = range(self.run.seed + 1, self.run.seed + 1 + self.confirmations)
        grid = yield self._sweep(k, finalists, seeds)
        final, columns = self._scores(grid), grid.columns()
        met = (columns["status"] == CONVERGED) & (not isinstance(self.run.problem, Network))
        steps = np.median(np.where(met, columns["steps"], np.inf).reshape(len(finalists), -1), 1)
        medians, ranks = np.median(np.reshape(final, (2, len(finalists), -1)), axis=2)
        best = int(ranks.argmin()) if ranks.min() < ranks[-1] else -1  # A tie changes nothing.
        rate, score, before = map(float, (finalists[best], medians[best], medians[-1]))
        if score == np.inf:
            warning = f"It diverged at its best rates between {wide[0]:g} and {wide[-1]:g}."
            yield Winner(k, None, None, before, trials, warning)
        else:
            taken = float(steps[best]), float(steps[-1])
            yield Winner(k, rate, score, before, trials, _edge_warning(rate, rates), taken)


def _rounded(rates: Floats) -> Floats:
    """To three digits, so that the rate shown is the rate tried."""
    return np.array([float(f"{rate:.3g}") for rate in rates])


def _ranked(ranks: Floats) -> np.ndarray:
    """Indices, best first. Of several that tie for the best, the middle ones are the safest."""
    tied = np.flatnonzero(ranks == ranks.min())
    return np.lexsort((abs(np.arange(len(ranks)) - np.median(tied)), ranks))


def _edge_warning(rate: float, tried: Floats) -> str | None:
    if tried[0] < rate < tried[-1]:
        return None
    end, beyond = ("lowest", "lower") if rate <= tried[0] else ("highest", "higher")
    return f"The best rate is the {end} that was tried, so a {beyond} one may be better."
