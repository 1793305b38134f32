/** The keys that work anywhere on the playground. */

import { changeSpeed, editFromCursor, look, seek, stepBy, togglePlay } from "../actions.js";
import { store } from "../state.js";
import { redo, undo } from "./undo.js";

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
  Undo: ({ shiftKey }) => (shiftKey ? redo() : undo()),
  "?": () => document.getElementById("keys")?.togglePopover(),
};

/** @type {EventTarget | null} The control that was last clicked with a pointer. */
let clicked = null;

/**
 * Whether the focused control has its own use for a key. A button that only has the focus because
 * it was clicked leaves Space to the playback.
 *
 * @type {(target: Element, key: string) => boolean}
 */
function isTaken(target, key) {
  if (target.closest("input[type=text], textarea, dialog")) return true;
  if (target.matches("select")) return key !== "Undo";
  if (key === " ") return target !== clicked && target.matches("button, summary, [type=checkbox]");
  return /^(Arrow|Home|End)/.test(key) && target.matches("input[type=range]");
}

/** @type {(event: KeyboardEvent) => string} */
function nameOf({ key, ctrlKey, metaKey, altKey }) {
  if (altKey) return "";
  if (ctrlKey || metaKey) return key.toLowerCase() === "z" ? "Undo" : "";
  return key;
}

export function startKeys() {
  addEventListener("pointerup", () => {
    clicked = document.activeElement;
  });
  addEventListener("keydown", (event) => {
    const [key, { target }] = [nameOf(event), event];
    if (key === "Tab") clicked = null;
    if (!Object.hasOwn(KEYS, key) || event.defaultPrevented) return;
    if (store.state.page !== "surfaces") return;
    if (target instanceof Element && isTaken(target, key)) return;
    event.preventDefault();
    KEYS[key](event);
  });
}
