/** @import { Race, Runner } from "../core/race.js" */
/** @import { Result } from "../core/types.js" */
/** @import { Common } from "../state.js" */
import { brief, count, exact } from "../core/numbers.js";
import { oneAtATime, sleep } from "../core/pacing.js";
import { standings, stepOf } from "../core/race.js";
import { arrange, Component, h, setText, spotlights, swatch } from "../ui/dom.js";

/** Digits that change faster than this can't be read. */
const REFRESH_MS = 100;

/**
 * @typedef {{runner: Runner, result: Result | undefined, out: boolean, loss: number, step: number}} Standing
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [about]
 * @property {boolean} [ranks] Whether to mark it as the one that the order follows.
 * @property {(standing: Standing) => {text: string, title?: string, className?: string}} read
 */

/**
 * How an optimizer's run ends, in a few words, as seen from a step.
 *
 * @type {(result: Result | undefined, step: number) => string}
 */
function outcomeOf(result, step) {
  if (!result) return "running";
  const { status, steps, loss } = result;
  if (status === "finished" && step < steps) return `ends ${brief(loss, 2)}`;
  return status === "running" ? `stopped at ${count(steps)}` : status;
}

/** @type {Column[]} */
const COLUMNS = [
  { title: "Loss", read: ({ loss }) => ({ text: brief(loss), title: exact(loss) }) },
  {
    title: "Outcome",
    read: ({ result, step }) => ({
      text: outcomeOf(result, step),
      title: result?.reason,
      className: `status ${result?.status ?? "running"}`,
    }),
  },
];

/** @type {(colour: number, columns: Column[]) => Entry} */
function entryOf(colour, columns) {
  const [rank, name, reason] = [h("td"), h("span"), h("td", { colspan: columns.length + 1 })];
  const values = columns.map(() => h("span"));
  const why = h("tr", { class: "reason" }, h("td"), reason);
  const label = h("th", { scope: "row" }, swatch(colour), name);
  const cells = values.map((value) => h("td", {}, value));
  const body = h("tbody", {}, h("tr", {}, rank, label, ...cells), why);
  spotlights(body, colour);
  return { body, rank, name, values, why, reason };
}

/** @typedef {Record<"body" | "rank" | "name" | "why" | "reason", HTMLElement> & {values: HTMLElement[]}} Entry */

/**
 * The optimizers by their loss under the cursor, and how each one's run ends.
 *
 * @extends {Component<Common>}
 */
export class RaceStandings extends Component {
  /** Whether the last standings stay, dimmed, while there is no race. */
  keepsLast = true;
  #when = h("span", { class: "about" });
  #head = h("thead");
  #table = h("table", { "aria-label": "Standings" }, this.#head);
  /** @type {Column[]} */
  #columns = [];
  /** @type {Map<number, Entry>} */
  #entries = new Map();

  /**
   * The columns after the name. The same list is given for as long as they stay the same.
   *
   * @param {Race | null} _race
   */
  columnsOf(_race) {
    return COLUMNS;
  }

  /**
   * @param {Race} race
   * @param {number} step
   */
  rowsOf(race, step) {
    return standings(race, step);
  }

  /**
   * @param {Race} _race
   * @param {number} step
   */
  captionOf(_race, step) {
    return `at step ${count(step)}`;
  }

  /** @override */
  build() {
    // A row that moves from under the pointer is not told that the pointer has left it.
    this.#table.onpointerleave = () => this.store.set({ spotlight: null });
    this.append(
      h("header", {}, h("h2", {}, "Standings"), this.#when),
      h("div", { class: "scroller", tabindex: 0 }, this.#table),
    );
    const refresh = oneAtATime(async () => {
      this.#render();
      if (this.store.state.playing) await sleep(REFRESH_MS);
    });
    this.watch(["race", "position"], refresh);
  }

  /** @param {Column[]} columns */
  #setColumns(columns) {
    if (columns === this.#columns) return;
    this.#columns = columns;
    this.#entries.clear();
    /** @type {Omit<Column, "read">[]} */
    const headings = [{ title: "#" }, { title: "Optimizer" }, ...columns];
    const cells = headings.map(({ title, about, ranks }) =>
      h(
        "th",
        { scope: "col", title: about ?? false, "aria-sort": ranks ? "ascending" : false },
        title,
      ),
    );
    this.#head.replaceChildren(h("tr", {}, ...cells));
  }

  #render() {
    const { race } = this.store.state;
    this.classList.toggle("waiting", !race);
    if (!race && this.keepsLast) return;
    this.#setColumns(this.columnsOf(race));
    const step = stepOf(this.store.state);
    if (race) this.style.setProperty("--rows", String(race.runners.length));
    setText(this.#when, race ? this.captionOf(race, step) : "");
    const bodies = (race ? this.rowsOf(race, step) : []).map((standing, place) => {
      const { runner, result } = standing;
      const entry = this.#entries.get(runner.colour) ?? entryOf(runner.colour, this.#columns);
      this.#entries.set(runner.colour, entry);
      setText(entry.rank, String(place + 1));
      setText(entry.name, runner.label);
      for (const [index, value] of entry.values.entries()) {
        const {
          text,
          title = "",
          className = "",
        } = this.#columns[index].read({ ...standing, step });
        setText(value, text);
        Object.assign(value, { title, className });
      }
      setText(entry.reason, result?.reason ?? "");
      entry.why.hidden = result?.status !== "diverged" && result?.status !== "converged";
      entry.why.dataset.status = result?.status;
      return entry.body;
    });
    arrange(this.#table, [this.#head, ...bodies]);
  }
}

customElements.define("race-standings", RaceStandings);
