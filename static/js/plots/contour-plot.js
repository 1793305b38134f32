/** @import { Projection } from "../core/tracing.js" */
/** @import { Pair, Region } from "../core/types.js" */
/** @import { State } from "../state.js" */
import { lookAt, placeStart, shownRegion } from "../actions.js";
import { roundTicks } from "../core/axes.js";
import { startOf } from "../core/experiment.js";
import { heightScale, heightsOf, MEDIAN_HEIGHTS } from "../core/heights.js";
import { clamp, count, exact, tickLabel } from "../core/numbers.js";
import { colourScale, INKS } from "../core/palette.js";
import { stepOf } from "../core/race.js";
import { along, extentOf, pan, rounded, spanOf, zoom } from "../core/region.js";
import { onSheet } from "../core/tracing.js";
import { catalog, store } from "../state.js";
import { swatch } from "../ui/dom.js";
import { hideTip, showTip } from "../ui/tip.js";
import { gapBetween, onArrows, onGestures } from "./gestures.js";
import { HeightKey } from "./height-key.js";
import { drawText } from "./marks.js";
import { raceOnShow } from "./paths.js";
import { drawFigure } from "./plotly.js";
import { RacePlot } from "./race-plot.js";

const LEVELS = 22;
const GRIP = 20;
const HOVER_REACH = 10;
const TICK_GAP = 100;

/** The surface from above. A click or a drag moves the start; other drags pan, and a wheel zooms. */
export class ContourPlot extends RacePlot {
  #key = new HeightKey();
  /**
   * What Plotly last drew. Until it has drawn a new region, the old picture is moved into place.
   *
   * @type {{extent: Region, size: Pair} | null}
   */
  #drawn = null;

  /**
   * @override
   * @returns {Projection | null}
   */
  get projection() {
    const { state } = store;
    if (!state.surface || this.hidden) return null;
    const region = shownRegion(state, state.surface.home);
    return { region, sheet: this.size, lift: (point) => point };
  }

  /** @override */
  build() {
    super.build();
    this.append(this.#key);
    onGestures(this, {
      tap: (point) => this.#placeStart(point),
      drag: (point) =>
        this.#isOnStart(point) ? (to) => this.#placeStart(to) : (_, by) => this.#pan(by),
      zoom: (factor, about) => {
        const projection = this.projection;
        if (projection) lookAt(zoom(projection.region, factor, inPlane(projection, about)));
      },
      hover: (point, event) => this.#hover(point, event),
    });
    const label = "Contour plot. Arrow keys move the start; with Shift they pan.";
    onArrows(this, label, ([right, up], shifted) => {
      const start = this.#start;
      if (shifted) this.#pan([-60 * right, 60 * up]);
      else if (start) this.#placeStart([start[0] + 10 * right, start[1] - 10 * up]);
    });
  }

  /** Where the start is on the plot. */
  get #start() {
    const projection = this.projection;
    const { problem } = store.state.experiment.spec;
    return projection && onSheet(projection, ...startOf(problem, catalog));
  }

