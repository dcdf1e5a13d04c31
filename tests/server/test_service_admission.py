"""What a request may reach and spend."""

import subprocess
import time
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from optimizer.base.errors import InputError, LimitReached
from optimizer.base.monitor import Plan
from optimizer.clients.events import Used
from optimizer.server.admission import admit, capped, check_writer_calls
from optimizer.server.errors import Forbidden
from optimizer.server.requests import SERVED, SUBJECTS, AnyRequest
from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings
from optimizer.skills.read import load_skill
from optimizer.trials.assembly import assemble
from optimizer.trials.journal import Journal
from optimizer.trials.session import Session
from tests.support.places import commit_all, write_plugin

REQUESTS = TypeAdapter(AnyRequest)
NEEDS = {"feedback": {"revise": True}}


def request_keys(kind):
    return type(REQUESTS.validate_python({"kind": kind, "skill": "ledger"})).model_fields.keys()


PATH_SETTINGS = [
    (kind, name)
    for kind, model in SERVED.items()
    for name, field in model.model_fields.items()
    if "Path" in str(field.annotation) and name in (*request_keys(kind), SUBJECTS[kind])
]


@pytest.fixture
def root(tmp_path, make_skill):
    make_skill("outside")
    return make_skill("ledger", parent=tmp_path / "root", queries={"a": True}).parent


@pytest.fixture
def ask(root):
    def settings(kind="eval", operator=None, served=root, **keys):
        request = REQUESTS.validate_python({"kind": kind, "skill": "ledger", **keys}).given()
        return admit(request, {}, Root(served), ServeSettings(**operator or {}))

    return settings


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize("kind", SERVED)
def test_each_setting_is_listed_or_knowingly_left_out(kind):
    left_out = SERVED[kind].model_fields.keys() - {*request_keys(kind), SUBJECTS[kind]}
    ci_files = {"junit", "sarif", "markdown", "annotations"} if kind == "check" else set()
    operators = {"client_option", "installed", "run_hooks", "within", "wait", "allow_overage"}
    batch = {"eval": {"more", "batch_workspace", "query"}, "optimize": {"more", "batch_workspace"}}.get(kind, set())
    assert left_out == operators | ci_files | batch, "decide whether a request may set it"


def test_keys_are_spelt_as_flags_or_fields(ask, root):
    settings = ask(**{"max-trials": 5, "min_recall": 0.5, "eval-set": "ledger/evals/triggers.json", "model": None})
    assert (settings.max_trials, settings.min_recall) == (5, 0.5)
    assert settings.queries == (root / "ledger/evals/triggers.json",)
    assert ask("check", skill=["ledger", "."]).paths == (root / "ledger", root)
    assert ask("catalog", skill=str(root), accept="b,a").accept == (("a", "b"),)


def test_no_path_setting_leads_out(ask, root):
    link(root / "door", root.parent / "outside")
    for kind, name in PATH_SETTINGS:
        key = "skill" if name == SUBJECTS[kind] else name
        assert ask(kind, **{key: "ledger"}, **NEEDS.get(name, {}))
        for path in ("../outside", str(root.parent / "outside"), "door", "door/new", "../root-workspace"):
            with pytest.raises(Forbidden):
                ask(kind, **{key: path}, **NEEDS.get(name, {}))


@pytest.mark.parametrize(
    "place",
    [
        "ledger/SKILL.md",
        "ledger/evals/triggers.json",
        "ledger/evals/node_modules/cases.json",
        "ledger/scripts/deep/tool",
        "ledger-workspace",
        "ledger-workspace/journal.jsonl",
        "ledger-workspace/runs/one/result.json",
    ],
)
def test_a_link_that_a_job_could_follow_out_is_refused(ask, root, place):
    for target in ("outside/SKILL.md", "not-there-yet"):
        link(root / place, root.parent / target)
        for kind, skill in (("eval", "ledger"), ("optimize", "ledger/SKILL.md"), ("check", "."), ("catalog", ".")):
            with pytest.raises(Forbidden, match="leads out"):
                ask(kind, skill=skill)


def test_links_are_followed_within_root(ask, root):
    link(root / "ledger/shared", root / "shared")
    link(root / "shared/loop", root / "ledger")
    link(root / "ledger/node_modules/.bin/tool", root.parent / "outside")
    link(root / "alias", root / "ledger")
    assert ask(skill="alias").workspace == root / "alias-workspace"
    link(root / "shared/door", root.parent / "outside")
    with pytest.raises(Forbidden, match="shared/door"):
        ask()


@pytest.mark.parametrize("kind", SERVED)
def test_the_workspace_is_inside_where_root_is_the_subject(ask, root, kind):
    for served in [root / "ledger"] + [root] * (kind not in ("eval", "optimize")):  # Those two refuse a folder.
        assert ask(kind, served=served, skill=".").workspace.is_relative_to(served)


def test_the_services_own_files_are_no_part_of_a_skill(root):
    before = load_skill(root / "ledger").hash
    Journal(Root(root / "ledger").state / "anything", "", fresh=False).record("key", "client", "trigger", Session())
    assert load_skill(root / "ledger").hash == before


def test_a_git_ref_stays_in_root(ask, root, monkeypatch):
    subprocess.run(["git", "init", "-q", root.parent], check=True)
    with pytest.raises(Forbidden, match="repository"):
        ask("quality", baseline="HEAD~1")
    with pytest.raises(Forbidden, match="repository"):
        ask("check", changed_since="main")
    subprocess.run(["git", "init", "-q", root], check=True)
    assert ask("quality", baseline="HEAD~1").baseline == "HEAD~1"
    assert ask("quality", baseline="ledger").baseline == str(root / "ledger")
    monkeypatch.chdir(root.parent)
    for baseline in ("--output=file", "HEAD:other", "../outside", "outside"):
        with pytest.raises(Forbidden):
            ask("quality", baseline=baseline)


