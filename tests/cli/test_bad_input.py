import subprocess
import sys

import pytest

from tests.support.cases import QUERIES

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


def test_with_no_client_at_hand_the_estimate_is_used_and_says_so(cli, make_skill):
    ran = cli("eval", make_skill(queries=QUERIES))
    assert (ran.code, "Using offline" in ran.err, "offline estimate" in ran.out) == (0, True, True)


def test_help_imports_no_heavy_library():
    code = "import sys; from optimizer.cli.app import build_app; build_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"anthropic", "dspy", "fastapi", "numpy", "optuna", "pydantic", "scipy", "sklearn"} & set(loaded)
