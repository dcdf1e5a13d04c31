"""The rules for loads that fail in silence. test_real_loading.py holds the same cases against the real clients."""

import json

import pytest

from optimizer.base.monitor import Monitor
from optimizer.clients.registry import AGENT_CLIS, facts_of
from optimizer.jobs.lint import lint
from optimizer.jobs.settings import LintSettings
from optimizer.skills.read import load_skill
from optimizer.trials.preflight import spoiling_findings
from tests.support.frontmatters import write_skill
from tests.support.places import write_files, write_plugin
from tests.support.silent_failures import (
    APPROVALS,
    BODIES,
    GOOD,
    GRANTS,
    fill_skills_folder,
    write_hiding_skills,
    write_loading_skill,
    write_odd_plugins,
)

MANUAL = f"{GOOD}\ndisable-model-invocation: true"
POLICY = {"agents/openai.yaml": "policy: {allow_implicit_invocation: false}"}


def findings(path, rule=None, **flags):
    found = lint(LintSettings(paths=path, **flags), Monitor()).findings
    return [finding for finding in found if rule in (None, finding.rule)]


def hurt_skills(path, client):
    return {each.path.parent.name for each in findings(path, ignore="manual-only-ignored") if client in each.clients}


@pytest.mark.parametrize("client", AGENT_CLIS)
def test_each_skill_that_a_client_misses_is_reported_and_no_other(tmp_path, client):
    facts = facts_of(client)
    folder = tmp_path / facts.skill_folders[0]
    missed = fill_skills_folder(folder, tmp_path / "store") | write_hiding_skills(folder)
    if facts.traps.own_manifests:
        missed |= write_odd_plugins(tmp_path / "plugins", facts.traps.own_manifests[0], tmp_path / "store")
    assert hurt_skills(tmp_path, client) == {name for name, clients in missed.items() if client in clients}


def test_a_place_counts_only_for_the_clients_that_look_there(tmp_path):
    write_skill(tmp_path / "skills/post/letters", name="in-a-collection")
    write_skill(tmp_path / ".codex/skills", f"{GOOD}\nallowed-tools: Read", "simplify")
    write_skill(tmp_path / ".codex/skills/.system", name="bundled")
    write_files(tmp_path, {"plugin.json": "{"})
    assert findings(tmp_path) == []


def test_one_path_that_a_client_follows_is_enough(tmp_path):
    deep = write_skill(tmp_path / ".claude/skills/post")
    (finding,) = findings(tmp_path)
    assert (finding.rule, finding.clients) == ("folder-not-searched", ("claude-code",))
    assert "2 levels below .claude/skills" in finding.message
    (tmp_path / ".claude/skills/demo").symlink_to(deep.parent)
    assert findings(tmp_path) == findings(deep) == []


def test_a_linked_skills_folder_is_searched_like_a_real_one(tmp_path):
    write_skill(tmp_path / "skills/post")
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/skills").symlink_to("../skills")
    assert [finding.rule for finding in findings(tmp_path)] == ["folder-not-searched"]


def test_a_plugin_may_be_a_single_skill(tmp_path):
    assert findings(write_plugin(write_skill(tmp_path).parent, {})) == []


def test_a_marketplace_can_declare_a_deep_skill(tmp_path):
    write_skill(tmp_path / "skills/post")
    entry = {"name": "mail", "source": "./"}
    write_files(tmp_path, {".claude-plugin/marketplace.json": {"plugins": [entry]}})
    assert '"skills" list' in findings(tmp_path)[0].fix
    write_files(tmp_path, {".claude-plugin/marketplace.json": {"plugins": [entry | {"skills": ["./skills/post"]}]}})
    assert findings(tmp_path) == []


@pytest.mark.parametrize(("fields", "asks"), APPROVALS.items())
def test_a_field_that_needs_approval_is_reported(tmp_path, fields, asks):
    found = findings(write_loading_skill(tmp_path, fields=fields))
    assert [(each.rule, each.line, "claude -p" in each.message) for each in found] == [
        ("needs-approval", 4, True)
    ] * asks


def test_a_skill_that_only_the_user_calls_needs_no_approval(tmp_path):
    assert findings(write_skill(tmp_path, f"{MANUAL}\nallowed-tools: Read"), "needs-approval") == []


@pytest.mark.parametrize(
    ("fields", "body", "fails"),
    [
        *(("", body, fails) for body, fails in BODIES.items()),
        *((f"allowed-tools: {grant}", f"!`{command}`", fails) for grant, command, fails in GRANTS),
    ],
)
def test_a_shell_command_is_reported_where_it_fails_the_load(tmp_path, fields, body, fails):
    assert len(findings(write_loading_skill(tmp_path, fields=fields, body=body), "inline-shell")) == fails


def test_a_shell_finding_has_its_line_and_the_part_that_is_refused(tmp_path):
    file = write_loading_skill(tmp_path, body="One\n\n!`ls | lpr`")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    (finding,) = findings(file)
    assert finding.line == 9
    assert "does not grant `lpr`" in finding.message


