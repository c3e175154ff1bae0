import asyncio
import re
import subprocess
import sys
import threading

import pytest
from scripted_server import NO_MONEY, ScriptedServer
from served import Client, eventually, serving

from zheval.core.errors import InputError
from zheval.store import Store
from zheval.store.jobs import Order
from zheval.web.jobs.offer import Offer
from zheval.web.jobs.queue import Queue

ORDER = {"model": "m", "benchmark": "sample"}


@pytest.fixture
def endpoint():
    """It answers slowly until its `hurry` is set."""

    async def reply(body):
        await asyncio.sleep(0 if server.hurry.is_set() else 0.4)
        return "答案：A"

    with ScriptedServer(reply) as server:
        server.hurry, server.spec = threading.Event(), server.model(alias="m", concurrency=1)
        yield server


def test_jobs_queue_and_a_cancelled_one_goes_on_where_it_stopped(tmp_path, endpoint):
    with serving(tmp_path, models=[endpoint.spec]) as site:
        site.post("/api/jobs", ORDER)
        site.post("/api/jobs", ORDER | {"sample": 6})
        [run] = site.job(1, "running", done=1)["progress"]["runs"]
        assert site.get("/api/jobs/2").json["state"] == "queued"
        live = site.get(f"/runs/{run}").text
        assert "data-live" in live and "The scores appear when the run ends." in live

        assert site.post("/api/jobs/2/cancel").json["state"] == "cancelled"
        site.form("/evaluate/jobs/1/cancel")
        site.job(1, "cancelled")
        assert 0 < len(endpoint.requests) < 60

        endpoint.hurry.set()
        site.form("/evaluate/jobs/1/resume")
        assert site.job(1, "done")["progress"]["runs"] == [run]
        assert site.post("/api/jobs/1/resume").json["state"] == "done"
    assert len(endpoint.requests) == 60


def test_a_job_that_a_killed_server_cut_short_can_be_resumed(tmp_path, endpoint):
    command = [sys.executable, "-m", "zheval", "serve", "--port", "0", "--store", tmp_path]
    command += ["--model", endpoint.spec]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            first = Client(re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0])
            first.post("/api/jobs", ORDER)
            [run] = first.job(1, "running", done=1)["progress"]["runs"]
        finally:
            server.kill()
    with serving(tmp_path, models=[endpoint.spec]) as site:
        site.job(1, "interrupted")
        eventually(lambda: site.get(f"/api/runs/{run}").json["stopped"])
        assert len(endpoint.requests) < 60
        endpoint.hurry.set()
        site.post("/api/jobs/1/resume")
        site.job(1, "done")
        assert site.get("/api/leaderboard").json["rows"][0]["cells"][0]["run"] == run
    assert len(endpoint.requests) == 60


def test_a_job_that_cannot_go_on_says_why_and_the_queue_moves_on(tmp_path):
    with Store(tmp_path, create=True) as store:
        store.jobs.add(Order("no longer listed", "sample"))
    with (
        ScriptedServer(lambda body: NO_MONEY) as endpoint,
        serving(tmp_path, models=[endpoint.model(alias="m")]) as site,
    ):
        site.post("/api/jobs", ORDER)
        assert "has not listed this model" in site.job(1, "failed")["error"]
        assert "Insufficient Balance" in site.job(2, "stopped")["error"]
        page = site.form("/evaluate", 200, model="m", benchmark="sc-safety", sample="").text
        assert "graded by a judge, and none is given" in page


def test_only_one_server_runs_a_stores_jobs(tmp_path, endpoint):
    with serving(tmp_path, models=[endpoint.spec]) as site, serving(tmp_path) as onlooker:
        site.get("/")
        onlooker.get("/")
        second = Queue(tmp_path, Offer.listing([endpoint.spec]))
        with pytest.raises(InputError, match="another `zheval serve`"), second.running():
            pass


def test_a_port_in_use_is_explained(tmp_path, cli):
    with serving(tmp_path) as site:
        printed = cli("serve", "--port", site.url.rpartition(":")[2], status=2)
    assert "Give another --port" in printed.err
