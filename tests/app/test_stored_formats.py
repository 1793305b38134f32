"""Data folders written by released versions. The files in stored/ must never be made again."""

import gzip
from pathlib import Path

from client import Client, rows_of
from numpy.testing import assert_allclose
from serving import Server


def test_version_1_opens_and_its_paused_run_goes_on(tmp_path):
    """It holds one spec, with every optimizer and schedule: once done, once paused at step 6."""
    packed = Path(__file__).with_name("stored") / "version-1.sqlite3.gz"
    (tmp_path / "optiplay.sqlite3").write_bytes(gzip.decompress(packed.read_bytes()))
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
