/** Starts the page: the elements define themselves, and the controllers connect the store. */

import "./forms/optimizer-list.js";
import "./forms/problem-form.js";
import "./views/page-actions.js";
import "./views/page-status.js";
import "./views/playback-bar.js";
import "./views/race-charts.js";
import "./views/race-standings.js";
import "./views/run-banner.js";
import "./views/run-history.js";
import "./views/surface-stage.js";
import { startAddress } from "./control/address.js";
import { startClock } from "./control/clock.js";
import { startKeys } from "./control/keys.js";
import { startRacing } from "./control/racing.js";
import { startSampling } from "./control/sampling.js";
import { startTheme } from "./control/theme.js";
import { startUndo } from "./control/undo.js";
import { store } from "./state.js";

/** A page is a section with a `data-page`, and a link to `#` and that name in the navigation. */
const sections = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-page]")]);

startTheme();
startAddress(sections.map(({ dataset }) => dataset.page ?? ""));
store.watch(["page"], ({ page }) => {
  for (const section of sections) section.hidden = section.dataset.page !== page;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#${page}` ? "page" : null;
  }
});
document.getElementById("loading")?.remove();
startRacing();
startSampling();
startClock();
startUndo();
startKeys();
