/**
 * The stores, one for each playground. Elements render from the store of the page that they are on,
 * and change it through its methods and `actions.js`.
 */

/** @import { Theme } from "./core/palette.js" */
/** @import { Race } from "./core/race.js" */
/** @import { Catalog, Experiment, Fault, Run, Surface, View } from "./core/types.js" */
/** @import { Dataset, NetworkView, Plan, Suggestion } from "./core/types.js" */
/** @import { Status } from "./net/connection.js" */
import { experimentOf, openingExperiment } from "./core/experiment.js";
import { DEFAULT_NETWORK_VIEW, DEFAULT_VIEW } from "./core/link.js";
import { call } from "./net/api.js";
import { Connection } from "./net/connection.js";
import { Playground } from "./playground.js";

/**
 * @typedef {object} Common What every playground has.
 * @property {string} page The `data-page` of the section on show.
 * @property {Theme} theme
 * @property {Experiment} experiment What the forms hold.
 * @property {Fault[]} faults Why the server refused that.
 * @property {Plan | null} plan What the last good network spec comes to.
 * @property {Suggestion | null} suggestion The server's defaults for a network's data and model.
 * @property {Race | null} race The last good race, which is what the plots show.
 * @property {boolean} busy Whether a race is being computed.
 * @property {{speed: number, logSteps: boolean}} view
 * @property {number} position The cursor, in steps; Infinity at the end.
 * @property {boolean} playing
 * @property {number | null} editStep The step from which edits apply; null for the whole run.
 * @property {number | null} hoverStep
 * @property {number | null} spotlight The colour of the optimizer being pointed at.
 * @property {string | null} runId The stored run whose spec the forms hold, until it is edited.
 * @property {Run | null} run The run that the race is read from, if it is not a live one.
 *
 * @typedef {object} OfSurfaces
 * @property {View} view
 * @property {Surface | null} surface
 * @property {number | null} aspect The plot's width over its height, once it is known.
 * @property {Status} connection
 * @property {{text: string, bad: boolean} | null} notice
 * @typedef {Common & OfSurfaces} State
 *
 * @typedef {object} OfNetworks
 * @property {NetworkView} view
 * @property {Dataset[]} datasets
 * @property {string | null} draft The id of the run on show, if History does not list it.
 * @typedef {Common & OfNetworks} NetworkState
 */

/** @type {Catalog} */
export const catalog = await new Connection().persist(() => call("GET", "catalog"));

/** @type {Omit<Common, "experiment" | "view">} */
const BLANK = {
  page: "",
  theme: "light",
  faults: [],
  plan: null,
  suggestion: null,
  race: null,
  busy: false,
  position: 0,
  playing: false,
  editStep: null,
  hoverStep: null,
  spotlight: null,
  runId: null,
  run: null,
};

/** The Surfaces page's store. It also has what belongs to no page: notices and the connection. */
export const store = new Playground(
  "surfaces",
  /** @type {State} */ ({
    ...BLANK,
    experiment: openingExperiment(catalog),
    view: DEFAULT_VIEW,
    surface: null,
    aspect: null,
    connection: "online",
    notice: null,
  }),
  { region: null },
);

/** Stands in the Networks page's store until a link, a run or the server gives it an experiment. */
export const NO_NETWORK = experimentOf({ problem: { type: "network" }, optimizers: [] }, catalog);

export const networks = new Playground(
  "networks",
  /** @type {NetworkState} */ ({
    ...BLANK,
    experiment: NO_NETWORK,
    view: DEFAULT_NETWORK_VIEW,
    datasets: [],
    draft: null,
  }),
  { hidden: [] },
);
store.watch(["page", "theme"], ({ page, theme }) => networks.set({ page, theme }));

/** @type {Playground<Common>[]} */
export const playgrounds = /** @type {any[]} */ ([store, networks]);

/** @type {(page: string | undefined) => Playground<Common> | undefined} */
export const playgroundOf = (page) => playgrounds.find(({ name }) => name === page);

export const connection = new Connection((status) => store.set({ connection: status }));
