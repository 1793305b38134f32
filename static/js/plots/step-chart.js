/** @import { Axis, StepAxis } from "../core/axes.js" */
/** @import { Metric } from "../core/metrics.js" */
/** @import { Race, Runner } from "../core/race.js" */
/** @import { Pair } from "../core/types.js" */
/** @import { State } from "../state.js" */
import { seek } from "../actions.js";
import { stepAxis, tameValues, valueAxis } from "../core/axes.js";
import { count, exact } from "../core/numbers.js";
import { whenSettled } from "../core/pacing.js";
import { INKS, isDashed, seriesColour } from "../core/palette.js";
import { lastRow, lastStep } from "../core/race.js";
import { thinCurve } from "../core/thinning.js";
import { store } from "../state.js";
import { Component, h, swatch } from "../ui/dom.js";
import { hideTip, showTip } from "../ui/tip.js";
import { pointIn } from "./gestures.js";
import { Layer } from "./layer.js";
import { drawMark } from "./marks.js";
import { opacityOf } from "./paths.js";
import { drawFigure, fontFamily, paced, smallText } from "./plotly.js";

const PIXELS_PER_COLUMN = 2;
const LINE_WIDTH = 2;
const SETTLE_MS = 250;

/**
 * @typedef {object} Subject What a chart shows.
 * @property {Metric} metric
 * @property {boolean} log
 * @property {boolean} tame Whether a curve that blows up may leave the chart.
 *
 * @typedef {object} Curve
 * @property {Runner} runner
 * @property {(step: number) => number} valueAt
 * @property {number[]} steps Those worth drawing.
 *
 * @typedef {object} Drawn What Plotly last drew.
 * @property {number} last The step at the right edge.
 * @property {StepAxis} across
 * @property {Axis} up
 * @property {{left: number, top: number, width: number, height: number}} box
 */

/**
 * One value of every optimizer against the step. Pointing reads it; pressing moves the cursor.
 *
 * Plotly is too slow to follow a slider. So while races keep coming, its axes hold still and a
 * canvas sketches each race on them; Plotly draws the one that stays.
 */
