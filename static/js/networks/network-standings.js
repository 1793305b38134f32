/** @import { Race } from "../core/race.js" */
/** @import { Column } from "../views/race-standings.js" */
import { trackOf } from "../core/network-track.js";
import { brief, percent } from "../core/numbers.js";
import { lastUpTo } from "../core/rulers.js";
import { RaceStandings } from "../views/race-standings.js";

/** @type {(value: number | null | undefined) => string} */
const lossText = (value) => brief(value ?? Number.NaN, 3);

/** @type {(measure: "accuracy" | "loss") => Column[]} */
function columnsBy(measure) {
  const text = measure === "accuracy" ? percent : lossText;
  return [
    {
      title: "Loss",
      about: "The training loss, as in its chart",
      read: ({ loss }) => ({ text: lossText(loss) }),
    },
    {
      title: "Validation",
      about: `The latest ${measure} on the validation examples`,
      read({ runner, step }) {
        const { series, validated } = trackOf(runner);
        const { valueAt } = series[measure === "accuracy" ? "accuracy" : "validation_loss"];
        const row = lastUpTo(validated, step);
        return { text: text(row < 0 ? null : valueAt(row)) };
      },
    },
    {
      title: "Test",
      about: `The ${measure} on the test examples, at the end of training`,
      read: ({ result, step }) => ({
        text: text(result?.[`test_${measure}`]),
        title: "At the end of training",
        className: result && step < result.steps ? "ahead" : "",
      }),
    },
  ];
}

const COLUMNS = { classification: columnsBy("accuracy"), regression: columnsBy("loss") };

/** The standings, with each model's score on examples that it was not trained on. */
class NetworkStandings extends RaceStandings {
  /** @override */
  keepsLast = false;

  /**
   * @override
   * @param {Race | null} race
   */
  columnsOf(race) {
    return COLUMNS[race?.network?.task ?? "classification"];
  }
}

customElements.define("network-standings", NetworkStandings);
