"""Data folders written by released versions. The files in stored/ must never be made again."""

import gzip
from pathlib import Path

import numpy as np
import safetensors.numpy
from client import Client, rows_of, until
from numpy.testing import assert_allclose
from serving import Server


def unpack(version, folder):
    packed = Path(__file__).with_name("stored") / f"version-{version}.sqlite3.gz"
    (folder / "optiplay.sqlite3").write_bytes(gzip.decompress(packed.read_bytes()))


def test_version_1_opens_and_its_paused_run_goes_on(tmp_path):
    """It holds one spec, with every optimizer and schedule: once done, once paused at step 6."""
    unpack(1, tmp_path)
    with Server(tmp_path) as server, Client(server) as api:
        paused, done = api.get("/api/runs").json()
        assert (paused["status"], done["status"]) == ("paused", "done")
        assert (paused["results"][0]["label"], paused["results"][0]["steps"]) == ("Héavy", 6)
        api.post(f"/api/runs/{paused['id']}/resume")
        again = api.create(done["spec"])
        stored, resumed, repeated = (api.replay(run["id"]) for run in (done, paused, again))
    for optimizer in range(15):
        steps, expected = rows_of(stored, optimizer)
        assert steps == list(range(13))
        for batches in (resumed, repeated):
            assert_allclose(rows_of(batches, optimizer)[1], expected, rtol=1e-8, atol=1e-12)


def test_version_2_opens_and_its_paused_training_and_sweep_go_on(tmp_path):
    """A network with every optimizer, and a sweep: each once done and once paused."""
    unpack(2, tmp_path)
    with Server(tmp_path) as server, Client(server) as api:
        paused, done = api.get("/api/runs").json()
        assert (paused["results"][0]["steps"], done["network"]["parameters"]) == (4, 9)
        api.post(f"/api/runs/{paused['id']}/resume")
        again = api.create(done["spec"])
        stored, resumed, repeated = (api.replay(run["id"]) for run in (done, paused, again))
        file = api.get(f"/api/runs/{done['id']}/weights.safetensors?optimizer=5&step=3").content

        begun, whole = api.get("/api/sweeps").json()
        assert (begun["results"][0]["done"], whole["status"]) == (3, "done")
        api.post(f"/api/sweeps/{begun['id']}/resume")
        until(lambda: api.get(f"/api/sweeps/{begun['id']}").json()["status"] == "done")
        maps = [api.get(f"/api/sweeps/{x['id']}").json()["results"][0] for x in (begun, whole)]
    for optimizer, result in enumerate(done["results"]):
        for batches in (resumed, repeated):
            expected = rows_of(stored, optimizer)[1]
            assert_allclose(rows_of(batches, optimizer)[1], expected, rtol=1e-6, atol=1e-10)
            assert_allclose(
                batches[-1]["results"][optimizer]["test_loss"], result["test_loss"], 1e-6
            )
    assert_allclose(safetensors.numpy.load(file)["0.weight"].ravel(), rows_of(stored, 5)[1][3, 3:7])
    assert maps[0]["status"] == maps[1]["status"]
    for name in ("loss", "steps_to_target", "params"):
        assert_allclose(*(np.array(x[name], dtype=float) for x in maps), rtol=1e-9)
