/** @import { Batch } from "./types.js" */
import { Outline } from "./thinning.js";

const COLUMNS = /** @type {const} */ (["x", "y", "loss", "lr", "grad_norm"]);

/** Every row of one optimizer so far, as columns whose index is the step. */
export class Track {
  length = 0;
  x = new Float64Array(0);
  y = new Float64Array(0);
  loss = new Float64Array(0);
  lr = new Float64Array(0);
  grad_norm = new Float64Array(0);
  #outline = new Outline();

  /**
   * Adds a batch. Rows already held are written over, so a resumed stream may repeat some.
   *
   * @param {Batch} batch
   */
  append(batch) {
    if (batch.step.length === 0) return;
    const first = batch.step[0];
    this.#reserve(first + batch.step.length);
    for (const name of /** @type {const} */ (["loss", "lr", "grad_norm"])) {
      this[name].set(batch[name], first);
    }
    batch.params.forEach(([x, y = 0], row) => {
      this.x[first + row] = x;
      this.y[first + row] = y;
    });
    this.length = Math.max(this.length, first + batch.step.length);
  }

  /**
   * The loss by which the optimizer is ranked at a step.
   *
   * @param {number} step
   */
  lossAt(step) {
    return this.loss[step];
  }

  /**
   * The steps worth drawing of the path up to a step.
   *
   * @param {number} last
   */
  outline(last) {
    this.#outline.extend(this.x, this.y, this.length);
    return this.#outline.upTo(last);
  }

  /** @param {number} rows */
  #reserve(rows) {
    if (rows <= this.x.length) return;
    const capacity = Math.max(rows, 2 * this.x.length);
    for (const name of COLUMNS) {
      const grown = new Float64Array(capacity);
      grown.set(this[name]);
      this[name] = grown;
    }
  }
}
