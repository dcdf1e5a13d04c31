"""The pieces that all agent CLIs share: what counts as a read of a skill, and how much of a description is listed."""

import time
from email.utils import formatdate
from pathlib import Path

import pytest

from optimizer.clients.listings import bullet_entries, status_of, xml_entries
from optimizer.clients.protocol import StagedSkill
from optimizer.clients.tool_calls import ToolKinds, skill_at, skills_printed
from optimizer.clients.traces import retry_after
from tests.support.ledger import NAME, staged_task, write_skill

FILE = f".claude/skills/{NAME}/SKILL.md"


@pytest.mark.parametrize(
    ("path", "found"),
    [
        (FILE, NAME),
        (f"./x/../{FILE}", NAME),
        (f"../{FILE}", None),
        (f"{FILE}.bak", None),
        ("SKILL.md", None),
        ("\0", None),
    ],
)
def test_only_the_staged_file_is_the_skill(tmp_path, path, found):
    assert skill_at(path, staged_task(tmp_path)) == found


@pytest.mark.parametrize(
    ("command", "shown", "loaded"),
    [
        ("cat SKILL.md", lambda lines: lines, True),
        ("python3 show.py", lambda lines: lines, True),
        (f"cat -n {FILE}", lambda lines: [f"  {at}\t{line}" for at, line in enumerate(lines, 1)], True),
        (f"rg --files && sed -n 1,200p {FILE}", lambda lines: lines, True),
        (f"head -4 {FILE}", lambda lines: lines[:4], False),
        (f"grep . {FILE} | head", lambda lines: lines, False),
        (f"cat {FILE}", lambda lines: [f"cat: {FILE}: No such file"], False),
    ],
)
def test_a_command_loads_a_skill_when_it_prints_its_instructions(tmp_path, command, shown, loaded):
    skills = staged_task(tmp_path).skills
    output = "\n".join(shown(skills[0].path.read_text().splitlines()))
    assert skills_printed(command, output, skills) == [NAME] * loaded


def test_a_list_inside_a_description_is_not_taken_for_skills():
    skill = StagedSkill("sums", "Use for:\n- totals: by month\n- checks", Path())
    text = f"- bare\n- sums: {skill.description}\n- pack:tool (alias): Does a: b."
    assert bullet_entries(text, [skill]) == {"bare": "", "sums": skill.description, "pack:tool": "Does a: b."}


def test_xml_entries_are_decoded():
    text = "<skill>\n<name>a</name><description>P&amp;L</description></skill><skill><name>b</name></skill>"
    assert xml_entries(text) == {"a": "P&L", "b": ""}


@pytest.mark.parametrize(
    ("shown", "status"),
    [
        ("Sums <a> ledger. Fix #12 too.", "full"),
        ("Sums &lt;a&gt; ledger. Fix #12 too. - When asked.", "full"),
        ("Sums &lt;a&gt; ledger. Fix", "truncated"),
        ("Su…", "truncated"),
        ("", "name_only"),
        ("The body's first line", "name_only"),
        (None, "absent"),
    ],
)
def test_the_status_says_how_much_of_the_description_is_seen(shown, status):
    assert status_of(shown, "Sums <a> ledger.\nFix #12 too.") == status


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), (1.5, 1.5), ("-1", 0), ("nan", None), (None, None), ("soon", None)]
)
def test_retry_after_is_read_as_seconds(header, seconds):
    assert retry_after(header) == seconds


def test_retry_after_may_be_a_date():
    assert retry_after(formatdate(time.time() + 600, usegmt=True)) == pytest.approx(600, abs=30)


def test_a_write_that_may_also_read_a_skill_waits_for_its_result():
    kinds = ToolKinds(shell={"sh"})
    assert kinds.early_action("sh", {"command": "mkdir out"}).kind == "write"
    assert kinds.early_action("sh", {"command": f"mkdir out && cat {FILE}"}) is None


def test_the_command_tells_apart_two_plugins_skills_that_begin_alike(tmp_path):
    files = {plugin: write_skill(tmp_path / plugin).file for plugin in ("books", "taxes")}
    skills = [StagedSkill(f"{plugin}:{NAME}", "", file, plugin) for plugin, file in files.items()]
    assert skills_printed(f"cat taxes/{NAME}/SKILL.md", files["taxes"].read_text(), skills) == [f"taxes:{NAME}"]
