/** @import { Race } from "../core/race.js" */
/** @import { Column, Standing } from "../views/race-standings.js" */
import { trackOf } from "../core/network-track.js";
import { brief, count, percent } from "../core/numbers.js";
import { lastUpTo } from "../core/rulers.js";
import { onChange } from "../inside/on-change.js";
import { RaceStandings } from "../views/race-standings.js";

/** @type {(value: number | null | undefined) => string} */
const lossText = (value) => brief(value ?? Number.NaN, 3);

/**
 * The latest validated value up to a step; NaN if there is none, or the optimizer has diverged.
 *
 * @type {(standing: Standing, name: "accuracy" | "validation_loss") => number}
 */
function validatedAt({ runner, step, out }, name) {
  const { series, validated } = trackOf(runner);
  const row = lastUpTo(validated, step);
  return row < 0 || out ? Number.NaN : series[name].valueAt(row);
}

/** @type {(classifies: boolean, validates: boolean, smoothed: boolean) => Column[]} */
function columnsFor(classifies, validates, smoothed) {
  const measure = classifies ? "accuracy" : "loss";
  /** @type {(Column | false)[]} */
  const columns = [
    {
      title: smoothed ? "Smoothed\ntrain loss" : "Train\nloss",
      about: "The training loss, as in its chart",
      ranks: !validates,
      read: ({ loss }) => ({ text: lossText(loss) }),
    },
    validates && {
      title: "Valid.\nloss",
      about: "The latest loss on the validation examples. The least ranks first.",
      ranks: true,
      read: (standing) => ({
        text: lossText(validatedAt(standing, "validation_loss")),
      }),
    },
    validates &&
      classifies && {
        title: "Valid.\nacc.",
        about: "The latest accuracy on the validation examples",
        read: (standing) => ({ text: percent(validatedAt(standing, "accuracy")) }),
      },
    {
      title: classifies ? "Test\nacc." : "Test\nloss",
      about: `The ${measure} on the test examples, at the end of training`,
      read: ({ result, step }) => ({
        text: (classifies ? percent : lossText)(result?.[`test_${measure}`]),
        title: "At the end of training",
        className: result && step < result.steps ? "ahead" : "",
      }),
    },
  ];
  return columns.filter((column) => column !== false);
}

/** The standings, with each model's score on examples that it was not trained on. */
class NetworkStandings extends RaceStandings {
  /** @override */
  keepsLast = false;
  #columnsFor = onChange(columnsFor);

  /**
   * @override
   * @param {Race | null} race
   */
  columnsOf(race) {
    const { task, validation, steps_per_epoch } = race?.network ?? {};
    return this.#columnsFor(task !== "regression", validation !== 0, steps_per_epoch !== 1);
  }

  /**
   * By validation loss. Without one, the order of the training losses stands.
   *
   * @override
   * @param {Race} race
   * @param {number} step
   */
  rowsOf(race, step) {
    /** @param {Omit<Standing, "step">} row */
    const lossOf = (row) => {
      const loss = validatedAt({ ...row, step }, "validation_loss");
      return Number.isNaN(loss) ? Number.MAX_VALUE : loss;
    };
    return super
      .rowsOf(race, step)
      .sort((a, b) => Number(a.out) - Number(b.out) || lossOf(a) - lossOf(b));
  }

  /**
   * @override
   * @param {Race} race
   * @param {number} step
   */
  captionOf({ runners, network }, step) {
    const latest = Math.max(
      ...runners.map(trackOf).map(({ validated }) => validated[lastUpTo(validated, step)] ?? -1),
    );
    const seeds = network && network.seeds > 1 ? `median of ${network.seeds} seeds ` : "";
    const earlier = latest >= 0 && latest < step ? `, validated at ${count(latest)}` : "";
    return `${seeds}at step ${count(step)}${earlier}`;
  }
}

customElements.define("network-standings", NetworkStandings);
