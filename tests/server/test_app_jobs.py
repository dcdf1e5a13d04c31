"""What the app shows of stopped and side runs, and what it does for a skill whose queries are missing or broken."""

import io
import shutil

import pytest

from optimizer.server.admission import admit
from optimizer.server.records import JobRecord, Terms
from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings
from optimizer.server.worker import Order, _perform, _Reporter
from tests.batch.conftest import client, make_tree, run  # noqa: F401
from tests.support.agent import loads_when
from tests.support.drafted import drafted_rows, drafting_writer

QUERIES = {"sum the ledger": True, "bake a cake": False}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def test_the_list_sets_apart_the_runs_that_history_does(routes, root, make_skill, cli):
    skill = make_skill("ledger", queries=QUERIES, parent=root)
    copy = shutil.copy(skill / "evals/triggers.json", root / "copy.json")
    (skill / "evals/confirm.json").write_text(copy.read_text().replace("cake", "pie"))
    for flags in (["--queries", copy], ["--queries", skill / "evals/confirm.json"], ["--description", "Sums."]):
        assert cli("eval", skill, "--client", "offline", *flags).code == 0

    def asides():
        listed = [row["aside"] for row in routes.get("/api/runs").json()["runs"]]
        assert sorted(filter(None, listed)) == sorted(
            x["aside"] for x in cli("history", skill, "--json").json["others"]
        )
        return listed

    assert asides() == ["tried", "other_set", None]
    make_skill("ledger", "Sums.", parent=root)
    assert asides() == [None, "other_set", None]


def test_a_stopped_batch_gives_its_cause_and_its_next_step_once(routes, root, make_tree, run):  # noqa: F811
    stopped = run("eval", make_tree(root / "skills"), "--max-trials", 3).json
    [row] = routes.get("/api/runs?kind=batch").json()["runs"]

    def times_said():
        page = "".join(routes.get(f"/api/runs/{row['id']}/{part}").text for part in ("batch", "changes"))
        assert "This result is partial" in page
        return page.count(stopped["partial"]["cause"]), page.count(stopped["error"]["next_step"])

    assert times_said() == (1, 1)
    # The page of a run that was queued here has the error at its top.
    same = {name: row[name] for name in ("id", "created", "skill", "clients", "run_dir")}
    job = JobRecord(**same, request={"kind": "eval"}, status="failed", code=4, error=stopped["error"])
    routes.app.state.service.queue.jobs[job.id] = job
    assert times_said() == (0, 0)


def test_a_broken_file_leaves_the_others_to_be_edited(routes, root, make_skill):
    evals = make_skill("ledger", queries=QUERIES, parent=root) / "evals"
    (evals / "more-queries.json").write_text('[{"query": ')
    opened = routes.get("/api/queries?skill=ledger").json()
    assert ["more-queries.json" in each["message"] for each in opened["notices"]] == [True]
    edits = {"skill": "ledger", "file": opened["file"], "hash": opened["hash"], "rows": opened["rows"][:1]}
    assert routes.put("/api/queries", json=edits).status_code == 200
    assert "cake" not in (evals / "triggers.json").read_text()
    assert routes.get("/api/queries/audit?skill=ledger").status_code == 200
    (evals / "triggers.json").unlink()
    assert "more-queries.json" in routes.get("/api/queries?skill=ledger").json()["error"]["message"]


def test_optimize_drafts_a_set_within_the_plan_that_was_agreed(root, make_skill, agent):
    """The worker's two orders run in this process, as a worker takes seconds to start."""
    skill = make_skill("ledger", parent=root)
    write, decide = drafting_writer(drafted_rows(20), lambda prompt: "Sums."), loads_when(lambda query, skill: False)
    agent.script = lambda request: (
        decide(request) if request["task"] == "trigger" else {"text": write(request["prompt"])}
    )
    request = {"kind": "optimize", "skill": "ledger", "iterations": 1, "runs": 1, "sample": 4, "drafts": 0}
    order = Order(operator=ServeSettings(root=root, client=[agent.spec]), request=request | {"client": [agent.spec]})
    plan = _perform(_Reporter(order, io.BytesIO()))
    assert not (skill / "evals").exists()
    terms = Terms.of(admit(order.request, {}, Root(root), order.operator))
    agreed = order.model_copy(update={"job_id": "1", "agreed": plan, "terms": terms})
    result = _perform(_Reporter(agreed, io.BytesIO()))
    assert [source.path for source in result.sources] == [skill / "evals/drafted-queries.json"]