  /** @param {Pair} point */
  #isOnStart(point) {
    const start = this.#start;
    return start !== null && gapBetween(point, start) < GRIP;
  }

  /** @param {Pair} point */
  #placeStart([left, top]) {
    const projection = this.projection;
    if (!projection) return;
    const { region, sheet } = projection;
    const point = inPlane(projection, [clamp(left, 2, sheet[0] - 2), clamp(top, 2, sheet[1] - 2)]);
    placeStart(rounded(region, point), region);
  }

  /** @param {Pair} by In pixels. */
  #pan([right, down]) {
    const projection = this.projection;
    if (!projection) return;
    const unit = spanOf(projection.region.x) / projection.sheet[0];
    lookAt(pan(projection.region, [-right * unit, down * unit]));
  }

  /**
   * @param {Pair | null} point
   * @param {PointerEvent} event
   */
  #hover(point, event) {
    const projection = this.projection;
    const onStart = point !== null && this.#isOnStart(point);
    this.classList.toggle("on-start", onStart);
    const found = point && projection && !onStart ? nearestStep(projection, point) : null;
    store.set({ hoverStep: found?.step ?? null });
    if (!found) return hideTip();
    const { runner, step } = found;
    const columns = /** @type {const} */ (["x", "y", "loss"]);
    showTip(
      event,
      [swatch(runner.colour), `${runner.label}, step ${count(step)}`],
      columns.map((name) => ({ name: [name], value: exact(runner.track[name][step]) })),
    );
  }

  /**
   * @override
   * @param {CanvasRenderingContext2D} context
   * @param {State} state
   * @param {Projection} projection
   */
  paintStill(context, state, projection) {
    super.paintStill(context, state, projection);
    paintTicks(context, state, projection);
  }

  /** @override */
  refresh() {
    super.refresh();
    this.#moveBackdrop();
  }

  /** @override */
  async drawSurface() {
    const { surface, theme } = store.state;
    if (!surface) return;
    const scale = heightScale(surface.z, MEDIAN_HEIGHTS.contour);
    const extent = extentOf(surface);
    const size = this.size;
    const contour = {
      type: "contour",
      z: heightsOf(surface.z, scale),
      contours: { start: 1 / LEVELS, end: 1 - 0.5 / LEVELS, size: 1 / LEVELS },
      line: { color: INKS[theme].contour, width: 0.8, smoothing: 0.85 },
      colorscale: colourScale(INKS[theme].heights),
      showscale: false,
    };
    await drawFigure(this.backdrop, [contour], {
      xaxis: { visible: false, range: [0, surface.x.length - 1] },
      yaxis: { visible: false, range: [0, surface.y.length - 1] },
    });
    this.#drawn = { extent, size };
    this.#key.show(scale, INKS[theme].heights);
    this.#moveBackdrop();
  }

  #moveBackdrop() {
    const projection = this.projection;
    if (!projection || !this.#drawn) return;
    const { extent, size } = this.#drawn;
    const [left, top] = onSheet(projection, extent.x[0], extent.y[1]);
    const [right, bottom] = onSheet(projection, extent.x[1], extent.y[0]);
    const matrix = [(right - left) / size[0], 0, 0, (bottom - top) / size[1], left, top];
    this.backdrop.style.transform = `matrix(${matrix.map((entry) => entry.toFixed(4))})`;
  }
}

/** @type {(projection: Projection, point: Pair) => Pair} */
const inPlane = ({ region, sheet }, [left, top]) => [
  along(region.x, left / sheet[0]),
  along(region.y, 1 - top / sheet[1]),
];

/**
 * The step drawn nearest to a point, if any is near.
 *
 * @param {Projection} projection
 * @param {Pair} point
 */
function nearestStep(projection, point) {
  let nearest = null;
  let reach = HOVER_REACH;
  for (const runner of raceOnShow(store.state)?.runners ?? []) {
    const { track } = runner;
    for (const step of track.outline(Math.min(stepOf(store.state), track.length - 1))) {
      const gap = gapBetween(point, onSheet(projection, track.x[step], track.y[step]));
      if (gap < reach) [nearest, reach] = [{ runner, step }, gap];
    }
  }
  return nearest;
}

/** @type {RacePlot["paintStill"]} */
function paintTicks(context, { theme }, projection) {
  const { region, sheet } = projection;
  const style = { fill: INKS[theme].text, rim: "transparent" };
  const [across, up] = [region.x, region.y].map((range, axis) =>
    roundTicks(...range, sheet[axis] / TICK_GAP + 1),
  );
  context.globalAlpha = 0.7;
  context.textAlign = "center";
  for (const x of across) {
    const [left] = onSheet(projection, x, 0);
    if (left < 30 || left > sheet[0] - 30) continue;
    drawText(context, tickLabel(x), [left, sheet[1] - 9], style);
    context.fillRect(left - 0.5, sheet[1] - 5, 1, 5);
  }
  drawText(context, "x", [sheet[0] - 12, sheet[1] - 9], style);
  context.textAlign = "left";
  context.textBaseline = "middle";
  for (const y of up) {
    const [, top] = onSheet(projection, 0, y);
    if (top < 30 || top > sheet[1] - 30) continue;
    drawText(context, tickLabel(y), [9, top], style);
    context.fillRect(0, top - 0.5, 5, 1);
  }
  drawText(context, "y", [9, 12], style);
}

customElements.define("contour-plot", ContourPlot);
