"""An output case that has earlier turns."""

from pathlib import Path

from tests.support.quality import contains, tasks, with_cases, worker
from tests.support.talk import BOOKS


def test_every_arm_runs_after_the_earlier_turns(quality, agent, make_skill):
    agent.script = worker(lambda request, body: "ledger")
    skill = with_cases(make_skill(), {"prompt": "go ahead", "history": BOOKS, "assertions": [contains("ledger")]})
    run_dir = Path(quality(skill).json["run_dir"])
    assert len(tasks(agent, "run")) > 1
    assert all((each["prompt"], each["history"]) == ("go ahead", BOOKS) for each in tasks(agent, "run"))
    assert "Assistant: Shall I build the ledger report?" in (run_dir / "report.html").read_text()
