/** What can be done to a stored run, wherever it is shown. */

/** @import { Run } from "../core/types.js" */
import { attempt } from "../actions.js";
import { call, isOpen, runRoute } from "../net/api.js";
import { button } from "../ui/buttons.js";
import { h } from "../ui/dom.js";

/** @type {(run: Run) => HTMLElement} */
export const statusOf = ({ status }) => h("span", { class: `status ${status}` }, status);

/**
 * The buttons that suit a run's status.
 *
 * @param {Run} run
 * @param {(run: Run) => void} onChange
 */
export function controlsOf(run, onChange) {
  if (!isOpen(run)) return [];
  /** @type {(label: string, verb: string) => HTMLElement} */
  const control = (label, verb) =>
    button(
      label,
      () => attempt(async () => onChange(await call("POST", `${runRoute(run.id)}/${verb}`))),
      { "aria-label": `${label} run` },
    );
  return [
    run.status === "paused" ? control("Resume", "resume") : control("Pause", "pause"),
    control("Cancel", "cancel"),
  ];
}

/** @type {(run: Run) => string} */
export const createdAt = ({ created }) =>
  new Date(created).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
