"""A remark reaches the writer with the output that it is about, and says which body that run had."""

from pathlib import Path

import pytest

from optimizer.jobs.quality.iterations import save_feedback
from tests.support.quality import contains, field, tasks, with_cases, worker

pytestmark = pytest.mark.slow

REPLY = "<explanation>Clearer.</explanation>\n<new_body>\nSay REVISED.\n</new_body>"


def test_a_remark_is_never_taken_for_one_on_another_body(cli, quality, agent, make_skill):
    def work(request, body):
        return f"Done by {body.split()[-1] if body else 'NOBODY.'}"

    def told(run_dir, remarks):
        """The feedback that the writer gets, and the last line of each output that it is shown with its heading."""
        save_feedback(Path(run_dir), remarks)
        result = quality(skill, "--revise").json
        call = tasks(agent, "complete")[-1]
        shown = [each.splitlines() for each in field(call, "transcripts").split("Task: Go\n")[1:]]
        outputs = [(lines[0], next(line for line in reversed(lines) if "Done by" in line)) for lines in shown]
        return result["run_dir"], field(call, "feedback").splitlines(), outputs

    case = {"name": "semi-automatic", "prompt": "Go", "assertions": [contains("Done")]}
    skill = with_cases(make_skill(body="Say PRESENT.\n"), case)
    agent.script = worker(work, write=lambda request: REPLY)

    remarks = {"eval-semi-automatic-without_skill-run-1": "Curt."}
    revised, feedback, outputs = told(quality(skill).json["run_dir"], remarks)
    assert feedback == ["- On Go: (Of the run without the skill.) Curt."]
    assert outputs == [("(Of the run without the skill.) Steps:", "Done by NOBODY.")]

    # That revision was not applied, so its iteration has the present body as `old_skill`.
    remarks = {"semi-automatic": "Loud.", "eval-semi-automatic-x_old_skill-run-1": "Dull."}
    revised, feedback, outputs = told(revised, remarks)
    untaken = "(Of a proposed revision that was not taken, and not of the current body.)"
    assert feedback == [f"- On Go: {untaken} Loud.", "- On Go: Dull."]
    assert outputs == [(f"{untaken} Steps:", "Done by REVISED."), ("Steps:", "Done by PRESENT.")]

    assert cli("apply", revised).code == 0
    agent.script = worker(work, write=lambda request: REPLY.replace("REVISED", "THIRD"))
    _, feedback, _ = told(revised, remarks)
    assert feedback == ["- On Go: Loud.", "- On Go: (Of an older version's run.) Dull."]
