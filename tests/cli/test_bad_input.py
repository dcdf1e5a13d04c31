import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cases import QUERIES, ideal

BROKEN_FILES = {
    "no SKILL.md": ("SKILL.md", None),
    "broken YAML": ("SKILL.md", "---\nname: [a\ndescription: 'x\n---\n"),
    "broken JSON": ("evals/triggers.json", '[{"query": "a", "should_trigger": tr'),
    "an empty set": ("evals/triggers.json", "[]"),
    "one label": ("evals/triggers.json", '[{"query": "a ledger", "should_trigger": true}]'),
}
BAD_FLAGS = [
    ("--runs", "0"),
    ("--runs", "many"),
    ("--threshold", "nan"),
    ("--schedule", "quick"),
    ("--client", "claud-code"),
    ("--client-option", "no-value"),
    ("--fixtures", "nowhere"),
    ("--catalog", "nowhere"),
    ("--queries", "nowhere.json"),
    ("--no-such-flag",),
]


def assert_refused(ran, code=2):
    assert (ran.code, ran.json["kind"], ran.json["format_version"]) == (code, "error", 1)
    assert (ran.err.count("Error: "), ran.err.count("Next: ")) == (1, 1)
    assert ran.json["error"]["message"]


@pytest.mark.parametrize("command", ["eval", "optimize"])
@pytest.mark.parametrize("case", BROKEN_FILES)
def test_a_broken_file_gets_one_message_with_the_next_step(cli, make_skill, command, case):
    skill = make_skill(queries=QUERIES)
    name, content = BROKEN_FILES[case]
    (skill / name).unlink()
    if content is not None:
        (skill / name).write_text(content)
    assert_refused(cli(command, skill, "--client", "offline", "--json"))


@pytest.mark.parametrize("flags", BAD_FLAGS, ids=" ".join)
def test_a_bad_flag_gets_one_message_with_the_next_step(cli, make_skill, flags):
    assert_refused(cli("eval", make_skill(queries=QUERIES), "--json", *flags))


def test_a_missing_client_gets_its_install_command(cli, make_skill):
    ran = cli("eval", make_skill(queries=QUERIES), "--client", "claude-code", "--json")
    assert_refused(ran, code=3)
    assert "@anthropic-ai/claude-code" in ran.err


def test_a_misspelt_command_gets_a_suggestion(cli):
    assert "Did you mean eval?" in cli("evall", "skill").err


def test_an_overlong_path_is_an_ordinary_error(cli):
    assert_refused(cli("x" * 300, "--json"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_folder_whose_name_is_not_unicode_keeps_its_result(cli, make_skill, agent, tmp_path):
    agent.script = ideal
    skill = make_skill(queries=QUERIES, parent=tmp_path / os.fsdecode(b"caf\xe9"))
    result = cli("eval", skill, "--client", agent.spec, "--runs", 1, "--json").json
    assert cli("report", result["run_dir"], "--json").json == result


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_output_that_cannot_be_written_is_an_error_unless_its_reader_left(make_skill, flags):
    argv = [sys.executable, "-m", "optimizer", "lint", make_skill(), *flags]
    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("wb") as full, os.fdopen(writer, "wb") as pipe:
        failed, left = (subprocess.run(argv, stdout=to, stderr=subprocess.PIPE, check=False) for to in (full, pipe))
    assert (failed.returncode, failed.stderr.count(b"\n"), b"disk is full" in failed.stderr) == (2, 2, True)
    assert (left.returncode, left.stderr) == (0, b"")


def test_with_no_client_at_hand_the_estimate_is_used_and_says_so(cli, make_skill):
    ran = cli("eval", make_skill(queries=QUERIES))
    assert (ran.code, "Using offline" in ran.err, "offline estimate" in ran.out) == (0, True, True)


def test_eval_refuses_one_text_with_both_labels_before_it_spends(cli, make_skill, agent):
    skill = make_skill(queries={"Sum the ledger": True, "sum  the LEDGER": False, "write a haiku": False})
    ran = cli("eval", skill, "--client", agent.spec)
    assert (ran.code, agent.requests) == (2, [])
    assert "Remove or relabel one of them." in ran.err
