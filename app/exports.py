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
from ..engine.problems import Network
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
    figure.update_yaxes(range=view.y, row=1, col=1)


def _curves(batch: Batch) -> dict[str, tuple[Any, Any]]:
    """What can be drawn of a batch, as x and y, by the title of its y axis."""
    # Evenly spaced rows, and every one of the first, where most of the movement is.
    count, rows = len(batch.rows), batch.columns()
    spread = np.linspace(0, count - 1, _DRAWN_POINTS).round().astype(int)
    drawn = np.union1d(np.arange(min(count, _DRAWN_POINTS)), spread)
    if "validation" in rows:
        scores = rows["validation"]
        name = "accuracy" if "accuracy" in scores else "loss"
        main = {f"validation {name}": (scores["step"], np.median(scores[name], axis=1))}
    else:
        main = {"y": (rows["params"][drawn, 0], rows["params"][drawn, 1])}
    titles = {"loss": "loss", "lr": "learning rate"}
    return main | {title: (rows["step"][drawn], rows[x][drawn]) for x, title in titles.items()}


def _figure(race: Race) -> Any:
    figure = make_subplots(2, 2, specs=[[{"rowspan": 2}, {}], [None, {}]], column_widths=[3, 2])
    figure.update_xaxes(title="step")
    problem = race.spec.problem
    if isinstance(problem, Network):
        title = f"{problem.model.title} on {problem.shape.source.title}"
    else:
        title = f"{problem.title}: {race.spec.surface.text()}"
        _draw_surface(figure, race.spec)
    curves = [_curves(batch) for batch in race.batches]
    for name, (row, col) in zip(curves[0], ((1, 1), (1, 2), (2, 2)), strict=True):
        for k, (result, own) in enumerate(zip(race.results, curves, strict=True)):
            style = {
                "name": html.escape(result.label, quote=False),
                "legendgroup": str(k),
                "showlegend": col == 1,
                "line": {"color": _COLOURS[k % len(_COLOURS)]},
            }
            x, y = own[name]
            figure.add_trace(go.Scatter(x=x, y=y, mode="lines", **style), row, col)
        positive = col == 2 and all((own[name][1] > 0).all() for own in curves)
        scale = "log" if positive else "linear"
        figure.update_yaxes(title=name, type=scale, exponentformat="power", row=row, col=col)
    return figure.update_layout(template="plotly_white", title=html.escape(title, quote=False))


def _html(race: Race) -> Iterator[bytes]:
    config = {"displaylogo": False, "showSendToCloud": False, "responsive": True}
    yield _figure(race).to_html(include_plotlyjs=True, config=config).encode()


FORMATS: dict[str, Callable[[Race], Iterator[bytes]]] = {
    ".csv": _csv,
    ".json": _json,
    ".html": _html,
}
