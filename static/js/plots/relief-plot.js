/** @import { Camera } from "../core/types.js" */
import { look } from "../actions.js";
import { RaisedPlot } from "./raised-plot.js";
import { followSurface } from "./surface-scene.js";

export { hasWebGL } from "./raised-plot.js";

/** The surface in 3-D. Its camera lives in the store. */
export class ReliefPlot extends RaisedPlot {
  /** @override */
  build() {
    super.build();
    followSurface(this);
  }

  /**
   * @override
   * @param {Camera} camera
   */
  lookFrom(camera) {
    look({ camera });
  }
}

customElements.define("relief-plot", ReliefPlot);
