/** Starts the Networks page, when it is first shown. */

import "./network-charts.js";
import "./network-form.js";
import "./network-standings.js";
import "./training-bar.js";
/** @import { NetworkView } from "../core/types.js" */
import { attempt } from "../actions.js";
import { openRun } from "../control/address.js";
import { startClock } from "../control/clock.js";
import { startKeys } from "../control/keys.js";
import { withStorage } from "../control/storage.js";
import { experimentOf } from "../core/experiment.js";
import { TABS } from "../core/network-metrics.js";
import { call, isOpen, runRoute } from "../net/api.js";
import { catalog, NO_NETWORK, networks } from "../state.js";
import { readDatasets, suggestionFor } from "./actions.js";
import { NetworkStage } from "./network-stage.js";
import { LAST_RUN, startTraining, train } from "./training.js";

const OPENING_DATA = "spirals";

const isBlank = () => networks.state.experiment === NO_NETWORK;

/** Without a link, the page opens on the run that this tab left in training, or else on spirals. */
async function open() {
  const id = withStorage((storage) => storage.getItem(LAST_RUN), "sessionStorage");
  const run = id && (await call("GET", runRoute(id)).catch(() => null));
  if (run && isOpen(run) && isBlank() && networks.state.page === networks.name) return openRun(run);
  withStorage((storage) => storage.removeItem(LAST_RUN), "sessionStorage");
  const suggestion = await suggestionFor(OPENING_DATA);
  if (isBlank()) networks.load(experimentOf(suggestion.spec, catalog), { suggestion });
}

/** @param {number} place */
const showTab = (place) => () =>
  networks.look({ tab: /** @type {NetworkView["tab"]} */ (Object.keys(TABS)[place]) });

/** @param {HTMLElement} section It holds the page's elements in a template. */
export async function startNetworks(section) {
  await attempt(() => Promise.all([readDatasets(), isBlank() && open()]));
  const template = section.querySelector("template");
  if (isBlank() || !template) {
    section.querySelector(".empty")?.replaceChildren("The page could not start. Reload to retry.");
    return;
  }
  startTraining();
  section.replaceChildren(document.importNode(template.content, true));
  const stage = section.querySelector("network-stage");
  startClock(networks);
  startKeys(networks, {
    ...Object.fromEntries(Object.keys(TABS).map((_, place) => [place + 1, showTab(place)])),
    t: train,
    v: () => stage instanceof NetworkStage && stage.turnLandscape(),
  });
}
