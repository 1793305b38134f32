/**
 * What the views of a network are shown, and what the server answers them. This holds no code.
 *
 * @import { Run } from "../core/types.js"
 *
 * @typedef {object} Cue What the page tells a view, as often as every frame.
 * @property {Run | null} run
 * @property {number} step The cursor.
 * @property {boolean} playing
 * @property {boolean} dark
 * @property {string[]} colours Each optimizer's CSS colour.
 * @property {boolean[]} shown
 * @property {number[]} reached The last step received of each optimizer.
 * @property {(optimizer: number) => {x: ArrayLike<number>, y: ArrayLike<number>}} path
 */

export {};
