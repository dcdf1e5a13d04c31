"""Jobs through a real server, on a scripted client."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from optimizer import api
from optimizer.server.guard import TOKEN_VARIABLE
from optimizer.server.records import Records
from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings
from optimizer.server.worker import Order
from tests.support.agent import Agent, loads_when
from tests.support.environment import bare_environment
from tests.support.harnesses.anthropic import HARNESS
from tests.support.scripted.script import Say
from tests.support.scripted.server import ScriptedServer
from tests.support.served import Served, alive, until

pytestmark = pytest.mark.slow

TOKEN = "token-from-the-environment"
QUERIES = {f"{topic} {word}": topic == "ledger" for topic in ("ledger", "cake") for word in ("one", "two", "three")}
ON_TOPIC = loads_when(lambda query, skill: query.split()[0] in skill["description"])
VARYING = {"run_dir", "created", "seconds", "time_seconds"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    environment = bare_environment(tmp_path_factory.mktemp("home"), tmp_path_factory.getbasetemp())
    with Agent(tmp_path_factory.mktemp("agent")) as agent:
        flags = ("--client", agent.spec, "--workers", 1, "--max-queue", 2, "--max-trials", 40)
        with Served(
            tmp_path_factory.mktemp("root"), *flags, environment={**environment, TOKEN_VARIABLE: TOKEN}
        ) as each:
            each.agent = agent
            yield each


@pytest.fixture
def server(shared):
    shared.agent.script = ON_TOPIC
    shared.agent.requests.clear()
    return shared


@pytest.fixture
def skill(server, make_skill, tmp_path):
    return make_skill(queries=QUERIES, parent=server.root / tmp_path.name)


class Gate:
    """Lets `free` trials through, and holds the rest until the block ends."""

    def __init__(self, agent, free):
        self.agent, self.free, self.opened = agent, free, threading.Event()

    def __enter__(self):
        def script(request):
            if len(self.agent.trials) > self.free:
                self.opened.wait()
            return ON_TOPIC(request)

        self.agent.script = script
        return self

    def reached(self):
        until(lambda: len(self.agent.trials) > self.free)

    def __exit__(self, *_):
        self.opened.set()


def steady(value):
    if isinstance(value, dict):
        return {key: steady(each) for key, each in value.items() if key not in VARYING}
    return [steady(each) for each in value] if isinstance(value, list) else value


def with_cases(request):
    return ON_TOPIC(request) if request["task"] == "trigger" else {"text": f"by {request['invoke']}", "loaded": []}


@pytest.mark.parametrize("kind", ["eval", "optimize", "catalog", "quality", "check"])
def test_the_same_job_gives_the_same_result_through_every_door(server, skill, cli, kind):
    server.agent.script = with_cases
    candidates = skill.parent / "candidates.json"
    candidates.write_text(json.dumps(["Builds ledger reports, and cake."]))
    case = {"prompt": "Write it.", "assertions": [{"type": "contains", "value": "ledger"}]}
    (skill / "evals/evals.json").write_text(json.dumps({"evals": [case]}))
    workspace = skill.parent / "results"
    keys = {"client": server.agent.spec, "runs": 1, "jobs": 1, "workspace": str(workspace)}
    keys |= {"candidates": str(candidates)} if kind == "optimize" else {}
    subject = {"catalog": "dirs", "check": "paths"}.get(kind, "skill")

    by_cli = cli(kind, skill, "--json", *(f"--{key}={value}" for key, value in keys.items()))
    shutil.rmtree(workspace)
    by_python = api.run(api.settings_for(kind, {subject: skill, **keys})).model_dump(mode="json")
    shutil.rmtree(workspace)
    run = server.wait(server.submit(kind=kind, skill=str(skill.relative_to(server.root)), **keys))

    assert (run["status"], run["exit_code"], run["result"]["kind"]) == ("done", by_cli.code, kind)
    assert steady(run["result"]) == steady(by_cli.json) == steady(by_python)
    assert run["result"] == json.loads((server.root / run["run_dir"] / "result.json").read_text())


def test_the_manuals_inline_request_runs(server):
    page = (Path(__file__).parents[2] / "docs/service.md").read_text(encoding="utf-8")
    run = server.wait(server.submit(**json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])))
    (result,) = run["result"]["results"]
    assert (run["skill"], result["client"]["evidence"], len(result["queries"])) == (None, "offline", 2)


def test_inline_rows_are_read_as_a_file_is_but_reach_no_file(server, skill, tmp_path):
    (private := tmp_path / "private.txt").write_text("Not under ROOT.")
    extras = {"id": 7, "expected_skill": "none", "meta": {"by": ["me"]}, "files": [str(private)]}
    rows = [{"query": "ledger one", "should_trigger": True}, {"query": "cake one", "should_trigger": False, **extras}]
    result = server.wait(server.submit(kind="eval", skill=str(skill), queries=rows, runs=1))["result"]
    assert [row["passed"] for row in result["results"][0]["queries"]] == [True, True]
    assert "leads out of the folder" in json.dumps(result)


def test_a_plan_spends_and_writes_nothing_and_shows_the_cap(server, skill):
    def plan(**keys):
        return server.http.post("/api/plan", json={"kind": "eval", "skill": str(skill), **keys})

    assert plan().json()["max_trials"] == len(QUERIES) * 3 + 1
    assert plan(runs=100).json()["max_trials"] == 40
    assert (plan(description=" ").status_code, plan(description=" ").json()["kind"]) == (422, "error")
    assert (server.agent.requests, list(skill.parent.iterdir())) == ([], [skill])


def test_the_cap_on_trials_holds_whatever_the_request_says(server, skill):
    run = server.wait(server.submit(kind="eval", skill=str(skill), runs=100, **{"max-trials": 5000}))
    assert (run["status"], run["exit_code"], run["result"]["spend"]["trials"]) == ("failed", 4, 40)
    assert run["result"]["error"] == run["error"]
    assert len(server.agent.requests) == 40
    assert "lowered max_trials to 40" in run["notes"][0]


def test_events_follow_a_job_to_its_end(server, skill):
    with Gate(server.agent, free=2) as gate:
        run_id = server.submit(kind="eval", skill=str(skill), runs=1, jobs=1, min_recall=1, description="Bakes cake.")
        with server.http.stream("GET", f"/api/runs/{run_id}/events") as stream:
            lines = filter(None, stream.iter_lines())
            events = ((name[7:], json.loads(next(lines)[6:])) for name in lines)
            midway = next(run for _, run in events if (run["progress"] or {}).get("done") == 2)
            assert (midway["status"], midway["progress"]["total"], server.run(run_id)["result"]) == ("running", 6, None)
            gate.opened.set()
            name, last = list(events)[-1]
    assert stream.headers["content-type"].startswith("text/event-stream")
    assert (name, last["status"], last["exit_code"]) == ("end", "done", 1)


def test_a_full_queue_refuses_and_a_cancelled_job_keeps_its_trials(server, skill):
    request = {"kind": "eval", "skill": str(skill), "runs": 1, "jobs": 1}
    with Gate(server.agent, free=2) as gate:
        running, waiting = server.submit(**request), server.submit(**request)
        gate.reached()
        refused = server.http.post("/api/runs", json=request)
        assert (refused.status_code, "retry-after" in refused.headers) == (429, True)
        assert server.http.post(f"/api/runs/{waiting}/cancel").json()["status"] == "cancelled"
        server.http.post(f"/api/runs/{running}/cancel")
        stopped = server.wait(running)
    assert (stopped["status"], stopped["result"]["error"]["exit_code"]) == ("cancelled", 130)
    again = server.wait(server.submit(**request))
    assert (again["result"]["spend"]["cached"], again["result"]["spend"]["trials"]) == (2, 4)
    assert server.http.post(f"/api/runs/{again['id']}/cancel").json()["status"] == "done"


def test_a_link_made_while_a_job_waits_is_refused_when_it_starts(server, skill, make_skill):
    other = make_skill("other", queries=QUERIES, parent=skill.parent)
    with Gate(server.agent, free=0):
        server.submit(kind="eval", skill=str(other), runs=1)
        waiting = server.submit(kind="eval", skill=str(skill))
        (skill / "evals/more.json").symlink_to(make_skill("outside", queries=QUERIES) / "evals/triggers.json")
    assert "leads out" in server.wait(waiting)["error"]["message"]


def test_a_job_whose_worker_dies_fails_and_the_next_one_runs(server, skill):
    with Gate(server.agent, free=0) as gate:
        lost = server.submit(kind="eval", skill=str(skill), runs=1)
        gate.reached()
        workers = psutil.Process(server.process.pid).children()
        # Only the worker for cost previews, which starts no client, has the usual priority.
        usual = [worker for worker in workers if worker.nice() <= os.nice(0) and worker.nice() != 19]
        assert [worker.children() for worker in usual] in ([], [[]])
        for worker in workers:
            worker.kill()
        assert "ended before the job" in server.wait(lost)["result"]["error"]["message"]
    assert server.wait(server.submit(kind="eval", skill=str(skill), runs=1))["status"] == "done"


def test_runs_of_the_command_line_are_listed_with_a_sandboxed_report(server, skill, cli):
    stored = cli("eval", skill, "--client", server.agent.spec, "--runs", 1, "--json").json
    queued = server.wait(server.submit(kind="eval", skill=str(skill), runs=1))
    for name, content in {"torn": "{", "foreign": '{"kind": []}'}.items():
        (Path(stored["run_dir"]).with_name(name)).mkdir()
        (Path(stored["run_dir"]).with_name(name) / "result.json").write_text(content)

    newest, oldest = server.http.get("/api/runs", params={"skill": queued["skill"]}).json()["runs"]
    assert (newest["id"], oldest["status"], oldest["clients"]) == (queued["id"], "done", [server.agent.spec])
    assert server.run(oldest["id"])["result"] == stored
    assert "event: end" in server.http.get(f"/api/runs/{oldest['id']}/events").text
    report = server.http.get(f"/api/runs/{oldest['id']}/report")
    assert report.headers["content-security-policy"].startswith("sandbox;")
    assert "ledger one" in report.text

    for name in ("report.html", "result.json"):
        file = Path(stored["run_dir"], name)
        file.symlink_to(file.rename(Path.cwd() / name))
    assert [server.http.get(f"/api/runs/{oldest['id']}{end}").status_code for end in ("", "/report")] == [403, 403]
    assert len(server.http.get("/api/runs", params={"skill": queued["skill"]}).json()["runs"]) == 1


def test_the_token_reaches_no_log_file_or_client(server, skill):
    server.http.get(server.link)
    with Gate(server.agent, free=0) as gate:
        run_id = server.submit(kind="eval", skill=str(skill), runs=1, jobs=1)
        gate.reached()
        environments = []
        for child in psutil.Process(server.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                environments.append(child.environ())
    server.wait(run_id)
    assert any("OD_SESSION" in each for each in environments)
    assert TOKEN not in str(environments) + server.log
    assert [file for file in server.root.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()] == []


def test_jobs_go_on_after_a_kill(agent, make_skill, tmp_path, cli):
    skill, flags = make_skill(queries=QUERIES), ("--client", agent.spec, "--workers", 1)
    inline = {"name": "sent", "description": 'For ledger work: "all" of it.\n---\nhooks: none', "body": "Steps."}
    rows = [{"query": text, "should_trigger": label, "group": text} for text, label in QUERIES.items()]
    agent.script = ON_TOPIC
    earlier = cli("eval", make_skill("other", queries=QUERIES), "--client", agent.spec, "--runs", 1, "--json").json
    agent.requests.clear()

    with Served(tmp_path, *flags) as first, Gate(agent, free=3) as gate:
        (stored,) = first.http.get("/api/runs").json()["runs"]
        ids = [first.submit(kind="eval", skill=inline, queries=rows, runs=1, jobs=1)]
        ids.append(first.submit(kind="eval", skill=skill.name, runs=1))
        gate.reached()
        children = psutil.Process(first.process.pid).children(recursive=True)
        first.process.kill()
        until(lambda: not any(map(alive, children)))
    damaged = tmp_path / ".optimize-description/jobs/damaged.json"
    damaged.write_text("{")

    with Served(tmp_path, *flags) as second:
        resumed, waiting = (second.wait(run_id)["result"] for run_id in ids)
        assert second.run(stored["id"])["result"] == earlier
        assert ("damaged.json" in second.log, damaged.read_text()) == (True, "{")
        with Gate(agent, free=len(agent.trials)) as gate:
            held = second.submit(kind="eval", skill=skill.name, runs=2)
            with second.http.stream("GET", f"/api/runs/{held}/events"):
                gate.reached()
                second.process.send_signal(signal.SIGINT)
                assert second.process.wait(60) == 0
        assert "Traceback" not in second.log

    assert (resumed["spend"]["cached"], resumed["spend"]["trials"]) == (3, 3)
    assert resumed["skill"]["description"] == inline["description"]
    assert waiting["results"][0]["recall"] == 1
    assert not Path(resumed["skill"]["path"]).exists()
    assert {file.parent.name for file in tmp_path.rglob("SKILL.md")} == {skill.name, "other"}
    assert json.loads(damaged.with_name(f"{held}.json").read_text())["status"] == "running"


def test_a_worker_that_cannot_reach_the_server_stores_no_failure(agent, make_skill, tmp_path):
    request = {"kind": "eval", "skill": make_skill(queries=QUERIES).name}
    order = Order(operator=ServeSettings(root=tmp_path, client=agent.spec), request=request, job_id="one")
    with subprocess.Popen([sys.executable, "-m", Order.__module__], stdin=PIPE, stdout=PIPE, text=True) as worker:
        worker.stdout.close()
        print(order.model_dump_json(), file=worker.stdin, flush=True)
        assert worker.wait(120) == 0
    assert Records(Root(tmp_path)).read_outcome("one") is None


def test_a_paid_client_that_was_picked_automatically_needs_yes(make_skill, tmp_path, monkeypatch):
    with ScriptedServer(lambda request: Say("No.")) as model:
        HARNESS.connect(model.url, monkeypatch)
        with Served(tmp_path) as server:
            assert server.http.get("/api/service").json()["needs_yes"]
            run = server.wait(server.submit(kind="eval", skill=make_skill(queries=QUERIES).name))
    assert (run["status"], model.requests) == ("failed", [])
    assert "--yes" in run["error"]["next_step"]


def test_bad_flags_are_explained(server, cli, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    for arguments, said in [
        ([tmp_path / "missing", "--port", 0], "not a folder"),
        ([tmp_path, "--workers", 0], "--workers"),
        ([tmp_path, "--port", server.url.rpartition(":")[2]], "Cannot listen"),
        ([tmp_path, "--client", "codx"], "Did you mean codex"),
        ([server.root, "--port", 0], "Another server"),
    ]:
        ran = cli("serve", *arguments)
        assert (ran.code, said in " ".join(ran.err.split())) == (2, True), ran.err


@pytest.mark.skipif(sys.platform == "win32", reason="priorities are not numbers there")
def test_jobs_give_way_to_other_programs_and_a_cost_preview_does_not(make_skill, tmp_path):
    request = {"kind": "eval", "client": "offline", "skill": make_skill(queries={"a": True, "b": False}).name}
    with Served(tmp_path) as server:
        process = psutil.Process(server.process.pid)
        assert server.http.post("/api/plan", json=request).is_success
        [planner] = process.children()
        server.wait(server.submit(**request))
        [worker] = set(process.children()) - {planner}
        assert (planner.nice(), worker.nice()) == (process.nice(), min(process.nice() + 10, 19))


def test_a_verbose_server_shows_each_session(agent, make_skill, tmp_path):
    skill = make_skill(queries={"a": True, "b": False})
    with Served(tmp_path, "--client", agent.spec, "--verbose") as server:
        server.wait(server.submit(kind="eval", skill=skill.name, runs=1))
        assert server.log.count(str(agent.path)) >= len(agent.requests) > 0
