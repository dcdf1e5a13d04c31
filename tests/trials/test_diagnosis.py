"""Each diagnosis, with a scripted case that raises it and a near case that does not."""

from collections import Counter
from pathlib import Path

import pytest

from optimizer.clients.events import Action, Load
from optimizer.clients.protocol import ClientInfo
from optimizer.queries.model import Query
from optimizer.skills.read import load_skill
from optimizer.trials.diagnosis import diagnose
from optimizer.trials.languages import language_of
from optimizer.trials.session import Session
from optimizer.trials.setup import Layout, Place, Setup
from optimizer.trials.triggers import QueryResult
from optimizer.trials.window import Window
from tests.support.agent import loads_when
from tests.support.cases import NEGATIVES, POSITIVES, QUERIES, ideal
from tests.support.harnesses import claude_code
from tests.support.places import write_files
from tests.support.scripted.script import LoadSkill, RunCommand, Say
from tests.support.scripted.server import ScriptedServer
from tests.support.talk import FOLLOW_UPS

NEAR_MISSES = [f"build a report on {topic}" for topic in ("churn", "bugs", "uptime", "hiring", "ads")]
FAR_OFF = [*NEGATIVES[:4], "paint the fence"]


@pytest.fixture
def codes(cli, make_skill, agent):
    def run(script, queries=QUERIES, *flags):
        agent.script = script
        ran = cli("eval", make_skill(queries=queries), "--client", agent.spec, "--json", "--fresh", "--runs", 1, *flags)
        assert all(notice["evidence"] and notice["next_step"] for notice in ran.json["diagnosis"])
        return {notice["code"] for notice in ran.json["diagnosis"]} - {"set_too_easy"}

    return run


def test_too_narrow_and_too_broad(codes):
    assert codes(loads_when(lambda query, skill: query in POSITIVES[1:])) == {"too_narrow"}
    assert codes(loads_when(lambda query, skill: query in (*POSITIVES, NEGATIVES[0]))) == {"too_broad"}
    assert codes(ideal) == set()


def test_a_neighbour_takes_a_query_only_where_the_skill_then_stays_out(codes, make_skill, tmp_path):
    catalog = ("--catalog", make_skill("audit", parent=tmp_path / "catalog").parent)
    takes = loads_when(
        lambda query, skill: query in POSITIVES and (skill["name"] == "audit") == (query == POSITIVES[0])
    )
    assert codes(takes, QUERIES, *catalog) == {"neighbour_takes_query"}
    assert codes(loads_when(lambda query, skill: query in POSITIVES), QUERIES, *catalog) == set()


def test_a_file_that_the_trial_folder_lacks(codes, tmp_path):
    queries = QUERIES | {"total up books/march.csv for me": True}
    assert codes(ideal, queries) == {"missing_file"}
    (tmp_path / "files").mkdir()
    (tmp_path / "files/march.csv").write_text("a,b\n")
    assert codes(ideal, queries, "--fixtures", tmp_path / "files") == {"too_narrow"}
    assert codes(ideal, QUERIES | {"total up the books and save as march.csv": True}) == {"too_narrow"}


def test_a_query_of_thousands_of_file_names_gets_a_short_diagnosis(cli, make_skill, agent):
    agent.script, huge = ideal, "look at " + " ".join(f"{number}.py" for number in range(6000))
    ran = cli("eval", make_skill(queries=QUERIES | {huge: True}), "--client", agent.spec, "--json", "--runs", 1)
    assert ran.json["diagnosis"][0]["evidence"] == [f"{huge} (needs 0.py, 1.py, 2.py, 3.py, 4.py)"]


def test_a_miss_that_the_description_plainly_covers_is_done_unaided(codes):
    never = loads_when(lambda query, skill: query in POSITIVES)
    assert codes(never, QUERIES | {"build the ledger report": True}) == {"done_unaided"}
    assert codes(never, QUERIES | {"tally the books for the auditor": True}) == {"too_narrow"}


def test_done_unaided_takes_a_miss_under_every_wording(make_skill):
    skill, query = load_skill(make_skill()), Query(text="tally the books", should_trigger=True)
    client = ClientInfo(name="scripted", model=None, version=None, evidence="client")
    missed = QueryResult.of(query, [Session(watched=True)], skill.name, 0.5)
    loaded = QueryResult.of(query, [Session(loads=(Load(skill.name, "skill_tool"),))], skill.name, 0.5)
    assert diagnose(skill, Setup(), client, [query], [missed], [[missed], [missed]])[0].code == "done_unaided"
    assert diagnose(skill, Setup(), client, [query], [missed], [[missed], [loaded]])[0].code == "too_narrow"


