/** Moves the cursor while the race plays. */

import { advance, stepOf } from "../core/race.js";
import { store } from "../state.js";

/** A stall, such as a hidden tab, counts for no more than this. */
const LONGEST_FRAME_S = 0.1;

export function startClock() {
  let frame = 0;
  let before = 0;

  /** @param {number} now */
  function tick(now) {
    const { race, surface, position, view } = store.state;
    const seconds = Math.min(Math.max(now - before, 0) / 1000, LONGEST_FRAME_S);
    before = now;
    frame = requestAnimationFrame(tick);
    if (!race || !surface) return;
    const next = advance(race, position, seconds * view.speed);
    store.set({ position: next, playing: Number.isFinite(next) });
  }

  store.watch(["playing", "page"], ({ playing, page }) => {
    cancelAnimationFrame(frame);
    before = performance.now();
    if (playing && page === "surfaces") frame = requestAnimationFrame(tick);
  });

  // Edits apply at the cursor. It may stand beyond a race that has diverged, but not beyond the run.
  store.watch(["position", "race"], (state) => {
    const { editStep, position, experiment } = state;
    if (editStep === null || (position === editStep && editStep <= experiment.spec.steps)) return;
    store.set({ editStep: stepOf(state) });
  });
}
