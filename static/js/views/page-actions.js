/** @import { Icon } from "../ui/buttons.js" */
import { attempt, load, notify } from "../actions.js";
import { currentLink } from "../control/address.js";
import { toggleTheme } from "../control/theme.js";
import { runnable } from "../core/changes.js";
import { csvChunks } from "../core/csv.js";
import { experimentOf } from "../core/experiment.js";
import { checkShape } from "../core/link.js";
import { call } from "../net/api.js";
import { catalog, store } from "../state.js";
import { button, icon, iconButton } from "../ui/buttons.js";
import { Component, h } from "../ui/dom.js";

/** @type {(name: Icon, label: string, attributes: object) => HTMLButtonElement} */
const action = (name, label, attributes) =>
  h(
    "button",
    { type: "button", class: "action", "aria-label": label, ...attributes },
    icon(name),
    h("span", {}, label),
  );

/** @type {(parts: BlobPart[], extension: string, type: string) => void} */
function download(parts, extension, type) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  const name = `optiplay-${store.state.race?.spec.problem.type}.${extension}`;
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function exportSteps() {
  const { race } = store.state;
  if (!race) return;
  // A blob may be kept on disk, which a string can't.
  const parts = Array.from(csvChunks(race), (chunk) => new Blob([chunk]));
  download(parts, "csv", "text/csv");
}

function exportSpec() {
  download([`${JSON.stringify(store.state.race?.spec, null, 2)}\n`], "json", "application/json");
}

/** @param {File} file */
async function openSpec(file) {
  try {
    const spec = JSON.parse(await file.text());
    checkShape(spec, catalog);
    load(experimentOf(spec, catalog));
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof RangeError)) throw error;
    const reason = error instanceof SyntaxError ? "it is not JSON" : error.message;
    notify(`${file.name} can’t be opened: ${reason}.`, true);
  }
}

function save() {
  return attempt(async () => {
    await call("POST", "runs", runnable(store.state.experiment.spec));
    notify("Saved to History.");
  });
}

function sharePanel() {
  const link = h("input", { type: "text", readonly: true, "aria-label": "Link" });
  const text = h("p", { role: "status" });
  const panel = h("div", { id: "share", popover: true }, text, link);
  panel.addEventListener("beforetoggle", (event) => {
    if (event.newState === "open") link.value = currentLink().href;
  });
  panel.addEventListener("toggle", async (event) => {
    if (event.newState !== "open") return;
    const about = "restores this experiment and its view.";
    text.textContent = `Copy this link. It ${about}`;
    link.select();
    // The clipboard is missing on plain HTTP, and may be denied; the link is then copied by hand.
    await navigator.clipboard?.writeText(link.value).then(
      () => {
        text.textContent = `Link copied. It ${about}`;
      },
      () => link.focus(),
    );
  });
  return panel;
}

/** Save, share, export, the theme and the list of keys. */
class PageActions extends Component {
  /** @override */
  build() {
    const file = h("input", { type: "file", accept: ".json,application/json", hidden: true });
    file.onchange = async () => {
      if (file.files?.[0]) await openSpec(file.files[0]);
      file.value = "";
    };
    const steps = button("Every step as CSV", exportSteps);
    const spec = button("The spec as JSON", exportSpec);
    const open = button("Open a spec…", () => file.click());
    const menu = h("div", { id: "export", class: "menu", popover: true }, steps, spec, open);
    menu.onclick = () => menu.hidePopover();
    const saving = action("save", "Save", { onclick: save, title: "Store this race in History" });
    const ofRace = [
      saving,
      action("link", "Share", { popovertarget: "share" }),
      action("download", "Export", { popovertarget: "export" }),
    ];
    const keys = iconButton("help", "Keys and gestures", () => {});
    keys.setAttribute("popovertarget", "keys");
    const theme = iconButton("theme", "Switch between light and dark", toggleTheme);
    this.append(...ofRace, theme, keys, sharePanel(), menu, file);

    this.watch(["page"], ({ page }) => {
      for (const control of ofRace) control.hidden = page !== "surfaces";
    });
    this.watch(["race", "faults", "run"], ({ race, faults, run }) => {
      steps.disabled = !race?.results && run?.status !== "paused";
      spec.disabled = !race;
      saving.disabled = faults.length > 0;
    });
  }
}

customElements.define("page-actions", PageActions);
