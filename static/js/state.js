/** The page's one store. Elements render from it, and change it through `actions.js`. */

/** @import { Theme } from "./core/palette.js" */
/** @import { Race } from "./core/race.js" */
/** @import { Catalog, Experiment, Fault, Run, Surface, View } from "./core/types.js" */
/** @import { Status } from "./net/connection.js" */
import { openingExperiment } from "./core/experiment.js";
import { DEFAULT_VIEW } from "./core/link.js";
import { Store } from "./core/store.js";
import { call } from "./net/api.js";
import { Connection } from "./net/connection.js";

/**
 * @typedef {object} State
 * @property {string} page The `data-page` of the section on show.
 * @property {Experiment} experiment What the forms hold.
 * @property {Fault[]} faults Why the server refused that.
 * @property {Race | null} race The last good race, which is what the plots show.
 * @property {boolean} busy Whether a race is being computed.
 * @property {Surface | null} surface
 * @property {View} view
 * @property {number | null} aspect The plot's width over its height, once it is known.
 * @property {number} position The cursor, in steps; Infinity at the end.
 * @property {boolean} playing
 * @property {number | null} editStep The step from which edits apply; null for the whole run.
 * @property {number | null} hoverStep
 * @property {number | null} spotlight The colour of the optimizer being pointed at.
 * @property {string | null} runId The stored run being shown, if the race is not a live one.
 * @property {Run | null} run That run, once it has been read.
 * @property {Status} connection
 * @property {Theme} theme
 * @property {{text: string, bad: boolean} | null} notice
 */

/** @type {Catalog} */
export const catalog = await new Connection().persist(() => call("GET", "catalog"));

/** @type {Store<State>} */
export const store = new Store(
  /** @type {State} */ ({
    page: "surfaces",
    experiment: openingExperiment(catalog),
    faults: [],
    race: null,
    busy: false,
    surface: null,
    view: DEFAULT_VIEW,
    aspect: null,
    position: 0,
    playing: false,
    editStep: null,
    hoverStep: null,
    spotlight: null,
    runId: null,
    run: null,
    connection: "online",
    theme: "light",
    notice: null,
  }),
);

export const connection = new Connection((status) => store.set({ connection: status }));
