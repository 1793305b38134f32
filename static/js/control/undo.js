/** Takes back edits to the experiment, and makes them again. */

/** @import { Experiment } from "../core/types.js" */
import { edit, load } from "../actions.js";
import { store } from "../state.js";

/** Edits closer together than this, as in one drag of a slider, are undone as one. */
const PAUSE_MS = 400;
const DEPTH = 100;

/** @type {Experiment[]} */
const past = [];
/** @type {Experiment[]} */
const future = [];
let current = store.state.experiment;
let editedAt = Number.NEGATIVE_INFINITY;

/** @type {(from: Experiment[], to: Experiment[]) => void} */
function travel(from, to) {
  const experiment = from.pop();
  if (!experiment) return;
  const sameSurface = experiment.spec.problem.type === current.spec.problem.type;
  to.push(current);
  current = experiment;
  editedAt = Number.NEGATIVE_INFINITY;
  if (sameSurface) edit(() => experiment);
  else load(experiment);
}

export const undo = () => travel(past, future);
export const redo = () => travel(future, past);

export function startUndo() {
  current = store.state.experiment;
  store.watch(["experiment"], ({ experiment }) => {
    if (experiment === current) return;
    if (performance.now() - editedAt > PAUSE_MS) past.push(current);
    if (past.length > DEPTH) past.shift();
    future.length = 0;
    current = experiment;
    editedAt = performance.now();
  });
}
