/** @import { Series } from "../core/curves.js" */
/** @import { NetworkMetric, NetworkView } from "../core/types.js" */
/** @import { NetworkState } from "../state.js" */
import { metricFor, NETWORK_METRICS } from "../core/network-metrics.js";
import { trackOf } from "../core/network-track.js";
import { RULERS } from "../core/rulers.js";
import { CurveChart } from "../plots/curve-chart.js";
import { button, optionsByKey, setPressed } from "../ui/buttons.js";
import { Component, h, setText } from "../ui/dom.js";
import { shownRunners, toggled } from "./shown.js";

/** @type {(state: NetworkState, slot: number) => NetworkMetric} */
const metricAt = ({ view, race }, slot) => metricFor(view.charts[slot], race?.network);

/**
 * What a chart's lines are, where that is not plain.
 *
 * @type {(state: NetworkState, metric: NetworkMetric) => string}
 */
function noteOn({ race }, metric) {
  if (!race?.network) return "";
  const { band, rawAt } = /** @type {Series} */ (trackOf(race.runners[0]).series[metric]);
  if (band) return `median of ${race.network.seeds}`;
  const notes = [rawAt && "smoothed", metric !== "lr" && race.network.seeds > 1 && "first seed"];
  return notes.filter(Boolean).join(", ");
}

/**
 * Three charts, each of a metric of one's choice, over steps, epochs or cost.
 *
 * @extends {Component<NetworkState>}
 */
class NetworkCharts extends Component {
  /** @override */
  build() {
    const { store } = this;
    const across = h("select", { "aria-label": "Horizontal axis" }, ...optionsByKey(RULERS));
    across.onchange = () => {
      store.look({ across: /** @type {NetworkView["across"]} */ (across.value) });
    };
    const flip = () => store.look({ logSteps: !store.state.view.logSteps });
    const log = button("log", flip, { class: "chip", "aria-label": "Logarithmic horizontal axis" });
    const slots = store.state.view.charts.flatMap((_, slot) => this.#slot(slot));
    this.append(...slots, h("footer", {}, across, log));

    this.watch(["view"], ({ view }) => {
      across.value = view.across;
      setPressed(log, view.logSteps);
    });
    this.watch(["race"], ({ race }) => this.classList.toggle("waiting", !race));
  }

  /** @param {number} slot */
  #slot(slot) {
    const { store } = this;
    const label = `Chart ${slot + 1}`;
    const options = optionsByKey(NETWORK_METRICS);
    const menu = h("select", { "aria-label": label, class: "heading" }, ...options);
    menu.onchange = () => {
      const metric = /** @type {NetworkMetric} */ (menu.value);
      store.look({ charts: store.state.view.charts.with(slot, metric) });
    };
    const note = h("span", { class: "about" });
    const flip = () =>
      store.look({ logs: toggled(store.state.view.logs, metricAt(store.state, slot)) });
    const log = button("log", flip, { class: "chip", "aria-label": `${label}: logarithmic axis` });

    /** @type {CurveChart<NetworkState>} */
    const chart = new CurveChart((state) => {
      const { race, view } = state;
      if (!race) return null;
      const metric = metricAt(state, slot);
      const validated = metric === "accuracy" || metric === "validation_loss";
      const unscored = validated && race.network?.validation === 0;
      return {
        title: NETWORK_METRICS[metric].title,
        curves: shownRunners(state).map((runner) => ({
          ...trackOf(runner).series[metric],
          runner,
        })),
        ruler: RULERS[view.across].of(race),
        log: view.logs.includes(metric),
        tame: metric !== "lr" && metric !== "accuracy",
        negligible: ({ runner }, row) => metric === "lr" && trackOf(runner).hasFaded(row),
        share: metric === "accuracy",
        empty: unscored ? "No examples are held out for validation" : "",
      };
    });

    this.watch(["view", "race"], (state) => {
      const metric = metricAt(state, slot);
      for (const option of options) {
        const offered = /** @type {NetworkMetric} */ (option.value);
        option.disabled = metricFor(offered, state.race?.network) !== offered;
      }
      if (menu.value !== metric) menu.value = metric;
      setText(note, noteOn(state, metric));
      setPressed(log, state.view.logs.includes(metric));
    });
    return [h("header", {}, menu, note, log), chart];
  }
}

customElements.define("network-charts", NetworkCharts);
