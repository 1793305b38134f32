/** Keeps `race` in step with the experiment: computed live, or replayed from a stored run. */

import { attempt, load } from "../actions.js";
import { experimentOf } from "../core/experiment.js";
import { locate } from "../core/faults.js";
import { oneAtATime, sleep } from "../core/pacing.js";
import { emptyRace } from "../core/race.js";
import { call, isOpen, runRoute } from "../net/api.js";
import { followRun } from "../net/follow.js";
import { Live, PATIENCE_MS } from "../net/live.js";
import { catalog, connection, store } from "../state.js";

/** A stream says nothing when its run is paused or resumed, so the status is asked for. */
const STATUS_POLL_MS = 1000;

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
async function replay(id, signal) {
  const read = () => connection.persist(() => call("GET", runRoute(id)));
  const run = await read();
  if (signal.aborted) return;
  const experiment = experimentOf(run.spec, catalog);
  load(experiment, { runId: id, run });

  const race = emptyRace(experiment, catalog);
  const onRows = oneAtATime(async () => {
    if (signal.aborted || store.state.race?.results) return;
    store.set({ race: { ...race } });
    await sleep(PATIENCE_MS);
  });
  const rows = followRun({ connection, id, race, onRows, signal }).then((ended) => {
    if (!ended || signal.aborted) return;
    store.set({ race: { ...race, results: ended.results }, run: ended });
  });
  const status = async () => {
    const wanted = () => !signal.aborted && store.state.run && isOpen(store.state.run);
    while (await sleep(STATUS_POLL_MS).then(wanted)) {
      const latest = await read();
      if (wanted()) store.set({ run: latest });
    }
  };
  await Promise.all([rows, status()]);
}

export function startRacing() {
  const live = new Live(connection, {
    show: (race) => store.set({ race, faults: [], busy: !race.results }),
    refuse: (faults, { spec }) => store.set({ faults: locate(faults, spec), busy: false }),
  });
  store.watch(["experiment", "runId"], ({ experiment, runId }) => {
    store.set({ busy: runId === null });
    if (runId === null) live.request(emptyRace(experiment, catalog));
    else live.cancel();
  });

  let following = new AbortController();
  store.watch(["runId"], ({ runId }) => {
    following.abort();
    following = new AbortController();
    const { signal } = following;
    if (runId === null) return;
    attempt(() =>
      replay(runId, signal).catch((error) => {
        if (signal.aborted) return;
        store.set({ runId: null, run: null });
        throw error;
      }),
    );
  });
}
