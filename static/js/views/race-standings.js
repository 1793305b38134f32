/** @import { Result } from "../core/types.js" */
import { brief, count, exact } from "../core/numbers.js";
import { oneAtATime, sleep } from "../core/pacing.js";
import { standings, stepOf } from "../core/race.js";
import { store } from "../state.js";
import { arrange, Component, h, setText, spotlights, swatch } from "../ui/dom.js";

/** Digits that change faster than this can't be read. */
const REFRESH_MS = 100;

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

/** @param {number} colour */
function entryOf(colour) {
  const [rank, name, loss, outcome] = [h("td"), h("span"), h("td"), h("span")];
  const reason = h("td", { colspan: 3 });
  const why = h("tr", { class: "reason" }, h("td"), reason);
  const label = h("th", { scope: "row" }, swatch(colour), name);
  const body = h("tbody", {}, h("tr", {}, rank, label, loss, h("td", {}, outcome)), why);
  spotlights(body, colour);
  return { body, rank, name, loss, outcome, why, reason };
}

/** The optimizers by their loss under the cursor, and how each one's run ends. */
class RaceStandings extends Component {
  #when = h("span", { class: "about" });
  #head = h("thead");
  #table = h("table", { "aria-label": "Standings" }, this.#head);
  /** @type {Map<number, ReturnType<typeof entryOf>>} */
  #entries = new Map();

  /** @override */
  build() {
    const titles = ["#", "Optimizer", "Loss", "Outcome"];
    const cells = titles.map((title) => h("th", { scope: "col" }, title));
    this.#head.replaceChildren(h("tr", {}, ...cells));
    // A row that moves from under the pointer is not told that the pointer has left it.
    this.#table.onpointerleave = () => store.set({ spotlight: null });
    this.append(
      h("header", {}, h("h2", {}, "Standings"), this.#when),
      h("div", { class: "scroller", tabindex: 0 }, this.#table),
    );
    const refresh = oneAtATime(async () => {
      this.#render();
      if (store.state.playing) await sleep(REFRESH_MS);
    });
    this.watch(["race", "position"], refresh);
  }

  #render() {
    const { race } = store.state;
    this.classList.toggle("waiting", !race);
    if (!race) return;
    const step = stepOf(store.state);
    this.style.setProperty("--rows", String(race.runners.length));
    setText(this.#when, `at step ${count(step)}`);
    const bodies = standings(race, step).map(({ runner, result, loss }, place) => {
      const entry = this.#entries.get(runner.colour) ?? entryOf(runner.colour);
      this.#entries.set(runner.colour, entry);
      setText(entry.rank, String(place + 1));
      setText(entry.name, runner.label);
      setText(entry.loss, brief(loss));
      setText(entry.outcome, outcomeOf(result, step));
      setText(entry.reason, result?.reason ?? "");
      entry.loss.title = exact(loss);
      entry.outcome.className = `status ${result?.status ?? "running"}`;
      entry.outcome.title = result?.reason ?? "";
      entry.why.hidden = result?.status !== "diverged" && result?.status !== "converged";
      return entry.body;
    });
    arrange(this.#table, [this.#head, ...bodies]);
  }
}

customElements.define("race-standings", RaceStandings);
