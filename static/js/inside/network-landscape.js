/** @import { Cue } from "./types.js" */

export class NetworkLandscape extends HTMLElement {
  /** @type {Cue | null} */
  cue = null;

  /** @param {Cue} cue */
  show(cue) {
    this.cue = cue;
  }
}

customElements.define("network-landscape", NetworkLandscape);