export class StepChart extends Component {
  #subject;
  #backdrop = h("div", { class: "backdrop" });
  #overlay = new Layer((context) => {
    if (!this.#drawn) return;
    if (this.classList.contains("sketched")) this.#sketch(context, this.#drawn);
    this.#paintCursor(context, this.#drawn);
  });
  /** @type {Drawn | null} */
  #drawn = null;
  /** @type {Curve[]} */
  #curves = [];

  /** @param {(state: State) => Subject} subject */
  constructor(subject) {
    super();
    this.#subject = subject;
  }

  /** @override */
  build() {
    this.role = "img";
    this.append(this.#backdrop, this.#overlay.canvas);
    const redraw = paced(this, () => this.#drawCurves(), 4);
    const redrawSoon = whenSettled(redraw, SETTLE_MS);
    let previous = store.state.race;
    this.watch(["race"], ({ race }) => {
      const drawn = this.#drawn;
      const follows = previous?.results && race?.results && drawn?.last === lastStep(race);
      previous = race;
      if (!follows) return void redraw();
      this.#curves = this.#curvesOf(race, drawn.across, drawn.box.width);
      this.classList.add("sketched");
      this.#overlay.invalidate();
      redrawSoon();
    });
    this.watch(["theme", "spotlight"], redraw);
    this.watchValue(
      ["view", "surface"],
      (state) => {
        const { metric, log } = this.#subject(state);
        const minima = metric.needsMinimum && state.surface?.minima;
        return JSON.stringify([metric.title, log, state.view.logSteps, minima]);
      },
      redraw,
    );
    this.watchSize(() => {
      this.#overlay.resize();
      redraw();
    });
    this.watch(["position", "hoverStep"], this.#overlay.invalidate);

    this.addEventListener("pointerdown", (event) => {
      this.setPointerCapture(event.pointerId);
      this.#point(event);
    });
    this.addEventListener("pointermove", (event) => this.#point(event));
    this.onpointerleave = () => {
      store.set({ hoverStep: null });
      hideTip();
    };
  }

  /** @param {PointerEvent} event */
  #point(event) {
    if (!this.#drawn) return;
    const { across, box } = this.#drawn;
    const step = across.stepAt((pointIn(this, event)[0] - box.left) / box.width);
    if (event.buttons === 1) seek(step);
    store.set({ hoverStep: step });
    const rows = this.#curves.map(({ runner, valueAt }) => ({
      name: [swatch(runner.colour), runner.label],
      value: step < runner.track.length ? exact(valueAt(step)) : "–",
    }));
    showTip(event, [`${this.#subject(store.state).metric.title} at step ${count(step)}`], rows);
  }

  /**
   * @param {Race} race
   * @param {StepAxis} across
   * @param {number} width
   * @returns {Curve[]}
   */
  #curvesOf(race, across, width) {
    const { metric } = this.#subject(store.state);
    const columns = Math.ceil(width / PIXELS_PER_COLUMN);
    const edges = Array.from({ length: columns }, (_, column) => across.stepAt(column / columns));
    return race.runners.map((runner) => {
      const valueAt = metric.read(runner.track, store.state.surface?.minima ?? []);
      return { runner, valueAt, steps: thinCurve(valueAt, runner.track.length, edges) };
    });
  }

  async #drawCurves() {
    const { state } = store;
    const { race, theme, view } = state;
    if (!race) return;
    const { metric, log, tame } = this.#subject(state);
    const text = smallText();
    const margin = { l: 4.2 * text, r: 1.4 * text, t: 0.4 * text, b: 1.9 * text, pad: 3 };
    const width = this.clientWidth - margin.l - margin.r;
    const height = this.clientHeight - margin.t - margin.b;

    const last = lastStep(race);
    const across = stepAxis(last, view.logSteps, Math.max(2, width / (6 * text)));
    const curves = this.#curvesOf(race, across, width);
    const values = curves.map(({ steps, valueAt }) => steps.map(valueAt));
    const wanted = Math.max(2, Math.round(height / (3 * text)));
    const up = valueAxis(tame ? tameValues(values, log) : values.flat(), log, wanted);

    const traces = curves.map(({ runner, steps }, index) => ({
      type: "scatter",
      mode: "lines",
      x: steps.map(across.place),
      y: values[index].map(up.place),
      opacity: opacityOf(state, runner),
      line: {
        color: seriesColour(runner.colour, theme),
        width: LINE_WIDTH,
        dash: isDashed(runner.colour) ? "5px,3px" : "solid",
      },
    }));
    const [xaxis, yaxis] = [across, up].map(({ ticks }) => ({
      type: "linear",
      range: [0, 1],
      tickvals: ticks.map((tick) => tick.at),
      ticktext: ticks.map((tick) => tick.label),
      tickangle: 0,
      gridcolor: INKS[theme].grid,
      zeroline: false,
    }));
    const font = { family: fontFamily(), size: text, color: INKS[theme].muted };
    await drawFigure(this.#backdrop, traces, { xaxis, yaxis, margin, font });
    this.#curves = curves;
    this.classList.remove("sketched");
    this.#drawn = { last, across, up, box: { left: margin.l, top: margin.t, width, height } };
    this.ariaLabel = `${metric.title} of each optimizer against the step`;
    this.#overlay.invalidate();
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Drawn} drawn
   */
  #sketch(context, { across, up, box }) {
    context.save();
    context.rect(box.left, box.top, box.width, box.height);
    context.clip();
    context.lineWidth = LINE_WIDTH;
    for (const { runner, valueAt, steps } of this.#curves) {
      context.beginPath();
      for (const step of steps) {
        const top = box.top + box.height * (1 - up.place(valueAt(step)));
        context.lineTo(box.left + box.width * across.place(step), top);
      }
      context.strokeStyle = seriesColour(runner.colour, store.state.theme);
      context.setLineDash(isDashed(runner.colour) ? [5, 3] : []);
      context.stroke();
    }
    context.restore();
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Drawn} drawn
   */
  #paintCursor(context, { across, up, box }) {
    const { race, position, hoverStep, theme } = store.state;
    const { paper, text, muted } = INKS[theme];
    /** @type {(step: number) => number} */
    const leftOf = (step) => box.left + box.width * Math.min(across.place(step), 1);

    const now = Math.min(position, lastRow(race));
    Object.assign(context, { fillStyle: paper, globalAlpha: 0.55 });
    context.fillRect(leftOf(now), 0, box.left + box.width - leftOf(now) + 1, box.top + box.height);
    context.globalAlpha = 1;

    for (const at of hoverStep === null ? [now] : [now, hoverStep]) {
      context.fillStyle = at === now ? text : muted;
      context.fillRect(leftOf(at) - 0.5, box.top, 1, box.height);
      const step = Math.floor(at);
      for (const { runner, valueAt } of this.#curves) {
        const place = step < runner.track.length ? up.place(valueAt(step)) : -1;
        if (place < 0 || place > 1) continue;
        const colour = seriesColour(runner.colour, theme);
        const style = at === now ? { fill: colour, rim: paper } : { fill: paper, rim: colour };
        /** @type {Pair} */
        const point = [leftOf(step), box.top + box.height * (1 - place)];
        drawMark(context, "dot", point, { ...style, radius: at === now ? 3.5 : 2 });
      }
    }
  }
}

customElements.define("step-chart", StepChart);
