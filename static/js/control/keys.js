/** The keys that work anywhere on the playground. */

import { changeSpeed, editFromCursor, look, seek, stepBy, togglePlay } from "../actions.js";
import { store } from "../state.js";

/** @type {Record<string, (event: KeyboardEvent) => void>} */
const KEYS = {
  " ": togglePlay,
  k: togglePlay,
  ArrowLeft: ({ shiftKey }) => stepBy(shiftKey ? -10 : -1),
  ArrowRight: ({ shiftKey }) => stepBy(shiftKey ? 10 : 1),
  Home: () => seek(0),
  End: () => seek(Number.POSITIVE_INFINITY),
  "<": () => changeSpeed(-1),
  ">": () => changeSpeed(1),
  v: () => look({ mode: store.state.view.mode === "contour" ? "relief" : "contour" }),
  c: () => editFromCursor(store.state.editStep === null),
  "?": () => document.getElementById("keys")?.togglePopover(),
};

/**
 * Whether the focused control has its own use for a key.
 *
 * @type {(target: Element, key: string) => boolean}
 */
function isTaken(target, key) {
  if (target.closest("input[type=text], textarea, select, dialog")) return true;
  if (key === " ") return target.matches("button, summary, input[type=checkbox]");
  return key.length > 1 && target.matches("input[type=range]");
}

export function startKeys() {
  addEventListener("keydown", (event) => {
    const { key, target, ctrlKey, metaKey, altKey, defaultPrevented } = event;
    if (!Object.hasOwn(KEYS, key) || ctrlKey || metaKey || altKey || defaultPrevented) return;
    if (store.state.page !== "surfaces") return;
    if (target instanceof Element && isTaken(target, key)) return;
    event.preventDefault();
    KEYS[key](event);
  });
}
