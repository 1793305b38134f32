/** The one key to all the panels of a map. */

/** @import { Shading } from "./shading.js" */
/** @import { Picture } from "./types.js" */
import { isOverStarts } from "../core/map.js";
import { brief } from "../core/numbers.js";
import { cssOf } from "../inside/hues.js";
import { h } from "../ui/dom.js";
import { basinColour } from "./shading.js";

/** With more centres than this, the key does not list them. */
const MOST_LISTED = 6;

/** @type {(mark: HTMLElement | string, label: string) => HTMLElement} */
const entry = (mark, label) =>
  h("li", {}, typeof mark === "string" ? h("b", { "aria-hidden": "true" }, mark) : mark, label);

/** @param {number[]} colour */
function patch(colour) {
  const element = h("span", { class: "patch" });
  element.style.background = cssOf(colour);
  return element;
}

/** @param {NonNullable<Shading["bar"]>} bar */
function barOf({ title, scale, colours }) {
  const ticks = scale.ticks.map(({ at, label }) => {
    const tick = h("span", {}, label);
    tick.style.left = `${100 * at}%`;
    return tick;
  });
  const ramp = h("div", {}, ...ticks);
  ramp.style.background = `linear-gradient(to right, ${colours.map(cssOf).join(", ")})`;
  return h("li", { class: "ramp" }, title, ramp);
}

/** @param {Picture} picture */
function centresOf({ basins, experiment }) {
  const centres = basins?.centres ?? [];
  const hint = experiment.spec.tolerance == null && "A tolerance adds speeds and local minima";
  /** @type {(value: number) => string} */
  const rounded = (value) => brief(Math.abs(value) < 0.005 ? 0 : value, 3);
  const listed =
    centres.length > MOST_LISTED
      ? [entry(patch(basinColour(0)), `${centres.length} resting places, in colours that repeat`)]
      : centres.map(({ at, colour }) =>
          entry(patch(basinColour(colour)), `(${at.map(rounded).join(", ")})`),
        );
  return hint ? [...listed, h("li", {}, hint)] : listed;
}

/**
 * @param {Picture} picture
 * @param {Shading | null} shading Null for curves.
 */
export function keyOf(picture, shading) {
  const marks = [entry("○", "The race’s own setting")];
  if (shading?.colouring !== "basin") marks.push(entry("◆", "Best"));
  if (!shading) return [...marks, entry("✕", "Diverged")];
  const starts = isOverStarts(picture.experiment.map.axes);
  if (starts && picture.ground?.minima.length) marks.push(entry("★", "Global minimum"));
  return [
    ...(shading.bar ? [barOf(shading.bar)] : []),
    ...(shading.colouring === "basin" ? centresOf(picture) : []),
    ...shading.classes.map(({ colour, label }) => entry(patch(colour), label)),
    entry(h("span", { class: "patch hatched" }), "Diverged"),
    ...marks,
  ];
}
