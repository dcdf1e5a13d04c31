"""What a report says of a plan, a cost, a gate and a proposed change."""

import json
import shutil
from pathlib import Path

import pytest

from optimizer.base.documents import Notice
from optimizer.base.monitor import ClientPlan, Plan
from optimizer.jobs.report import read_run
from optimizer.reports.render import to_html, to_markdown, to_terminal, verdict_lines
from optimizer.reports.terminal import open_console
from tests.support.cases import POSITIVES, QUERIES, ideal
from tests.support.quality import contains, with_cases, worker

WORKSPACE = Path(__file__).parents[1] / "stored/v1/skills/ledger-report-workspace"


@pytest.fixture
def printed(capsys):
    def run(result):
        capsys.readouterr()
        to_terminal(result, open_console())
        return capsys.readouterr().out

    return run


def stored(kind):
    return read_run(min(WORKSPACE.glob(f"runs/*-{kind}-*")))


def plan_for(client, model, **fields):
    amounts = {"likely_trials": 40, "max_trials": 120, "likely_usd": 0.4, "max_usd": 1.5}
    clients = [ClientPlan(client=client, model=model, paid=True, **amounts)]
    return Plan(job="optimize", clients=clients, **amounts | {"max_writer_calls": 0} | fields)


def test_a_plan_gives_the_likely_and_the_most_of_what_remains(printed):
    writer = ClientPlan(client="codex", model="small", paid=True, max_trials=0, likely_usd=0.2, max_usd=0.5)
    plan = plan_for(
        "claude-code:haiku",
        "haiku",
        writer=writer,
        likely_writer_calls=2,
        max_writer_calls=5,
        likely_usd=0.6,
        max_usd=2,
        cached_trials=30,
        notices=[Notice(code="limit_too_low", message="The limit is too low.", next_step="Raise it.")],
    )
    assert " ".join(printed(plan).split()) == (
        "Plan: Likely 40 paid trials, and at most 120, on claude-code with the model haiku. "
        "That costs about $0.40, and up to about $1.50. "
        "Likely 2 writer calls, and at most 5, on codex with the model small. "
        "That costs about $0.20, and up to about $0.50. "
        "In all, about $0.60, and up to about $2.00. "
        "The journal already has 30 trials, which will not be paid for again. "
        "The trials include the control, which proves that a load can be seen, and leave out any retries. "
        "The most is for the worst case, in which every candidate meets every query, and each that differs is run "
        "again. --max-trials and --max-cost set a firm limit. "
        "limit_too_low: The limit is too low. Raise it."
    )


@pytest.mark.parametrize(
    ("client", "model", "named"),
    [("codex", None, "on codex with its default model."), ("command:./agent", "./agent", "on command:./agent.")],
)
def test_a_plan_names_no_model_that_it_does_not_know(printed, client, model, named):
    assert named in printed(plan_for(client, model))


def test_a_resumed_run_also_gives_the_cost_of_the_whole_run(printed):
    result = stored("eval")
    whole = result.spend.model_copy(update={"trials": 70, "cached": 0, "tokens": None, "usd": 0.87})
    resumed = result.model_copy(update={"spend": result.spend.model_copy(update={"whole_run": whole})})
    for render in (printed, to_html):
        assert "The whole run, with the parts before it was resumed: 70 trials, $0.87." in render(resumed)
        assert "whole run" not in render(result)


def test_a_gate_that_the_unknowns_could_overturn_is_undecided(cli, make_skill, agent, tmp_path):
    agent.script = lambda request: 1 if request["query"] == POSITIVES[0] else ideal(request)
    queries = QUERIES | {f"sum ledger {name}": True for name in "abcde"}
    ran = cli("eval", make_skill(queries=queries), "--client", agent.spec, "--runs", 1, "--min-recall", 0.95)
    said = "is 100%, and must be at least 95%. If every query with no known outcome went wrong, it would be 90%."
    assert (ran.code, f"Gate UNDECIDED: recall on {agent.spec} {said}" in ran.out) == (3, True)
    page = next(tmp_path.rglob("report.html")).read_text()
    assert ("Gate undecided" in page, said in page) == (True, True)


def test_a_candidate_that_the_unknowns_could_overturn_leaves_the_original(printed):
    result = stored("optimize")
    candidates = [
        each.model_copy(update={"status": "undecided"}) if each.status == "winner" else each
        for each in result.candidates
    ]
    kept = result.model_copy(update={"verdict": "kept", "gain": None, "applied": False, "candidates": candidates})
    for text in (printed(kept), to_html(kept)):
        assert "The original stays: the best candidate looked better, but its trials with no known outcome" in text
        assert "undecided: too many unknown" in text
        assert "Fix what made those trials fail" in text


@pytest.mark.slow
def test_stored_cuts_that_route_worse_are_not_recommended(cli, tmp_path):
    for name in ("changelog-tooling", "commit-messages", "release-notes"):
        shutil.copytree(Path(__file__).parents[2] / "trigger_sets" / name, tmp_path / "skills" / name)
    result = cli("catalog", tmp_path / "skills", "--client", "offline", "--fit", "--budget", 600, "--json").json
    [compared] = result["fit"]["comparisons"]
    compared |= {"broke": [compared["before"]["queries"][0]["query"]], "mended": []}
    edit = {"path": str(tmp_path / "skills/release-notes"), "part": "description", "before": "Long.", "after": "Cut."}
    Path(result["run_dir"], "result.json").write_text(json.dumps(result | {"verdict": "draft", "edits": [edit]}))
    out = cli("report", result["run_dir"]).out
    assert "but it routes worse" in out
    assert "Next: Read the queries that the cuts break" in out


@pytest.mark.slow
def test_a_revision_is_headed_by_how_it_does_against_the_present_body(cli, make_skill, agent):
    case = {"prompt": "Sum the ledger", "assertions": [contains("total"), contains("accounts")]}
    skill = with_cases(make_skill(body="Give the accounts and their total.\n"), case)
    reply = "<explanation>Shorter.</explanation>\n<helpers>None</helpers>\n<new_body>\nGive the accounts.\n</new_body>"
    agent.script = worker(lambda request, body: body or "No idea.", write=lambda request: reply)
    flags = "--client", agent.spec, "--runs", 2, "--json"
    first = cli("quality", skill, *flags).json
    Path(first["run_dir"], "feedback.json").write_text(json.dumps({first["cases"][0]["runs"][0]["id"]: "Too long"}))
    result = read_run(Path(cli("quality", skill, *flags, "--revise").json["run_dir"]))

    headline = "Against your present version, the revision lowered the pass rate by 50 points"
    assert (result.gain, result.lift) == (-0.5, 0.5)
    assert verdict_lines(result)[0].startswith(headline)
    assert f"<h2>{headline}" in to_html(result)
    assert f"## {headline}" in to_markdown(result)
    out = cli("report", result.run_dir).out
    assert out.index(headline) < out.index("Against no skill, the revision raised the pass rate by 50 points")
