import assert from "node:assert/strict";
import { test } from "node:test";
import { runnable, setFrom } from "../../../static/js/core/changes.js";
import { addOptimizer, experimentOf, withProblem } from "../../../static/js/core/experiment.js";
import { DEFAULT_NETWORK_VIEW, readLink, writeLink } from "../../../static/js/core/link.js";
import { adopt, countIn } from "../../../static/js/core/network-experiment.js";
import { fieldsOf } from "../../../static/js/core/schema.js";
import { catalog } from "./fixtures.js";

const suggestionOf = (dataset, model, lr, ...types) => ({
  spec: {
    problem: { type: "network", dataset, model: { type: model }, size: null },
    optimizers: types.map((type) => ({ type, lr, momentum: 0 })),
    epochs: 5,
  },
  rates: { sgd: lr, adam: lr / 10 },
});
const MOONS = suggestionOf("moons", "mlp", 1, "sgd");
const DIGITS = suggestionOf("digits", "mlp", 5, "adam", "adam");
const moons = experimentOf(MOONS.spec, catalog);

test("a network keeps its epochs, and loses only the settings that are defaults", () => {
  assert.deepEqual([moons.spec.steps, moons.spec.epochs], [null, 5]);
  assert.deepEqual(moons.spec.optimizers, [{ type: "sgd", lr: 1 }]);
  const { spec } = experimentOf({ problem: { type: "network" }, optimizers: [] }, catalog);
  assert.deepEqual(spec.problem, { type: "network", dataset: "spirals", model: { type: "mlp" } });
  assert.equal(spec.steps, 200);
});

test("other data brings its own optimizers, unless more than a rate was changed", () => {
  const tuned = setFrom(moons, 0, null, { lr: 0.2 });
  assert.deepEqual(adopt(tuned, MOONS, DIGITS, catalog), experimentOf(DIGITS.spec, catalog));

  const own = addOptimizer(setFrom(moons, 0, 3, { lr: 9 }), catalog, "adam", MOONS.rates);
  assert.equal(own.spec.optimizers[1].lr, 0.1);
  const { spec, colours } = adopt({ ...own, colours: [4, 2] }, MOONS, DIGITS, catalog);
  assert.deepEqual(spec.optimizers, [
    { type: "sgd", lr: 5 },
    { type: "adam", lr: 0.5 },
  ]);
  assert.deepEqual([spec.problem.dataset, spec.changes, colours], ["digits", [], [4, 2]]);
});

test("the size of the data outlasts a change of model, but not of data", () => {
  const small = withProblem(moons, { size: 50 });
  const linear = suggestionOf("moons", "linear", 1, "sgd");
  assert.equal(adopt(small, MOONS, linear, catalog).spec.problem.size, 50);
  assert.equal(adopt(small, MOONS, DIGITS, catalog).spec.problem.size, null);
});

test("the length converts between epochs and steps, and changes past it are not sent", () => {
  const inSteps = countIn(moons, "steps", { steps_per_epoch: 7 });
  assert.deepEqual([inSteps.spec.steps, inSteps.spec.epochs], [35, null]);
  const { spec } = countIn(inSteps, "epochs", { steps_per_epoch: 10 });
  assert.deepEqual([spec.steps, spec.epochs], [null, 4]);
  const changed = setFrom(setFrom(moons, 0, 35, { lr: 2 }), 0, 36, { lr: 3 });
  assert.equal(runnable(changed.spec, 35).changes.length, 1);
});

test("a setting for networks alone is on no surface's form", () => {
  const schema = { properties: { unit: { type: "string", "x-ui": { networks: true } } } };
  assert.deepEqual([fieldsOf(schema).length, fieldsOf(schema, "networks").length], [0, 1]);
});

test("a network's link carries its view, and a senseless part falls back", () => {
  const shared = { experiment: moons, view: { ...DEFAULT_NETWORK_VIEW, tab: "layers" }, step: 4 };
  assert.match(writeLink(shared), /^networks\/1\/[\w-]+$/);
  assert.deepEqual(readLink(writeLink(shared), catalog), shared);
  const view = { tab: "constructor", charts: ["lr"], logs: 1, across: "x", hidden: [-1] };
  assert.deepEqual(readLink(writeLink({ ...shared, view }), catalog).view, DEFAULT_NETWORK_VIEW);
});

test("a network that the forms could not show is refused", () => {
  const models = [null, { type: "magic" }, { type: "mlp", hidden: 3 }];
  for (const broken of [{ dataset: 3 }, ...models.map((model) => ({ model }))]) {
    const link = writeLink({ experiment: withProblem(moons, broken) });
    assert.throws(() => readLink(link, catalog), RangeError);
  }
});
