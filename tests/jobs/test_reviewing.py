"""Reviewing drafts before trials or a verdict, and keeping them in the user's set."""

import io
import shutil

import pytest

from optimizer.cli.monitor import TerminalMonitor
from optimizer.jobs.drafting import keep_queries
from optimizer.jobs.reviewing import offer_review, review_failures
from optimizer.queries.export import save_drafts
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import Query
from optimizer.skills.read import load_skill
from tests.support.cases import ideal
from tests.support.drafted import drafted_rows, drafting_writer
from tests.support.replying import skill_value
from tests.support.topics import TopicClient

OWN = {"total the ledger for March": True, "write a limerick": False}
DRAFTS = [Query(text=f"task {letter}", should_trigger=True, group=letter, unreviewed=True) for letter in "abcde"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def client(monkeypatch):
    scripted = TopicClient("scripted")
    scripted.replies = [drafting_writer(drafted_rows(20))]
    monkeypatch.setattr("optimizer.trials.choice.open_client", lambda *_: scripted)
    return scripted


@pytest.fixture
def failures(tmp_path):
    """Two drafts whose files have the same path, and one that the user's set has already."""
    queries = []
    for name, side in (("north", "train"), ("south", "held_out")):
        file = tmp_path / name / "data/queries.json"
        file.parent.mkdir(parents=True)
        file.write_text(f"{name}: not JSON")
        stated = {"files": (file,), "files_root": tmp_path / name, "side": side, "group": name}
        queries.append(Query(text=f"mend the {name} data", should_trigger=True, unreviewed=name == "north", **stated))
    return [*queries, Query(text="Write a limerick", should_trigger=True, unreviewed=True)]


def with_files(queries):
    return [
        (q.text, q.side, q.unreviewed, {name: file.read_text() for name, file in q.files_by_path.items()})
        for q in queries
        if q.files
    ]


def test_drafts_are_reviewed_in_memory(monkeypatch):
    monkeypatch.setattr("sys.stdin", Terminal("f\nd\ns\nr\n"))
    own = Query(text="mine", should_trigger=False)
    left = review_failures(skill_value(), [own, *DRAFTS], TerminalMonitor())
    expected = [("mine", False, False), ("task a", False, False), ("task c", True, True)]
    expected += [("task d", True, False), ("task e", True, False)]
    assert [(query.text, query.should_trigger, query.unreviewed) for query in left] == expected


def test_with_no_terminal_nothing_is_read_or_changed(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", piped := io.StringIO("d\n" * 5))
    assert review_failures(skill_value(), DRAFTS, TerminalMonitor()) == DRAFTS
    assert (piped.tell(), capsys.readouterr().err) == (0, "")


@pytest.mark.slow
def test_answers_about_a_named_file_that_cannot_be_written_back_still_count(make_skill, monkeypatch, tmp_path):
    skill, file = load_skill(make_skill()), tmp_path / "set.csv"
    file.write_text("query,should_trigger,reviewed\nsum it,true,false\nbake it,true,false\n")
    monkeypatch.setattr("sys.stdin", Terminal("y\na\nf\n"))
    after = offer_review(skill, load_trigger_set(skill, [file]), TerminalMonitor(), named_files=[file])
    assert [(query.should_trigger, query.unreviewed) for query in after.queries] == [(True, False), (False, False)]


@pytest.mark.slow
def test_optimize_offers_a_review_before_its_first_trial_and_resumes_after_one(cli, client, make_skill, monkeypatch):
    command = make_skill(), "--client", "scripted", "--iterations", 1, "--json"
    monkeypatch.setattr("sys.stdin", Terminal("y\nd\nr\n"))
    assert cli(*command, "--max-trials", 5).code == 4
    ran = cli(*command)
    assert "Resuming" in ran.err and "Review them first?" not in ran.err
    assert "merge our invoices" not in {text for text, *_ in client.trials}
    assert "unreviewed_queries" not in {notice["code"] for notice in ran.json["notices"]}


@pytest.mark.slow
@pytest.mark.parametrize("flags", [("--client", "scripted", "--yes"), ("--client", "offline")])
def test_there_is_no_offer_under_yes_or_where_trials_are_free(cli, make_skill, monkeypatch, request, flags):
    if "scripted" in flags:
        request.getfixturevalue("client")
    skill = make_skill(queries=[{**row, "reviewed": False} for row in drafted_rows(8)])
    monkeypatch.setattr("sys.stdin", typed := Terminal("y\nr\n"))
    assert (cli(skill, "--iterations", 1, *flags).code, typed.tell()) == (0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("named", [False, True])
def test_kept_queries_have_their_files_sides_and_review_state_and_are_added_once(make_skill, failures, tmp_path, named):
    skill, expected = load_skill(make_skill(queries=OWN)), with_files(failures)
    files = [skill.folder / "evals/triggers.json"] if named else []
    paths = {keep_queries(skill, failures, files) for _ in range(2)}
    shutil.rmtree(tmp_path / "north")
    found = load_trigger_set(skill, files)
    assert paths == {skill.folder / "evals" / ("triggers.json" if named else "drafted-queries.json")}
    assert (with_files(found.queries), len(found.queries), found.notices) == (expected, 4, ())


@pytest.mark.slow
def test_saved_drafts_are_adopted_with_one_command_and_survive_a_review_and_an_export(
    cli, make_skill, failures, tmp_path, monkeypatch
):
    folder, file = make_skill(queries=OWN), tmp_path / "run/failures.json"
    save_drafts(failures, file)
    assert "Added 2 queries" in cli("queries", folder, "--add", file).out
    assert cli("queries", folder, "--add", file, "--json").json["added"]["added"] == 0
    shutil.rmtree(file.parent)
    monkeypatch.setattr("sys.stdin", io.StringIO("a\n"))
    assert "(with data/queries.json)" in cli("queries", folder, "--review", "--export", tmp_path / "all.json").err
    exported = load_trigger_set(load_skill(folder), [tmp_path / "all.json"]).queries
    assert with_files(exported) == with_files(q.model_copy(update={"unreviewed": False}) for q in failures)


@pytest.mark.slow
def test_a_files_root_cannot_lead_out_of_the_skill(make_skill, failures, tmp_path):
    row = {"query": "mend it", "should_trigger": True, "files": ["data/queries.json"]}
    found = load_trigger_set(load_skill(make_skill(queries=[{**row, "files_root": str(tmp_path / "north")}])))
    assert found.queries[0].files == () and "leads out" in found.notices[0].evidence[0]


@pytest.mark.slow
def test_a_drafts_file_reaches_its_trial_and_the_language_its_prompt(cli, make_skill, agent):
    rows = drafted_rows(20)
    rows[0] |= {"query": "merge in/may.csv", "files": {"in/may.csv": "a,b"}}
    write, seen = drafting_writer(rows), {}

    def script(request):
        if request["task"] == "complete":
            return {"text": write(request["prompt"])}
        seen[request["query"]] = [file.read_text() for file in request["cwd"].glob("in/*")]
        return ideal(request)

    agent.script = script
    assert cli(make_skill(), "--client", agent.spec, "--iterations", 1, "--runs", 1, "--language", "Czech").code == 0
    assert {query: files for query, files in seen.items() if files} == {"merge in/may.csv": ["a,b\n"]}
    assert "in Czech" in agent.requests[0]["prompt"]