@pytest.mark.parametrize(("unsteady", "expected"), [(2, {"flaky"}), (1, set())])
def test_flaky(codes, unsteady, expected):
    seen = Counter()

    def decide(query, skill):
        seen[query] += 1
        return query in POSITIVES and not (query in POSITIVES[:unsteady] and seen[query] == 1)

    assert codes(loads_when(decide), QUERIES, "--runs", 3, "--jobs", 1) == expected


def test_a_set_that_is_too_small(codes):
    assert codes(ideal, dict(list(QUERIES.items())[1:])) == {"set_too_small"}


@pytest.mark.parametrize(("negatives", "expected"), [(FAR_OFF, ["set_too_easy"]), (NEAR_MISSES, [])])
def test_a_set_that_is_too_easy(cli, make_skill, agent, negatives, expected):
    agent.script = ideal
    queries = dict.fromkeys([*POSITIVES[:4], "build the ledger report"], True) | dict.fromkeys(negatives, False)
    ran = cli("eval", make_skill(queries=queries), "--client", agent.spec, "--json", "--runs", 1)
    assert [notice["code"] for notice in ran.json["diagnosis"]] == expected


@pytest.fixture
def explain(make_skill):
    """Diagnose queries that should trigger, each with the one session that is given for it."""

    def run(sessions, setup=None, description="Builds ledger reports.", parent=None, **more):
        skill = load_skill(make_skill(description=description, parent=parent))
        queries = [Query(text=text, should_trigger=True) for text in sessions]
        results = [QueryResult.of(query, [sessions[query.text]], skill.name, 0.5) for query in queries]
        client = ClientInfo(name="claude-code", model=None, version=None, evidence="client")
        notices = diagnose(skill, setup or Setup(), client, queries, results, **more)
        return [each for each in notices if not each.code.startswith("set_")]

    return run


def missed(*actions, loads=(), text=""):
    return Session(watched=True, actions=actions, loads=tuple(Load(name, "skill_tool") for name in loads), text=text)


def loaded(turn=1):
    return Session(loads=(Load("ledger-report", "skill_tool"),), load_turns={"ledger-report": turn})


def test_one_wording_is_never_called_every_wording(explain):
    [notice] = explain({"build the ledger report": missed()})
    assert (notice.code, "every wording" in notice.message) == ("done_unaided", False)


@pytest.mark.parametrize(
    ("name", "delegated", "called", "advice"),
    [
        ("audit", False, "A neighbour", "catalog DIR --fix"),
        ("payroll", False, "A neighbour", "catalog DIR --fix"),
        ("vat", False, "another plugin", "switch that plugin off"),
        ("tax:file", False, "another plugin", "switch that plugin off"),
        ("books:close", False, "A command", "the command's file"),
        ("simplify", False, "comes with the client", "rather than simplify"),
        ("close (built in)", False, "comes with the client", "cannot be changed"),
        ("clerk", True, "A subagent was", "the subagent's file"),
        ("general-purpose", True, "comes with the client", "before delegating"),
    ],
)
def test_a_taker_is_named_with_advice_that_can_be_followed(
    explain, make_skill, tmp_path, name, delegated, called, advice
):
    roots = {"books": tmp_path / "mine/books", "tax": tmp_path / "cache/tax/1.0"}
    for plugin, root in roots.items():
        (root / ".claude-plugin").mkdir(parents=True)
        (root / ".claude-plugin/plugin.json").write_text(f'{{"name": "{plugin}"}}')
    homes = {"audit": tmp_path, "payroll": roots["books"] / "skills", "vat": roots["tax"] / "skills"}
    files = [
        Place("books", "commands/close.md"),
        Place("tax", "commands/file.md"),
        Place("", ".claude/agents/clerk.md"),
    ]
    layout = Layout({"ledger-report": Place("books", "skills/ledger-report")}, commands=dict.fromkeys(files, Path()))
    skills = tuple(load_skill(make_skill(each, parent=home)) for each, home in homes.items())
    session = missed(Action("Agent", name, kind="delegate")) if delegated else missed(loads=[name])
    [notice] = explain({"tally it": session}, Setup(skills, layouts={"claude-code": layout}), parent=homes["payroll"])
    assert (notice.code, name in notice.message, called in notice.message) == ("neighbour_takes_query", True, True)
    assert advice in notice.next_step
    assert ("--fix" in notice.next_step) == (called == "A neighbour")


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("先月の帳簿をまとめて", "Japanese"),
        ("帮我整理上个月的 ledger", "Chinese"),
        ("지난달 장부를 정리해 줘", "Korean"),
        ("подготовь отчёт по счетам", "the Cyrillic script"),
        ("mach mir bitte die Abrechnung für März", "German"),
        ("prépare le bilan du mois dernier", "French"),
    ],
)
def test_misses_in_a_language_that_the_description_lacks(explain, text, language):
    english = "please tally up the books for last month"
    description = "Builds ledger reports. Use it when the user wants their accounts summarised."
    [notice] = explain({text: missed(), english: loaded()}, description=description)
    assert (notice.code, language in notice.message, notice.evidence) == ("other_language", True, (text,))
    both_missed = explain({text: missed(), english: missed()}, description=description)
    has_it = explain({text: missed(), english: loaded()}, description=f'{description} Also for "{text}".')
    assert "other_language" not in {each.code for each in (*both_missed, *has_it)}


