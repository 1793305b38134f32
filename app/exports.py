"""A finished race as a CSV, JSON or standalone HTML file."""

import html
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from ..engine import Spec
from ..engine.devices import Device
from ..engine.outcomes import Outcome
from ..engine.rows import Batch
from ..engine.survey import minima, sample
from .writing import columns, csv_header, csv_lines, to_json

_DRAWN_POINTS = 5000
# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999933")


class Race(NamedTuple):
    spec: Spec
    device: Device
    results: list[Outcome]
    batches: list[Batch]


def _csv(race: Race) -> Iterator[bytes]:
    yield csv_header(race.spec.any_plan())
    for batch, result in zip(race.batches, race.results, strict=True):
        yield from csv_lines(batch, result.label)


def _json(race: Race) -> Iterator[bytes]:
    yield to_json(
        {
            "spec": race.spec.model_dump(),
            "device": race.device,
            "results": [result.model_dump() for result in race.results],
            "network": plan.model_dump() if (plan := race.spec.any_plan()) else None,
            "batches": [columns(batch) for batch in race.batches],
        }
    )


def _draw_surface(figure: Any, spec: Spec) -> None:
    view = spec.surface.home()
    x, y, z = sample(spec.surface, view, (160, 160))
    # Contours at quantiles of the height show a valley's floor as well as its walls.
    heights = np.sort(z[np.isfinite(z)])
    rank = np.where(np.isfinite(z), np.searchsorted(heights, z) / max(len(heights), 1), np.nan)
    figure.add_contour(
        x=x,
        y=y,
        z=np.sqrt(rank),
        colorscale=[[0, "#ffffff"], [1, "#aebccd"]],
        line={"color": "rgba(60,80,110,0.25)"},
        ncontours=20,
        showscale=False,
        hoverinfo="skip",
    )
    lowest = np.array([minimum.params for minimum in minima(spec.surface)]).reshape(-1, 2)
    marker = {"symbol": "star", "size": 13, "color": "#222"}
    figure.add_scatter(
        x=lowest[:, 0], y=lowest[:, 1], mode="markers", marker=marker, name="Minimum"
    )
    figure.update_xaxes(range=view.x, title="x", row=1, col=1)
    figure.update_yaxes(range=view.y, title="y", row=1, col=1)


def _figure(race: Race) -> Any:
    figure = make_subplots(2, 2, specs=[[{"rowspan": 2}, {}], [None, {}]], column_widths=[3, 2])
    _draw_surface(figure, race.spec)
    for batch, result in zip(race.batches, race.results, strict=True):
        # Evenly spaced rows, and every one of the first, where most of the movement is.
        count = len(batch.rows)
        spread = np.linspace(0, count - 1, _DRAWN_POINTS).round().astype(int)
        drawn = np.union1d(np.arange(min(count, _DRAWN_POINTS)), spread)
        rows = {name: column[drawn] for name, column in batch.columns().items()}
        style = {
            "name": html.escape(result.label, quote=False),
            "legendgroup": str(batch.optimizer),
            "mode": "lines",
            "line": {"color": _COLOURS[batch.optimizer % len(_COLOURS)]},
        }
        figure.add_trace(go.Scatter(x=rows["params"][:, 0], y=rows["params"][:, 1], **style), 1, 1)
        for row, name in enumerate(("loss", "lr"), 1):
            curve = go.Scatter(x=rows["step"], y=rows[name], showlegend=False, **style)
            figure.add_trace(curve, row, 2)
    for row, (name, title) in enumerate((("loss", "loss"), ("lr", "learning rate")), 1):
        positive = all((batch.columns()[name] > 0).all() for batch in race.batches)
        scale = "log" if positive else "linear"
        figure.update_yaxes(title=title, type=scale, exponentformat="power", row=row, col=2)
    figure.update_xaxes(title="step", row=2, col=2)
    problem = race.spec.surface
    title = f"{problem.title}: {html.escape(problem.text(), quote=False)}"
    return figure.update_layout(template="plotly_white", title=title)


def _html(race: Race) -> Iterator[bytes]:
    config = {"displaylogo": False, "showSendToCloud": False, "responsive": True}
    yield _figure(race).to_html(include_plotlyjs=True, config=config).encode()


FORMATS: dict[str, Callable[[Race], Iterator[bytes]]] = {
    ".csv": _csv,
    ".json": _json,
    ".html": _html,
}
