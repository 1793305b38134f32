/** @import { Axis, StepAxis } from "../core/axes.js" */
/** @import { Metric } from "../core/metrics.js" */
/** @import { Runner } from "../core/race.js" */
/** @import { Pair } from "../core/types.js" */
/** @import { State } from "../state.js" */
import { seek } from "../actions.js";
import { stepAxis, tameValues, valueAxis } from "../core/axes.js";
import { count, exact } from "../core/numbers.js";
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

/**
 * @typedef {object} Subject What a chart shows.
 * @property {Metric} metric
 * @property {boolean} log
 * @property {boolean} tame Whether a curve that blows up may leave the chart.
 *
 * @typedef {object} Drawn
 * @property {{runner: Runner, valueAt: (step: number) => number}[]} curves
 * @property {StepAxis} across
 * @property {Axis} up
 * @property {{left: number, top: number, width: number, height: number}} box
 */

/** One value of every optimizer against the step. Pointing reads it; pressing moves the cursor. */
export class StepChart extends Component {
  #subject;
  #backdrop = h("div", { class: "backdrop" });
  #cursor = new Layer((context) => this.#paintCursor(context));
  /** @type {Drawn | null} */
  #drawn = null;

  /** @param {(state: State) => Subject} subject */
  constructor(subject) {
    super();
    this.#subject = subject;
  }

  /** @override */
  build() {
    this.role = "img";
    this.append(this.#backdrop, this.#cursor.canvas);
    const redraw = paced(this, () => this.#drawCurves(), 4);
    this.watch(["race", "theme", "spotlight"], redraw);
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
      this.#cursor.resize();
      redraw();
    });
    this.watch(["position", "hoverStep"], this.#cursor.invalidate);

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
    const { curves, across, box } = this.#drawn;
    const step = across.stepAt((pointIn(this, event)[0] - box.left) / box.width);
    if (event.buttons === 1) seek(step);
    store.set({ hoverStep: step });
    const rows = curves.map(({ runner, valueAt }) => ({
      name: [swatch(runner.colour), runner.label],
      value: step < runner.track.length ? exact(valueAt(step)) : "–",
    }));
    showTip(event, [`${this.#subject(store.state).metric.title} at step ${count(step)}`], rows);
  }

  async #drawCurves() {
    const { state } = store;
    const { race, surface, theme, view } = state;
    if (!race) return;
    const { metric, log, tame } = this.#subject(state);
    const text = smallText();
    const margin = { l: 4.2 * text, r: 1.4 * text, t: 0.4 * text, b: 1.9 * text, pad: 3 };
    const width = this.clientWidth - margin.l - margin.r;
    const height = this.clientHeight - margin.t - margin.b;

    const across = stepAxis(lastStep(race), view.logSteps, Math.max(2, width / (6 * text)));
    const columns = Math.ceil(width / PIXELS_PER_COLUMN);
    const edges = Array.from({ length: columns }, (_, column) => across.stepAt(column / columns));
    const curves = race.runners.map((runner) => {
      const valueAt = metric.read(runner.track, surface?.minima ?? []);
      const steps = thinCurve(valueAt, runner.track.length, edges);
      return { runner, valueAt, steps, values: steps.map(valueAt) };
    });
    const values = curves.map((curve) => curve.values);
    const wanted = Math.max(2, Math.round(height / (3 * text)));
    const up = valueAxis(tame ? tameValues(values, log) : values.flat(), log, wanted);

    const traces = curves.map(({ runner, steps, values }) => ({
      type: "scatter",
      mode: "lines",
      x: steps.map(across.place),
      y: values.map(up.place),
      opacity: opacityOf(state, runner),
      line: {
        color: seriesColour(runner.colour, theme),
        width: text / 6.5,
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
    this.#drawn = { curves, across, up, box: { left: margin.l, top: margin.t, width, height } };
    this.ariaLabel = `${metric.title} of each optimizer against the step`;
    this.#cursor.invalidate();
  }

  /** @param {CanvasRenderingContext2D} context */
  #paintCursor(context) {
    if (!this.#drawn) return;
    const { curves, across, up, box } = this.#drawn;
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
      for (const { runner, valueAt } of curves) {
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
