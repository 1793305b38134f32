/**
 * Keeps the address and the page in step: `#surfaces/…` is a share link, `#runs/ID` a stored run,
 * and `#NAME` the section whose `data-page` is NAME.
 */

import { load, notify } from "../actions.js";
import { readLink, writeLink } from "../core/link.js";
import { whenSettled } from "../core/pacing.js";
import { catalog, store } from "../state.js";

const SETTLE_MS = 300;

/** The link to what is on screen. A paused race is linked at its step. */
export function currentLink() {
  const { experiment, view, playing, position } = store.state;
  const step = playing || !Number.isFinite(position) ? null : Math.floor(position);
  return new URL(`#${writeLink({ experiment, view, step })}`, location.href);
}

/** @param {string} link */
function openLink(link) {
  try {
    const { experiment, view, step } = readLink(link, catalog);
    load(experiment, { view }, step);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    notify(`This link can’t be opened: ${error.message}.`, true);
  }
}

/** @param {string[]} pages */
export function startAddress(pages) {
  const opening = store.state;
  /** The link to the experiment on screen: coming back to it loads nothing. */
  let written = "";
  /** The address as last read or written. Another one means that a `hashchange` is on its way. */
  let known = location.hash;

  function read() {
    known = location.hash;
    const link = known.slice(1);
    const [section, id] = link.split("/");
    store.set({ page: pages.includes(section) ? section : "surfaces" });
    if (section === "runs" && id) store.set({ runId: id });
    if (section === "surfaces" && id !== undefined && known !== written) {
      written = known;
      openLink(link);
    }
  }

  function write() {
    const { page, experiment, view, runId } = store.state;
    const untouched = experiment === opening.experiment && view === opening.view && !runId;
    if (page !== "surfaces" || untouched || location.hash !== known) return;
    written = runId === null ? currentLink().hash : `#runs/${runId}`;
    history.replaceState(null, "", written);
    known = location.hash;
  }

  load(opening.experiment, { view: opening.view });
  read();
  addEventListener("hashchange", read);
  const writeSoon = whenSettled(write, SETTLE_MS);
  store.watch(["page", "experiment", "view", "runId", "playing"], writeSoon);
  store.watch(["position"], ({ playing }) => playing || writeSoon());
}
