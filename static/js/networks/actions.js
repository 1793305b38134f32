/** What a person can do to a network, on the Networks page or on a map. */

/** @import { Dataset, Suggestion } from "../core/types.js" */
/** @import { Playground } from "../playground.js" */
/** @import { Common } from "../state.js" */
import { attempt } from "../actions.js";
import { isSameProblem } from "../core/experiment.js";
import { adopt } from "../core/network-experiment.js";
import { call } from "../net/api.js";
import { catalog, connection, playgrounds } from "../state.js";

export const OPENING_DATA = "spirals";

/** @type {Map<string, Suggestion>} */
const suggestions = new Map();

/**
 * The server's defaults for a data set, with its own choice of model unless one is named.
 *
 * @param {string} dataset
 * @param {string} [model]
 * @returns {Promise<Suggestion>}
 */
export async function suggestionFor(dataset, model) {
  const route = `preview/suggestion?${new URLSearchParams({ dataset, ...(model && { model }) })}`;
  const suggestion = suggestions.get(route) ?? (await connection.persist(() => call("GET", route)));
  suggestions.set(route, suggestion);
  return suggestion;
}

export async function readDatasets() {
  /** @type {Dataset[]} */
  const datasets = await connection.persist(() => call("GET", "datasets"));
  for (const playground of playgrounds) playground.set({ datasets });
  return datasets;
}

let choices = 0;

/**
 * Moves to other data or another type of model, with the settings that the server suggests.
 *
 * @param {Playground<Common>} playground
 * @param {string} dataset
 * @param {string} [model]
 */
export function choose(playground, dataset, model) {
  choices += 1;
  const choice = choices;
  return attempt(async () => {
    const suggestion = await suggestionFor(dataset, model);
    if (choice !== choices) return;
    const { experiment: before, suggestion: former } = playground.state;
    const experiment = adopt(before, former, suggestion, catalog);
    if (isSameProblem(before, experiment)) playground.set({ experiment, suggestion, runId: null });
    else playground.switchTo(experiment, { suggestion });
  });
}
