/** @import { Binding } from "./setting-field.js" */
import { brief, count } from "../core/numbers.js";
import { oneAtATime } from "../core/pacing.js";
import { entryOf, fieldsOf } from "../core/schema.js";
import { call, Refusal } from "../net/api.js";
import { catalog, connection } from "../state.js";
import { optionsOf } from "../ui/buttons.js";
import { Component, h, mathOf, svg, uniqueId } from "../ui/dom.js";
import { pathOf, SettingField } from "./setting-field.js";
import { StrayFaults } from "./stray-faults.js";

/** An optimizer's schedule: its type and settings, and a preview of the rates that they give. */
export class ScheduleForm extends Component {
  #optimizer;
  #index;

  /**
   * @param {Binding} optimizer
   * @param {() => number} index
   */
  constructor(optimizer, index) {
    super();
    this.#optimizer = optimizer;
    this.#index = index;
  }

  /** @override */
  build() {
    /** @type {Binding} */
    const binding = {
      path: () => pathOf(this.#optimizer, "schedule"),
      read: (state) => this.#optimizer.read(state).schedule,
      write: (schedule) => this.#optimizer.write({ schedule }),
    };
    const menu = h("select", { id: uniqueId() }, ...optionsOf(catalog.schedules));
    menu.onchange = () => {
      const { warmup_steps, unit } = binding.read(this.store.state);
      binding.write({
        type: menu.value,
        ...(warmup_steps && { warmup_steps }),
        ...(unit && { unit }),
      });
    };
    const details = h("div");
    const label = h("h3", {}, h("label", { for: menu.id }, "Schedule"));
    this.append(h("header", {}, label, menu), this.#preview(), details);

    this.watchValue(
      ["experiment", "editStep"],
      (state) => binding.read(state).type,
      (type) => {
        const { schema, summary, equation } = entryOf(catalog.schedules, type);
        const fields = fieldsOf(schema, this.store.name);
        const controls = fields.map((field) => new SettingField(field, binding));
        menu.value = type;
        details.replaceChildren(
          h("p", { class: "about" }, summary),
          h("div", { class: "equation", tabindex: 0 }, ...mathOf(equation)),
          h("div", { class: "fields explained" }, ...controls),
          new StrayFaults(binding.path, () => fields.map(({ name }) => pathOf(binding, name))),
        );
      },
    );
  }

  #preview() {
    const [area, line] = [svg("polygon", {}), svg("polyline", {})];
    const [top, end] = [h("span"), h("span")];
    const picture = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, area, line);
    const figure = h("div", { class: "preview", role: "img" }, picture, top, end);

    const redraw = async () => {
      if (!this.isConnected) return;
      const index = this.#index();
      const spec = this.store.spec;
      /** @type {{step: number[], lr: number[][]}} */
      const { step, lr } = await connection.persist(() => call("POST", "preview/rates", spec));
      const rates = lr[index];
      const [peak, last] = [Math.max(...rates), Math.max(...step)];
      const points = rates.map((rate, n) => `${step[n] / (last || 1)},${1 - rate / (peak || 1)}`);
      line.setAttribute("points", points.join(" "));
      area.setAttribute("points", `0,1 ${points.join(" ")} 1,1`);
      const [first, final] = [rates[0], rates[rates.length - 1]].map((rate) => brief(rate, 3));
      top.textContent = `peak ${brief(peak, 3)}`;
      end.textContent = `${final} at step ${count(last)}`;
      figure.ariaLabel = `The rate goes from ${first} to ${final}, with a ${top.textContent}`;
    };
    // A spec that is refused keeps its last good preview; the fault shows at its field.
    const refresh = oneAtATime(() =>
      redraw().catch((error) => {
        if (!(error instanceof Refusal)) throw error;
      }),
    );
    this.watch(["experiment"], refresh);
    return figure;
  }
}

customElements.define("schedule-form", ScheduleForm);
