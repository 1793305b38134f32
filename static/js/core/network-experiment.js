/** Edits to a network's experiment. Each returns a new one and leaves its argument alone. */

/** @import { Catalog, Experiment, Network, Settings, Suggestion, Typed } from "./types.js" */
import { experimentOf, suggested, withProblem, withSpec } from "./experiment.js";

/** What describes the data and its splits, and so outlasts a change of model. */
const OF_THE_DATA = ["size", "noise", "validation", "test", "data_seed"];

/** @type {(settings: Settings, names: string[]) => Settings} */
const pick = (settings, names) =>
  Object.fromEntries(Object.entries(settings).filter(([name]) => names.includes(name)));

/** @type {(optimizers: Typed[]) => string} */
const lineUpOf = (optimizers) => JSON.stringify(optimizers.map(({ lr, ...rest }) => rest));

/**
 * Moves to the server's suggestion for other data or another model. Optimizers that differ from the
 * former suggestion's in more than their rates stay, at the rates suggested now.
 *
 * @param {Experiment} experiment
 * @param {Suggestion | null} former
 * @param {Suggestion} suggestion
 * @param {Catalog} catalog
 * @returns {Experiment}
 */
export function adopt({ spec, colours, ...rest }, former, suggestion, catalog) {
  const fresh = experimentOf({ ...suggestion.spec, ...pick(spec, ["device"]) }, catalog);
  const sameData = fresh.spec.problem.dataset === spec.problem.dataset;
  const next = withProblem({ ...rest, ...fresh }, sameData ? pick(spec.problem, OF_THE_DATA) : {});
  const offered = former && experimentOf(former.spec, catalog).spec.optimizers;
  if (offered && lineUpOf(offered) === lineUpOf(spec.optimizers)) return next;
  const optimizers = spec.optimizers.map((optimizer) => ({
    ...optimizer,
    ...suggested(suggestion.rates, optimizer.type),
  }));
  return { ...withSpec(next, { optimizers }), colours };
}

/** @type {(experiment: Experiment, patch: Settings) => Experiment} */
export const withModel = (experiment, patch) =>
  withProblem(experiment, { model: { ...experiment.spec.problem.model, ...patch } });

/** @type {(spec: Settings) => "steps" | "epochs"} */
export const lengthUnit = (spec) =>
  spec.steps == null && spec.epochs != null ? "epochs" : "steps";

/**
 * Counts the same length in the other unit, rounding up to whole epochs.
 *
 * @type {(experiment: Experiment, unit: "steps" | "epochs", network: Network) => Experiment}
 */
export function countIn(experiment, unit, { steps_per_epoch }) {
  const { spec } = experiment;
  if (unit === lengthUnit(spec)) return experiment;
  /** @type {Settings} */
  const length =
    unit === "steps"
      ? { steps: spec.epochs * steps_per_epoch, epochs: null }
      : { steps: null, epochs: Math.ceil(spec.steps / steps_per_epoch) };
  return withSpec(experiment, length);
}
