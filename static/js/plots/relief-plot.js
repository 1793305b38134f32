/** @import { Triple } from "../core/camera.js" */
/** @import { HeightScale } from "../core/heights.js" */
/** @import { Projection } from "../core/tracing.js" */
/** @import { Camera, Region, Samples } from "../core/types.js" */
import { look } from "../actions.js";
import { roundTicks } from "../core/axes.js";
import { eyeOf, orbit, projector } from "../core/camera.js";
import { heightScale, heightsOf, MEDIAN_HEIGHTS } from "../core/heights.js";
import { brief, tickLabel } from "../core/numbers.js";
import { oneAtATime } from "../core/pacing.js";
import { colourScale, INKS } from "../core/palette.js";
import { extentOf, fractionAlong, spanOf } from "../core/region.js";
import { store } from "../state.js";
import { h } from "../ui/dom.js";
import { onArrows, onGestures } from "./gestures.js";
import { drawFigure, fontFamily, Plotly, smallText } from "./plotly.js";
import { RacePlot } from "./race-plot.js";

const BOX_HEIGHT = 0.42;
const RADIANS_PER_PIXEL = 0.008;

/** Whether this browser can draw in 3-D. The context that finds out is given back at once. */
export function hasWebGL() {
  const context = h("canvas").getContext("webgl");
  context?.getExtension("WEBGL_lose_context")?.loseContext();
  return context !== null;
}

/** @type {(triple: Triple) => {x: number, y: number, z: number}} */
const xyz = ([x, y, z]) => ({ x, y, z });

/** @type {(camera: Camera) => object} */
const sceneCamera = (camera) => ({
  eye: xyz(eyeOf(camera)),
  center: xyz([0, 0, 0]),
  up: xyz([0, 0, 1]),
});

/**
 * The surface in 3-D. The camera lives in the store and both Plotly and the canvases follow it, so
 * nothing that arrives can move it.
 */
export class ReliefPlot extends RacePlot {
  /** @type {{region: Region, box: Triple, scale: HeightScale, z: Samples["z"]} | null} */
  #drawn = null;

  /** @override */
  build() {
    super.build();
    const aim = oneAtATime(async () => {
      const update = { "scene.camera": sceneCamera(store.state.view.camera) };
      if (this.#drawn) await Plotly.relayout(this.backdrop, update);
    });
    this.watchValue(["view"], ({ view }) => view.camera, aim);

    /** @type {(turn: number, tilt: number, factor?: number) => void} */
    const move = (...by) => look({ camera: orbit(store.state.view.camera, ...by) });
    onGestures(this, {
      drag: () => (_, by) => move(-by[0] * RADIANS_PER_PIXEL, by[1] * RADIANS_PER_PIXEL),
      zoom: (factor) => move(0, 0, factor),
    });
    onArrows(this, "3-D plot. Arrow keys turn it.", ([right, up]) => move(-right / 10, -up / 10));
  }

  /** @override */
  get projection() {
    if (!this.#drawn || this.hidden) return null;
    const { region, box, scale, z } = this.#drawn;
    const sheet = this.size;
    const toScreen = projector(store.state.view.camera, sheet);
    /** @type {Projection["lift"]} */
    const lift = ([left, top], loss) => {
      const [across, up] = [left / sheet[0], 1 - top / sheet[1]];
      const sampled = () =>
        z[Math.round(up * (z.length - 1))]?.[Math.round(across * (z[0].length - 1))] ?? 0;
      const height = loss === null ? sampled() : scale.height(loss);
      return toScreen([(across - 0.5) * box[0], (up - 0.5) * box[1], (height - 0.5) * box[2]]);
    };
    return { region, sheet, lift };
  }

  /** @override */
  async drawSurface() {
    const { surface, theme, view } = store.state;
    if (!surface) return;
    const inks = INKS[theme];
    const region = extentOf(surface);
    const scale = heightScale(surface.z, MEDIAN_HEIGHTS.relief);
    const z = heightsOf(surface.z, scale);
    const aspect = spanOf(region.x) / spanOf(region.y);
    const side = Math.min(aspect, 1.3);
    /** @type {Triple} */
    const box = [side, side / aspect, BOX_HEIGHT * Math.min(side, 1)];

    /** @type {(title: string, tickvals: number[], ticktext: string[]) => object} */
    const axis = (title, tickvals, ticktext) => ({
      range: [0, 1],
      title: { text: title },
      tickvals,
      ticktext,
      tickangle: 0,
      gridcolor: inks.floor,
      zeroline: false,
      showspikes: false,
    });
    const [xaxis, yaxis] = /** @type {const} */ (["x", "y"]).map((name) => {
      const ticks = roundTicks(...region[name], 4);
      const places = ticks.map((tick) => fractionAlong(region[name], tick));
      return axis(name, places, ticks.map(tickLabel));
    });
    const losses = [0.5, 1].map((height) => brief(scale.loss(height), 3));
    const relief = {
      type: "surface",
      x: surface.x.map((x) => fractionAlong(region.x, x)),
      y: surface.y.map((y) => fractionAlong(region.y, y)),
      z,
      colorscale: colourScale(inks.relief),
      showscale: false,
      hoverinfo: "skip",
      lighting: { ambient: 0.78, diffuse: 0.32, specular: 0.02, roughness: 0.9, fresnel: 0 },
      contours: { z: { show: true, start: 0.04, end: 1, size: 0.06, color: inks.ridge } },
    };
    const scene = {
      xaxis,
      yaxis,
      zaxis: axis("loss", [0.5, 1], losses),
      aspectmode: "manual",
      aspectratio: xyz(box),
      camera: sceneCamera(view.camera),
      dragmode: false,
      hovermode: false,
    };
    const font = { family: fontFamily(), size: smallText(), color: inks.muted };
    // A static plot would be drawn once as an image, and could not follow the camera.
    const config = { staticPlot: false, plotGlPixelRatio: Math.min(devicePixelRatio, 2) };
    await drawFigure(this.backdrop, [relief], { scene, font }, config);
    this.#drawn = { region, box, scale, z };
    this.refresh();
  }
}

customElements.define("relief-plot", ReliefPlot);