@pytest.mark.parametrize(
    ("name", "client", "words"),
    [
        ("simplify", "claude-code", "skill simplify"),
        ("workflow-authoring", "claude-code", "never loads this one"),
        ("compact", "claude-code", "/compact"),
        ("skill-creator", "gemini", "own"),
    ],
)
def test_a_name_hides_a_clients_own_except_in_a_plugin(tmp_path, name, client, words):
    (finding,) = findings(write_skill(tmp_path, name=name))
    assert (finding.rule, finding.clients) == ("builtin-name", (client,))
    assert words in finding.message
    assert findings(write_plugin(tmp_path / "plugin", {name: "Use when asked."}), "builtin-name") == []


def test_paths_hides_no_skill_of_a_plugin(tmp_path):
    write_skill(write_plugin(tmp_path, {}) / "skills", f'{GOOD}\npaths: "*.eml"')
    assert findings(tmp_path) == []


@pytest.mark.parametrize(
    ("lines", "files", "ignoring", "advice"),
    [
        (MANUAL, {}, {"codex", "gemini", "opencode"}, "allow_implicit_invocation"),
        (GOOD, POLICY, {"claude-code", "gemini", "opencode", "copilot"}, "disable-model-invocation: true"),
        (MANUAL, POLICY, {"gemini", "opencode"}, "no setting"),
    ],
)
def test_the_clients_that_ignore_a_manual_only_setting_are_named(tmp_path, lines, files, ignoring, advice):
    (finding,) = findings(write_skill(tmp_path, lines, files=files), "manual-only-ignored")
    assert set(finding.clients) == ignoring
    assert advice in finding.fix


def test_a_plugin_for_one_client_needs_only_that_clients_setting(tmp_path):
    write_skill(write_plugin(tmp_path, {}) / "skills", MANUAL)
    assert [finding.rule for finding in findings(tmp_path)] == ["hidden-from-model"]


@pytest.mark.parametrize(
    ("skill", "words"),
    [
        ({"lines": "description: Use when told to write to <recipient>."}, "<recipient>"),
        ({"lines": 'description: Use when you see <a href="x">.'}, '<a href="x">'),
        ({"name": "ask-claude"}, '"claude"'),
        ({"name": "données"}, "a to z"),
        ({"files": {f"forms/{number}.txt": "" for number in range(200)}}, "has 201"),
        ({"files": {"examples/other/SKILL.md": ""}}, "examples/other/SKILL.md"),
        ({"files": {"film.txt": "x" * 30_000_000}}, "30 MB"),
        ({"lines": "description: Use when a < b, c > d, size <5 or >10, and in -> out."}, None),
        ({"files": {f"forms/{number}.txt": "" for number in range(199)}}, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_an_upload_refuses_is_reported(tmp_path, skill, words):
    found = findings(write_skill(tmp_path, **skill))
    assert [(each.rule, words in each.message) for each in found] == ([("upload-refused", True)] if words else [])


def test_a_clients_own_field_is_mentioned_and_fails_nothing(cli, tmp_path):
    write_skill(tmp_path, f"{GOOD}\nargument-hint: a file")
    ran = cli("lint", tmp_path, "--strict")
    assert ran.code == 0
    assert "argument-hint" in ran.out
    assert cli("lint", tmp_path, "--ignore", "upload-refused", "--json").json["notices"] == []


def test_these_findings_fail_only_when_strict_and_reach_sarif(cli, tmp_path):
    write_loading_skill(tmp_path / ".claude/skills/post", "claude-api", "allowed-tools: Read", "!`./count.sh`")
    rules = {"folder-not-searched", "builtin-name", "upload-refused", "needs-approval", "inline-shell"}
    assert cli("lint", tmp_path, "--sarif", tmp_path / "out.sarif").code == 0
    assert {each["ruleId"] for each in json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]} == rules
    assert cli("lint", tmp_path, "--strict").code == 1
    assert cli("lint", tmp_path, "--strict", "--ignore", ",".join(rules)).code == 0


def test_a_measurement_is_warned_of_what_its_own_client_would_not_load(cli, tmp_path):
    file = write_loading_skill(tmp_path / ".gemini/skills/post", fields="allowed-tools: Read", body="!`./count.sh`")

    def spoiling(client):
        return {finding.rule for finding in spoiling_findings(load_skill(file), [client])}

    assert spoiling("claude-code") == {"needs-approval", "inline-shell"}
    assert spoiling("gemini") == {"folder-not-searched"}
    assert spoiling("codex") == set()
    queries = [{"query": "sort my mail", "should_trigger": True}, {"query": "a joke", "should_trigger": False}]
    write_files(file.parent, {"evals/triggers.json": queries})
    notices = cli("eval", file, "--client", "offline", "--json").json["notices"]
    assert {"needs-approval", "inline-shell", "folder-not-searched"} <= {notice["code"] for notice in notices}
