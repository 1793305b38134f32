/** @import { Run } from "../core/types.js" */
import { attempt } from "../actions.js";
import { brief, count } from "../core/numbers.js";
import { oneAtATime } from "../core/pacing.js";
import { call, runRoute } from "../net/api.js";
import { catalog, connection, store } from "../state.js";
import { button } from "../ui/buttons.js";
import { arrange, Component, h, swatch } from "../ui/dom.js";
import { controlsOf, createdAt, statusOf } from "./run-controls.js";

const PAGE_SIZE = 25;
const POLL_MS = 1000;
const NOTHING =
  "Nothing is stored yet. Press Save to keep a race; runs that scripts send to the API appear too.";

/** @type {(run: Run) => HTMLElement[]} */
const resultsOf = ({ results }) =>
  results.map(({ label, status, loss, reason }, index) =>
    h(
      "li",
      { title: reason },
      swatch(index),
      h("span", {}, label),
      h("b", { class: status }, status === "diverged" ? status : brief(loss, 3)),
    ),
  );

/** @type {(run: Run) => string} */
function lengthOf({ spec, results, status }) {
  const length = spec.steps ?? spec.epochs;
  const total = `${count(length)} ${length === 1 ? "step" : "steps"}`;
  const done = Math.max(0, ...results.map(({ steps }) => steps));
  return status === "done" ? total : `${count(done)} of ${total}`;
}

/**
 * A button that asks once more before it acts.
 *
 * @param {() => unknown} act
 */
function deleteButton(act) {
  const control = button("Delete", () => {
    if (control.classList.contains("danger")) return act();
    control.classList.add("danger");
    control.textContent = "Delete for good";
  });
  control.onblur = () => {
    control.classList.remove("danger");
    control.textContent = "Delete";
  };
  return control;
}

/**
 * A run's place in the list. It is updated in place, so that a poll never takes a button from
 * under the pointer.
 *
 * @param {Run} first
 * @param {() => void} refresh
 */
function entryOf(first, refresh) {
  const { id, spec } = first;
  const problem = catalog.problems.find(({ type }) => type === spec.problem.type);
  const title = spec.problem.formula ?? problem?.title ?? spec.problem.type;
  const [state, details, controls] = [h("span"), h("p", { class: "about" }), h("span")];
  const [results, error] = [h("ul"), h("p", { class: "fault" })];
  const remove = () =>
    attempt(async () => {
      await call("DELETE", runRoute(id));
      if (store.state.runId === id) store.set({ runId: null, run: null });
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