@pytest.mark.parametrize("text", ["ok", "tag v2.1.0", "1234", "what does 帳簿 mean in this sentence of the report?"])
def test_a_short_or_mixed_request_is_given_no_foreign_language(text):
    assert language_of(text) in (None, "English")


def test_the_estimate_blames_a_language_and_its_own_limits(cli, make_skill):
    rows = [{"query": "先月の帳簿をまとめて", "should_trigger": True}, {**FOLLOW_UPS[0], "should_trigger": False}]
    skill = make_skill(description="Builds ledger reports when the user asks for them.", queries=rows)
    found = [each["code"] for each in cli("eval", skill, "--client", "offline", "--json").json["diagnosis"]]
    assert found == ["other_language", "estimate_lacks_context", "set_too_small"]


@pytest.mark.parametrize(
    ("text", "session", "bare", "with_fixtures"),
    [
        ("total what my uncommitted changes add", missed(), True, True),
        ("total the last 3 commits", missed(), True, True),
        ("total it", missed(Action("Bash", "git --no-pager diff HEAD")), True, True),
        ("find the totals in this codebase", missed(), True, False),
        ("total it", missed(Action("Glob", "**/*")), True, False),
        ("total it", missed(Action("shell", "/bin/bash -lc 'ls -la'")), True, False),
        ("total the price changes at each branch", missed(text="Try git diff, or ls."), False, False),
    ],
)
def test_misses_that_need_a_project(explain, tmp_path, text, session, bare, with_fixtures):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/app.py").write_text("pass\n")
    found = [explain({text: session}, setup)[0].code for setup in (Setup(), Setup(fixtures=tmp_path / "files"))]
    assert [code == "needs_project" for code in found] == [bare, with_fixtures]


def test_the_next_step_is_a_project_until_there_is_one_with_the_named_files(cli, make_skill, agent, tmp_path):
    agent.script = ideal
    asked = ["total what my uncommitted changes add", "total up march.csv", "tally the books for the auditor"]
    arguments = "eval", make_skill(queries=QUERIES | dict.fromkeys(asked, True)), "--client", agent.spec, "--runs", 1
    assert "--project DIR" in cli(*arguments).out.rpartition("Next")[2]
    (tmp_path / "project/books").mkdir(parents=True)
    (tmp_path / "project/books/march.csv").write_text("a,b\n")
    assert "Search for a better description" in cli(*arguments, "--project", tmp_path / "project").out


@pytest.mark.parametrize(
    ("turn", "other", "window", "wider"),
    [
        (4, missed(), Window(4, working=True), ["Measure again with --window 8."]),
        (2, missed(), Window(2), ["Measure again with --window 5."]),
        (3, missed(), Window(4, working=True), []),
        (4, loaded(), Window(4, working=True), []),
    ],
)
def test_loads_so_late_that_the_window_may_hide_others(explain, turn, other, window, wider):
    notices = explain({"tally it": loaded(turn), "sum it": other}, window=window)
    assert [each.next_step for each in notices if each.code == "late_loads"] == wider


@pytest.mark.real_client
def test_a_real_agent_that_finds_no_commit_among_fixtures_is_sent_to_a_project(cli, make_skill, monkeypatch, tmp_path):
    def script(request):
        if "ledger-report" in request.query:
            return [LoadSkill("ledger-report")]
        return [RunCommand("git diff HEAD")] if request.turn == 1 else [Say("There is nothing to total.")]

    skill = make_skill(queries={"total what is new here": True, "paint the fence": False})
    files = write_files(tmp_path / "files", {"app.py": "pass\n"})
    with ScriptedServer(script) as server:
        claude_code.HARNESS.connect(server.url, monkeypatch)
        ran = cli("eval", skill, *claude_code.HARNESS.flags, "--fixtures", files, "--runs", 1, "--json")
    cause = ran.json["diagnosis"][0]
    assert (cause["code"], cause["evidence"]) == ("needs_project", ["total what is new here (the agent ran git diff)"])