@pytest.mark.parametrize(
    "keys",
    [
        {"client": ["offline", "command:/opt/other"]},
        {"client": "command"},
        {"writer": "command:/opt/other"},
        {"client": "codex:--sandbox=none"},
        {"writer": "gemini:-y"},
        {"model": "--settings"},
        {"model": "a b"},
        {"model": "http://127.0.0.1:1/v1"},
        {"client": "openai:http://127.0.0.1:1/v1"},
    ],
)
def test_a_request_names_no_executable_flag_or_address(ask, keys):
    with pytest.raises(Forbidden):
        ask("optimize", {"client": "command:/opt/agent"}, **keys)


def test_a_request_may_name_what_the_operator_did_or_a_known_client(ask):
    operator = {"client": ["command:/opt/agent", "codex"], "client_option": ["effort=low", "gemini:a=b"]}
    settings = ask("optimize", operator, client="claude-code:opus[1m]", writer="command:/opt/agent")
    assert settings.client_option == {"command:effort": "low", "codex:effort": "low", "gemini:a": "b"}
    assert ask("eval", operator).client == ("command:/opt/agent",)
    assert ask("eval").client == ()
    assert not ask("catalog", operator).needs_client
    assert ask("catalog", operator, pairs=2).client == ("command:/opt/agent",)
    with pytest.raises(InputError, match="no client named"):
        ask(client="Command:/opt/agent")
    assert ask(client="openai:hf.co/Qwen/Qwen3:Q4_K_M").client == ("openai:hf.co/Qwen/Qwen3:Q4_K_M",)
    with pytest.raises(InputError, match="Use openai:qwen3 in its place"):
        ask(client="ollama:qwen3")


@pytest.mark.parametrize(("kind", "keys"), [("quality", {}), ("check", {"quality": True})])
def test_only_the_operator_lets_code_run(ask, kind, keys):
    assert (ask(kind, **keys).checkers, ask(kind, **keys).unconfined) == (False, False)
    assert ask(kind, {"allow_checkers": True}, **keys).checkers
    assert not ask(kind, {"allow_unconfined": True}, **keys).unconfined
    for name in ("checkers", "unconfined"):
        assert getattr(ask(kind, {f"allow_{name}": True}, **keys, **{name: True}), name)
        with pytest.raises(Forbidden):
            ask(kind, **keys, **{name: True})


def test_paid_clients_share_the_caps(ask):
    operator = ServeSettings(max_trials=100, max_cost=6, jobs=2)
    greedy = ask("optimize", client=["codex", "gemini", "offline"], writer="copilot", max_trials=999, jobs=64)
    assert [getattr(capped(greedy, operator), name) for name in ("max_trials", "max_cost", "jobs")] == [50, 2, 2]
    modest = capped(ask(max_trials=0, max_cost=1), operator)
    assert (modest.max_trials, modest.max_cost) == (0, 1)
    with pytest.raises(LimitReached, match="writer"):
        check_writer_calls(Plan(job="optimize", clients=(), max_trials=0, max_writer_calls=101, max_usd=None), operator)


def test_a_resumed_job_has_only_what_is_left(ask):
    settings, paid = ask(jobs=2), Session(usage=Used(input_tokens=1, output_tokens=1, usd=0.5))
    journal = Journal(Path(settings.workspace), "", fresh=False)
    journal.record("of an earlier job", "codex", "trigger", paid)
    started = time.time()
    for key in "abc":
        journal.record(key, "codex", "trigger", paid)
    left = capped(settings, ServeSettings(max_trials=10, max_cost=10), [started])
    assert (left.max_trials, left.max_cost) == (10 - 3 - 2, 10 - 1.5 - 1)


def test_no_sibling_or_plugin_comes_from_outside_root(ask, make_skill, tmp_path):
    plugin = write_plugin(tmp_path / "plugin", {"ledger": "Sums up.", "private": "Keeps secrets."})
    settings = ask(served=plugin / "skills/ledger", skill=".")
    setup, _ = assemble(load_skill(settings.skill), settings, ["claude-code"])
    assert (list(setup.by_name), setup.summary().plugins) == (["ledger"], ())

    folder = make_skill("ledger", parent=tmp_path / "served/.claude/skills").parent
    link(folder / "private", plugin / "skills/private")
    settings = ask(served=tmp_path / "served", skill=".claude/skills/ledger")
    setup, notices = assemble(load_skill(settings.skill), settings, ["claude-code"])
    assert list(setup.by_name) == ["ledger"]
    assert "outside the served folder" in notices[0].message


def test_a_projects_history_must_be_inside_root(ask, root):
    assert ask(project=".").project == root
    commit_all(root.parent)
    with pytest.raises(Forbidden, match="project's history"):
        ask(project=".")


def test_a_glob_of_queries_stays_inside_the_served_folder(ask, root):
    (root / "central").mkdir()
    (root / "central/ledger.json").write_text("[]")
    assert ask(queries="central/*.json").queries == (root / "central/*.json",)
    with pytest.raises(InputError, match="matches no file"):
        ask(queries="central/*.csv")
    for glob in ("../*/*.json", "*/../../outside/*", f"{root.parent}/*/*.json"):
        with pytest.raises(Forbidden):
            ask(queries=glob)
    link(root / "central/more", root.parent / "outside")
    with pytest.raises(Forbidden):
        ask(queries="cent*/*/*.json")


@pytest.mark.parametrize("keys", [{}, {"skill": []}])
def test_a_request_for_a_catalog_must_name_its_folders(keys):
    with pytest.raises(ValueError, match="skill"):
        REQUESTS.validate_python({"kind": "catalog", **keys})
