/** @import { Triple } from "../core/camera.js" */
/** @import { HeightScale } from "../core/heights.js" */
/** @import { Projection } from "../core/tracing.js" */
/** @import { Camera, Region, Samples } from "../core/types.js" */
/** @import { Scene } from "./scene.js" */
import { roundTicks } from "../core/axes.js";
import { eyeOf, orbit, projector } from "../core/camera.js";
import { between } from "../core/grids.js";
import { heightScale, heightsOf, MEDIAN_HEIGHTS } from "../core/heights.js";
import { brief, tickLabel } from "../core/numbers.js";
import { oneAtATime } from "../core/pacing.js";
import { colourScale, INKS } from "../core/palette.js";
import { extentOf, fractionAlong } from "../core/region.js";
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
 * A name that Plotly shows as typed. Its 3-D scenes decode entities and then read tags, so a
 * space of no width after each bracket and ampersand keeps them from being either.
 *
 * @type {(name: string) => string}
 */
const asText = (name) => name.replace(/[<&]/g, "$&\u200b");

/**
 * A scene in 3-D. The camera belongs to the scene's owner, and both Plotly and the canvases follow
 * it, so nothing that arrives can move it.
 */
export class RaisedPlot extends RacePlot {
  /** @type {{region: Region, box: Triple, scale: HeightScale, z: Samples["z"]} | null} */
  #drawn = null;
  #aim = oneAtATime(async () => {
    if (!this.#drawn || !this.scene) return;
    await Plotly.relayout(this.backdrop, { "scene.camera": sceneCamera(this.scene.camera) });
  });

  /** @override */
  build() {
    super.build();
    /** @type {(turn: number, tilt: number, factor?: number) => void} */
    const move = (...by) => {
      if (this.scene) this.lookFrom(orbit(this.scene.camera, ...by));
    };
    onGestures(this, {
      drag: () => (_, by) => move(-by[0] * RADIANS_PER_PIXEL, by[1] * RADIANS_PER_PIXEL),
      zoom: (factor) => move(0, 0, factor),
    });
    onArrows(this, "3-D plot. Arrow keys turn it.", ([right, up]) => move(-right / 10, -up / 10));
  }

  /**
   * Asks the scene's owner for another camera.
   *
   * @abstract
   * @param {Camera} _camera
   */
  lookFrom(_camera) {}

  /**
   * @override
   * @param {Scene | null} scene
   */
  show(scene) {
    const turned = scene?.camera !== this.scene?.camera;
    super.show(scene);
    if (turned) this.#aim();
  }

  /** @override */
  get projection() {
    if (!this.#drawn || !this.scene || this.hidden) return null;
    const { region, box, scale, z } = this.#drawn;
    const sheet = this.size;
    const toScreen = projector(this.scene.camera, sheet);
    /** @type {Projection["lift"]} */
    const lift = ([left, top], loss) => {
      const [across, up] = [left / sheet[0], 1 - top / sheet[1]];
      const grounded = loss === null || Number.isNaN(loss);
      const height = grounded ? between(z, across, up) : scale.height(loss);
      return toScreen([(across - 0.5) * box[0], (up - 0.5) * box[1], (height - 0.5) * box[2]]);
    };
    return { region, sheet, lift };
  }

  /**
   * @override
   * @param {Scene} shown
   */
  async drawSurface({ ground, axes, aspect, camera, theme }) {
    const inks = INKS[theme];
    const region = extentOf(ground);
    const scale = heightScale(ground.z, MEDIAN_HEIGHTS.relief);
    const z = heightsOf(ground.z, scale);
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
    const [xaxis, yaxis] = /** @type {const} */ (["x", "y"]).map((name, index) => {
      const ticks = roundTicks(...region[name], 4);
      const places = ticks.map((tick) => fractionAlong(region[name], tick));
      return axis(asText(axes[index]), places, ticks.map(tickLabel));
    });
    const losses = [0.5, 1].map((height) => brief(scale.loss(height), 3));
    const relief = {
      type: "surface",
      x: ground.x.map((x) => fractionAlong(region.x, x)),
      y: ground.y.map((y) => fractionAlong(region.y, y)),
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
      camera: sceneCamera(camera),
      dragmode: false,
      hovermode: false,
    };
    const font = { family: fontFamily(), size: smallText(), color: inks.muted };
    // A static plot would be drawn once as an image, and could not follow the camera.
    const config = { staticPlot: false, plotGlPixelRatio: Math.min(devicePixelRatio, 2) };
    await drawFigure(this.backdrop, [relief], { scene, font }, config);
    this.#drawn = { region, box, scale, z };
    if (this.scene?.camera !== camera) this.#aim();
    this.refresh();
  }
}
