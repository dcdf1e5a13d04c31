import json
from pathlib import Path

import pytest

from optimizer.base.errors import InputError
from optimizer.jobs.quality.iterations import read_feedback, save_feedback
from optimizer.jobs.quality.revising import warnings
from optimizer.queries.model import Assertion, Case
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.revising import RunEvidence, revise_body
from tests.support.quality import codes, contains, field, tasks, with_cases, worker
from tests.support.replying import ReplyingClient, runner_for, skill_value


def reply(body):
    return f"<explanation>Totals were missing.</explanation>\n<helpers>None</helpers>\n<new_body>\n{body}\n</new_body>"


@pytest.fixture
def skill(make_skill, agent):
    def works(request, body):
        (request["cwd"] / "sum.py").write_text("print(1)")
        return f"Report. {'Total' * ('add them up' in body)}"

    agent.script = worker(works, write=lambda request: reply("List the accounts and add them up."))
    case = {"name": "q3", "prompt": "Report on Q3", "assertions": [contains("Total"), contains("Report")]}
    return with_cases(make_skill(body="List the accounts only.\n"), case)


@pytest.mark.slow
def test_a_revision_is_measured_against_the_old_version_and_only_apply_writes_it(cli, quality, agent, skill):
    before, first = (skill / "SKILL.md").read_text(), quality(skill, "--runs", 2).json
    save_feedback(Path(first["run_dir"]), {first["cases"][0]["runs"][0]["id"]: "Too terse", "other": ""})
    result = quality(skill, "--runs", 2, "--revise").json

    (call,) = tasks(agent, "complete")
    assert "Failed in 2 run(s): has Total" in field(call, "failures")
    assert field(call, "feedback") == "- On Report on Q3: Too terse"
    assert "loaded the skill" in field(call, "transcripts")
    assert (result["iteration"], result["gain"], result["spend"]["trials"]) == (2, 0.5, 7)
    assert "+List the accounts and add them up." in result["revision"]["diff"]
    assert result["revision"]["helpers"] == "2 of 2 runs wrote sum.py."
    assert (skill / "SKILL.md").read_text() == before
    assert cli("apply", result["run_dir"]).code == 0
    assert (skill / "SKILL.md").read_text() == before.replace("only", "and add them up")
    again = quality(skill, "--runs", 2, "--revise").json
    # Only the two `with_skill` runs and the control are new: those of the revision were in a round of their own.
    assert (again["edits"], again["spend"]["trials"]) == ([], 3)
    assert codes(again["notices"]) == ["nothing_to_revise", "reused_runs"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "body", ["Use <b>bold</b> &amp; `<feedback>`.", "If a < b && c:\n\n    run <file>", "<p>A</p>"]
)
def test_markup_in_a_body_comes_back_as_it_was_written(tmp_path, body):
    client = ReplyingClient(
        lambda prompt: reply(f"---\nname: x\n---\n{field({'prompt': prompt}, 'current_body')} New.")
    )
    proposal = revise_body(client, runner_for(client, tmp_path), skill_value(body=body), RunEvidence())
    assert proposal.body == f"{body} New."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "body", "said"),
    [
        (reply("Write &lt;br> and &lt;feedback> &amp; so on."), "Write &lt;br> and &lt;feedback> &amp; so on.", []),
        (reply("```markdown\n---\nname: x\n---\nNew.\n```"), "New.", ["fence_removed", "frontmatter_removed"]),
        ("# Sums\n\n```sh\n# Add up\n```\n\nCheck.", "# Sums\n\n```sh\n# Add up\n```\n\nCheck.", ["reply_unmarked"]),
    ],
)
def test_a_reply_is_kept_as_it_is_or_the_change_is_named(tmp_path, text, body, said):
    client = ReplyingClient(text)
    proposal = revise_body(client, runner_for(client, tmp_path), skill_value(body="Old text."), RunEvidence())
    assert (proposal.body, [each.code for each in proposal.notices]) == (body, said)


@pytest.mark.slow
@pytest.mark.parametrize("text", [reply("Old  text."), reply("New.\n[Rest of the body unchanged]"), reply("Cut")[:-12]])
def test_a_body_that_is_the_same_or_not_whole_is_refused(tmp_path, text):
    client = ReplyingClient(text)
    with pytest.raises(UnusableReply):
        revise_body(client, runner_for(client, tmp_path), skill_value(body="Old text."), RunEvidence())


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("Add up each account and give totals.", []),
        ("List each account. Then stop. Give totals.", ["only_grows"]),
        ("List each account, as in 4,000 or 2.4.1.", ["copies_test_values"]),
        ("List each account. End with Grand sum.", ["copies_test_values"]),
        ("Do report on the third quarter for Acme.", ["copies_test_values"]),
        ("List.", ["drops_much"]),
    ],
)
def test_warnings(after, expected):
    assertion, inputs = Assertion("", "contains", "Grand sum"), {"a.txt": b"version 2.4.1"}
    case = Case(1, "q3", "Report on the third quarter for Acme", inline_files=inputs, assertions=(assertion,))
    assert [each.code for each in warnings("List each account. Then stop.", after, [case])] == expected


@pytest.mark.parametrize(
    "data",
    [
        {"reviews": [{"run_id": "a", "feedback": "Too terse "}, {"run_id": "b", "feedback": ""}], "status": "complete"},
        {"a": "Too terse", "b": None},
    ],
)
def test_both_forms_of_feedback_are_read_and_saved(tmp_path, data):
    (tmp_path / "feedback.json").write_text(json.dumps(data), encoding="utf-8-sig")
    assert read_feedback(tmp_path) == {"a": "Too terse", "b": ""}
    save_feedback(tmp_path, {"a": "Fine now"})
    assert read_feedback(tmp_path / "feedback.json") == {"a": "Fine now"}


@pytest.mark.parametrize("text", ['{"reviews": 3}', '{"a": {"b": 1}}', '[{"feedback": "Whose?"}]', "{"])
def test_broken_feedback_is_refused(tmp_path, text):
    (tmp_path / "feedback.json").write_text(text)
    with pytest.raises(InputError, match=r"feedback\.json"):
        read_feedback(tmp_path)
