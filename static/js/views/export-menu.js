/** @import { Race, Runner } from "../core/race.js" */
/** @import { Common } from "../state.js" */
import { attempt, notify } from "../actions.js";
import { openExperiment } from "../control/address.js";
import { csvChunks } from "../core/csv.js";
import { experimentOf } from "../core/experiment.js";
import { checkShape } from "../core/link.js";
import { experimentOfSweep, sweepOf } from "../core/map.js";
import { count } from "../core/numbers.js";
import { stepOf } from "../core/race.js";
import { call, fetchFile, runRoute } from "../net/api.js";
import { catalog, maps, playgroundOf, store } from "../state.js";
import { button } from "../ui/buttons.js";
import { h, swatch } from "../ui/dom.js";

/** @type {(race: Pick<Race, "spec">, ending: string) => string} */
const nameOf = ({ spec: { problem } }, ending) =>
  `optiplay-${problem.dataset ?? problem.type}${ending}`;

/** @type {(file: Blob, name: string) => void} */
function download(file, name) {
  const href = URL.createObjectURL(file);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * A live race is written by the page; a network's run, with its many columns, by the server.
 *
 * @param {Common} state
 */
function exportSteps({ race, run }) {
  if (!race) return;
  if (race.network && run) {
    return h("a", { href: `api/${runRoute(run.id)}/steps.csv`, download: true }).click();
  }
  // A blob may be kept on disk, which a string can't.
  const parts = Array.from(csvChunks(race), (chunk) => new Blob([chunk]));
  download(new Blob(parts, { type: "text/csv" }), nameOf(race, ".csv"));
}

/** @type {(spec: object, name: string) => void} */
function downloadJson(spec, name) {
  const text = `${JSON.stringify(spec, null, 2)}\n`;
  download(new Blob([text], { type: "application/json" }), name);
}

/** @param {Common} state */
function exportSpec({ race }) {
  if (race) downloadJson(race.spec, nameOf(race, ".json"));
}

/** What can be taken from the map on show. */
function mapItems() {
  const { picture } = maps.state;
  const { experiment } = picture ?? maps.state;
  /** @param {string} form */
  const cells = async (form) =>
    (await import("../maps/actions.js")).withSweep(async (route) => {
      await call("GET", `${route}?cells=false`);
      h("a", { href: `api/${route}/cells.${form}`, download: true }).click();
    });
  return [
    button("Every cell as CSV", () => cells("csv"), { disabled: !picture }),
    button("Every cell as NPZ", () => cells("npz"), { disabled: !picture }),
    button("The spec as JSON", () =>
      downloadJson(sweepOf(experiment), nameOf(experiment, "-map.json")),
    ),
  ];
}

/**
 * A button for each optimizer's weights at the cursor, or at its last step if it stopped earlier.
 *
 * @param {Common} state
 */
function weightsOf(state) {
  const { race, run } = state;
  if (!race?.network || !run) return [];
  /** @type {(runner: Runner, index: number) => HTMLElement} */
  const item = ({ label, colour, track }, index) => {
    const step = Math.min(stepOf(state), track.length - 1);
    const route = `${runRoute(run.id)}/weights.safetensors?optimizer=${index}&step=${step}`;
    const name = nameOf(race, `-${label.replace(/[^\p{L}\p{N}]+/gu, "_")}-${step}.safetensors`);
    const onclick = () =>
      attempt(async () => {
        notify(`Working out the weights of ${label} at step ${count(step)}…`);
        download(await fetchFile(route), name);
      });
    const text = `${label} at step ${count(Math.max(step, 0))}`;
    return h("button", { type: "button", onclick, disabled: step < 0 }, swatch(colour), text);
  };
  return [h("p", { class: "about" }, "Weights as safetensors"), ...race.runners.map(item)];
}

/** @param {File} file */
async function openSpec(file) {
  try {
    const spec = JSON.parse(await file.text());
    checkShape(spec?.run ?? spec, catalog);
    openExperiment(spec.run ? experimentOfSweep(spec, catalog) : experimentOf(spec, catalog));
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof RangeError)) throw error;
    const reason = error instanceof SyntaxError ? "it is not JSON" : error.message;
    notify(`${file.name} can’t be opened: ${reason}.`, true);
  }
}

/** The menu of what can be taken from the playground on show, and the input that opens a spec. */
export function exportMenu() {
  const shown = () => playgroundOf(store.state.page)?.state ?? store.state;
  const file = h("input", { type: "file", accept: ".json,application/json", hidden: true });
  file.onchange = async () => {
    if (file.files?.[0]) await openSpec(file.files[0]);
    file.value = "";
  };
  const steps = button("Every step as CSV", () => exportSteps(shown()));
  const spec = button("The spec as JSON", () => exportSpec(shown()));
  const open = button("Open a spec…", () => file.click());
  const menu = h("div", { id: "export", class: "menu", popover: true }, steps, spec, open);
  menu.onclick = () => menu.hidePopover();
  menu.addEventListener("beforetoggle", ({ newState }) => {
    if (newState !== "open") return;
    const own = store.state.page === maps.name ? mapItems() : [steps, spec];
    menu.replaceChildren(...own, open, ...weightsOf(shown()));
  });
  const update = () => {
    const { race, run } = shown();
    steps.disabled = !race?.results && !race?.network && run?.status !== "paused";
    spec.disabled = !race;
  };
  return { elements: [menu, file], update };
}
