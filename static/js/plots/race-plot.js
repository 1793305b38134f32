/** @import { Projection } from "../core/tracing.js" */
/** @import { State } from "../state.js" */
import { store } from "../state.js";
import { Component, h } from "../ui/dom.js";
import { Layer } from "./layer.js";
import { paintCourse, paintRace } from "./paths.js";
import { paced } from "./plotly.js";

/**
 * A surface drawn by Plotly, under one canvas for what holds still during playback and another
 * for what moves.
 */
export class RacePlot extends Component {
  backdrop = h("div", { class: "backdrop" });
  #still = new Layer((context) => {
    const { projection } = this;
    if (projection) this.paintStill(context, store.state, projection);
  });
  #moving = new Layer((context) => {
    const { projection } = this;
    if (projection) paintRace(context, store.state, projection);
  });

  /**
   * How the plane maps to this plot; null while there is nothing to show.
   *
   * @abstract
   * @returns {Projection | null}
   */
  get projection() {
    return null;
  }

  get size() {
    return this.#moving.size;
  }

  /** @abstract */
  async drawSurface() {}

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {State} state
   * @param {Projection} projection
   */
  paintStill(context, state, projection) {
    paintCourse(context, state, projection);
  }

  /** Brings everything but Plotly's picture up to date. */
  refresh() {
    this.#still.invalidate();
    this.#moving.invalidate();
  }

  /** @override */
  build() {
    this.append(this.backdrop, this.#still.canvas, this.#moving.canvas);
    /** @type {unknown[]} */
    let drawn = [];
    const drawIfStale = async () => {
      const wanted = [store.state.surface, store.state.theme, ...this.size];
      if (wanted.every((part, index) => part === drawn[index])) return;
      drawn = wanted;
      await this.drawSurface();
    };
    const redraw = paced(this, drawIfStale, 0.5);
    const refresh = () => this.refresh();
    this.watch(["surface", "theme"], redraw);
    this.watchSize(() => {
      this.#still.resize();
      this.#moving.resize();
      refresh();
      redraw();
    });
    this.watch(["race", "surface", "view", "aspect", "faults", "theme", "spotlight"], refresh);
    this.watchValue(["experiment"], ({ experiment }) => experiment.spec.problem.start, refresh);
    this.watch(["position", "hoverStep"], this.#moving.invalidate);
  }
}
