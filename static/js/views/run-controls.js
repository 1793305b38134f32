/** What can be done to a stored run or sweep, wherever it is shown. */

/** @import { Run, Sweep } from "../core/types.js" */
import { attempt } from "../actions.js";
import { call, isOpen, routeOf } from "../net/api.js";
import { button } from "../ui/buttons.js";
import { h } from "../ui/dom.js";

/** @type {(run: Run | Sweep) => HTMLElement} */
export const statusOf = ({ status }) => h("span", { class: `status ${status}` }, status);

/**
 * The buttons that suit a run's status.
 *
 * @template {Run | Sweep} Job
 * @param {Job} run
 * @param {(run: Job) => void} onChange
 */
export function controlsOf(run, onChange) {
  if (!isOpen(run)) return [];
  /** @type {(label: string, verb: string) => HTMLElement} */
  const control = (label, verb) =>
    button(
      label,
      () => attempt(async () => onChange(await call("POST", `${routeOf(run)}/${verb}`))),
      { "aria-label": `${label} ${"cells" in run ? "map" : "run"}` },
    );
  return [
    run.status === "paused" ? control("Resume", "resume") : control("Pause", "pause"),
    control("Cancel", "cancel"),
  ];
}

/** @type {(run: Run | Sweep) => string} */
export const createdAt = ({ created }) =>
  new Date(created).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
