/** What a person can do to the page's state. */

/** @import { Experiment, Pair, Region, Settings, View } from "./core/types.js" */
/** @import { State } from "./state.js" */
import { setFrom } from "./core/changes.js";
import { startOf, switchProblem, withProblem } from "./core/experiment.js";
import { clamp } from "./core/numbers.js";
import { lastRow, SPEEDS, stepOf } from "./core/race.js";
import { cover, including, isDrawable } from "./core/region.js";
import { Refusal, Unreachable } from "./net/api.js";
import { catalog, store } from "./state.js";

const END = Number.POSITIVE_INFINITY;

/** @type {(text: string, bad?: boolean) => void} */
export const notify = (text, bad = false) => store.set({ notice: { text, bad } });

/**
 * Does something that asks the server, and tells the person if the server refuses or is away.
 *
 * @param {() => Promise<unknown>} task
 */
export async function attempt(task) {
  try {
    await task();
  } catch (error) {
    if (!(error instanceof Refusal || error instanceof Unreachable)) throw error;
    notify(error.message, true);
  }
}

/**
 * Shows another experiment: paused at a step, or else played from the start. Where motion is not
 * wanted, it is shown finished.
 *
 * @param {Experiment} experiment
 * @param {Partial<State>} [rest]
 * @param {number | null} [step]
 */
export function load(experiment, rest = {}, step = null) {
  const playing = step === null && !matchMedia("(prefers-reduced-motion: reduce)").matches;
  store.set({
    experiment,
    faults: [],
    race: null,
    view: { ...store.state.view, region: null },
    position: step ?? (playing ? 0 : END),
    playing,
    editStep: null,
    spotlight: null,
    runId: null,
    run: null,
    ...rest,
  });
}

/**
 * Changes the experiment. A stored run that is edited carries on as a live race.
 *
 * @param {(experiment: Experiment) => Experiment} change
 */
export function edit(change) {
  store.set({ experiment: change(store.state.experiment), runId: null, run: null });
}

/** @type {Map<string, Settings>} Each surface as it was left, so that a typed formula is not lost. */
const visited = new Map();

/** @param {string} type */
export function chooseProblem(type) {
  const { experiment } = store.state;
  visited.set(experiment.spec.problem.type, experiment.spec.problem);
  load(withProblem(switchProblem(experiment, catalog, type), visited.get(type) ?? {}));
}

/**
 * Sets fields of an optimizer, for the whole run or from the cursor on. The cursor stops, so that
 * one drag of a slider makes one change.
 *
 * @param {number} index
 * @param {Settings} set
 */
export function tune(index, set) {
  const { editStep, experiment: before } = store.state;
  if (editStep !== null && editStep >= before.spec.steps) {
    notify("No step is left after this one. Move the cursor back, or choose Whole run.");
  }
  if (editStep !== null) store.set({ playing: false, position: editStep });
  edit((experiment) => setFrom(experiment, index, editStep, set));
}

/** @param {boolean} fromCursor */
export function editFromCursor(fromCursor) {
  store.set(fromCursor ? { editStep: stepOf(store.state), playing: false } : { editStep: null });
}

/** @type {(patch: Partial<View>) => void} */
export const look = (patch) => store.set({ view: { ...store.state.view, ...patch } });

/** @param {Region} region */
export function lookAt(region) {
  if (isDrawable(region)) look({ region });
}

/**
 * The part of the plane that the plot shows: the chosen region, or else the surface's own view
 * with the start in it.
 *
 * @param {State} state
 * @param {Region} home
 */
export function shownRegion({ view, aspect, experiment }, home) {
  const shape = aspect ?? 1;
  const start = startOf(experiment.spec.problem, catalog);
  return cover(view.region ?? including(cover(home, shape), start), shape);
}

/**
 * Moves the start within the plot, which holds still meanwhile.
 *
 * @param {Pair} start
 * @param {Region} region
 */
export function placeStart(start, region) {
  if (!store.state.view.region) lookAt(region);
  edit((experiment) => withProblem(experiment, { start }));
}

/** @param {number} step */
export function seek(step) {
  const { race } = store.state;
  const ended = race?.results && step >= lastRow(race);
  store.set({ playing: false, position: ended ? END : clamp(step, 0, lastRow(race)) });
}

/** @type {(steps: number) => void} */
export const stepBy = (steps) => seek(stepOf(store.state) + steps);

export function togglePlay() {
  const { playing, race } = store.state;
  const step = stepOf(store.state);
  const again = race?.results && step >= lastRow(race);
  store.set({ playing: !playing, position: again && !playing ? 0 : step });
}

/** @param {number} notches */
export function changeSpeed(notches) {
  const index = SPEEDS.indexOf(store.state.view.speed) + notches;
  look({ speed: SPEEDS[clamp(index, 0, SPEEDS.length - 1)] });
}
