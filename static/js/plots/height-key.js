/** @import { HeightScale } from "../core/heights.js" */
import { brief } from "../core/numbers.js";
import { h } from "../ui/dom.js";

/** Says which losses the surface's colours stand for. */
export class HeightKey extends HTMLElement {
  /**
   * @param {HeightScale} scale
   * @param {string[]} colours
   */
  show(scale, colours) {
    const bar = h("div");
    bar.style.background = `linear-gradient(to right, ${colours.join(", ")})`;
    const losses = [0, 0.5, 1].map((height) => h("span", {}, brief(scale.loss(height), 3)));
    this.replaceChildren(bar, ...losses);
  }
}

customElements.define("height-key", HeightKey);
