/** @import { Result, Run } from "../core/types.js" */
import { attempt } from "../actions.js";
import { brief, count, counted, percent } from "../core/numbers.js";
import { oneAtATime } from "../core/pacing.js";
import { call, runRoute } from "../net/api.js";
import { catalog, connection, playgrounds } from "../state.js";
import { button, deleteButton } from "../ui/buttons.js";
import { arrange, Component, h, swatch } from "../ui/dom.js";
import { controlsOf, createdAt, statusOf } from "./run-controls.js";

const PAGE_SIZE = 25;
const POLL_MS = 1000;
const NOTHING =
  "Nothing is stored yet. Press Save to keep a race, or Train a network; " +
  "runs that scripts send to the API appear too.";

/**
 * How an optimizer did: a classifier by its accuracy, anything else by its loss.
 *
 * @type {(result: Result) => string}
 */
function scoreOf({ status, loss, test_accuracy, validation_accuracy, test_loss }) {
  if (status === "diverged") return status;
  if (test_accuracy != null) return `${percent(test_accuracy)} test`;
  if (validation_accuracy != null) return `${percent(validation_accuracy)} validation`;
  return test_loss == null ? brief(loss, 3) : `${brief(test_loss, 3)} test loss`;
}

/** @type {(run: Run) => HTMLElement[]} */
const resultsOf = ({ results }) =>
  results.map((result, index) =>
    h(
      "li",
      { title: result.reason },
      swatch(index),
      h("span", {}, result.label),
      h("b", { class: result.status }, scoreOf(result)),
    ),
  );

/** @type {(run: Run) => string} */
function titleOf({ spec: { problem }, network }) {
  const kind = network ? problem.model.type : problem.type;
  const entry = (network ? catalog.models : catalog.problems).find(({ type }) => type === kind);
  const title = entry?.title ?? kind;
  return network ? `${network.dataset} · ${title}` : (problem.formula ?? title);
}

/** @type {(run: Run) => string} */
function lengthOf({ spec, results, status, network }) {
  const total = counted(network?.steps ?? spec.steps ?? spec.epochs, "step");
  const done = Math.max(0, ...results.map(({ steps }) => steps));
  const length = status === "done" ? total : `${count(done)} of ${total}`;
  return network ? `${length} · ${counted(network.parameters, "parameter")}` : length;
}

/**
 * A run's place in the list. It is updated in place, so that a poll never takes a button from
 * under the pointer.
 *
 * @param {Run} first
 * @param {() => void} refresh
 */
function entryOf(first, refresh) {
  const { id } = first;
  const title = titleOf(first);
  const [state, details, controls] = [h("span"), h("p", { class: "about" }), h("span")];
  const [results, error] = [h("ul"), h("p", { class: "fault" })];
  const remove = () =>
    attempt(async () => {
      await call("DELETE", runRoute(id));
      for (const playground of playgrounds) {
        if (playground.state.run?.id === id) playground.set({ runId: null, run: null });
      }
      refresh();
    });
  const actions = h(
    "div",
    { class: "actions" },
    controls,
    h("a", { class: "button", href: `#runs/${id}` }, "Open"),
    h("a", { class: "button", href: `api/${runRoute(id)}/steps.csv`, download: true }, "CSV"),
    deleteButton(remove),
  );
  const heading = h("div", {}, h("h2", {}, h("span", {}, title), state), details);
  const item = h("li", { class: "run" }, heading, results, actions, error);

  let [shown, status] = ["", ""];
  /** @param {Run} run */
  const update = (run) => {
    if (JSON.stringify(run) === shown) return;
    shown = JSON.stringify(run);
    details.textContent = `${createdAt(run)} · ${lengthOf(run)}`;
    results.replaceChildren(...resultsOf(run));
    error.textContent = run.error;
    if (run.status === status) return;
    status = run.status;
    state.replaceChildren(statusOf(run));
    controls.replaceChildren(...controlsOf(run, refresh));
  };
  return { item, update };
}

/** The stored runs, newest first, kept up to date while they are on show. */
class RunHistory extends Component {
  /** @override */
  build() {
    let offset = 0;
    /** @type {Map<string, ReturnType<typeof entryOf>>} */
    let entries = new Map();
    const list = h("ol", { "aria-label": "Stored runs" });
    const empty = h("p", { class: "empty" }, "Loading…");
    /** @param {number} pages */
    const turn = (pages) => {
      offset = Math.max(0, offset + pages * PAGE_SIZE);
      refresh();
    };
    const [newer, older] = [button("Newer", () => turn(-1)), button("Older", () => turn(1))];
    const pager = h("div", { class: "actions", hidden: true }, newer, older);
    this.append(h("h1", {}, "History"), empty, list, pager);

    const read = async () => {
      const route = `runs?limit=${PAGE_SIZE + 1}&offset=${offset}`;
      /** @type {Run[]} */
      const runs = await connection.persist(() => call("GET", route));
      if (runs.length === 0 && offset > 0) return turn(-1);
      const before = entries;
      entries = new Map();
      for (const run of runs.slice(0, PAGE_SIZE)) {
        const entry = before.get(run.id) ?? entryOf(run, refresh);
        entry.update(run);
        entries.set(run.id, entry);
      }
      const items = [...entries.values()].map(({ item }) => item);
      arrange(list, items);
      empty.textContent = NOTHING;
      empty.hidden = runs.length > 0;
      [newer.disabled, older.disabled] = [offset === 0, runs.length <= PAGE_SIZE];
      pager.hidden = newer.disabled && older.disabled;
    };
    const refresh = oneAtATime(() => attempt(read));

    /** @type {ReturnType<typeof setInterval> | undefined} */
    let timer;
    this.watch(["page"], ({ page }) => {
      clearInterval(timer);
      if (page !== "history") return;
      refresh();
      timer = setInterval(() => document.hidden || refresh(), POLL_MS);
    });
  }
}

customElements.define("run-history", RunHistory);
