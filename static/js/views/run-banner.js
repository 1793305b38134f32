import { store } from "../state.js";
import { Component, h } from "../ui/dom.js";
import { controlsOf, createdAt, statusOf } from "./run-controls.js";

/** Says that the race on screen is a stored run, and offers its controls. */
class RunBanner extends Component {
  /** @override */
  build() {
    this.watchValue(
      ["run"],
      ({ run }) => run && `${run.id} ${run.status}`,
      () => {
        const { run } = store.state;
        this.hidden = !run;
        if (!run) return this.replaceChildren();
        const text = run.error ?? `Stored run of ${createdAt(run)}. An edit makes a live copy.`;
        const controls = controlsOf(run, (changed) => {
          if (changed.id === store.state.runId) store.set({ run: changed });
        });
        this.replaceChildren(statusOf(run), h("p", {}, text), ...controls);
      },
    );
  }
}

customElements.define("run-banner", RunBanner);
