"""`optimize --apply` keeps the result that was paid for when the skill cannot be written."""

import json
from pathlib import Path

from tests.support.agent import loads_when
from tests.support.read_only import make_read_only

TOPICS = [f"{letter}{letter}topic" for letter in "abcdefghijklmnopqrst"]


def test_a_read_only_skill_loses_neither_the_verdict_nor_the_report(cli, make_skill, agent, tmp_path, monkeypatch):
    skill = make_skill(queries={f"{topic} ledger": True for topic in TOPICS} | dict.fromkeys(TOPICS, False))
    original, better = (skill / "SKILL.md").read_bytes(), "Sums any ledger."
    (tmp_path / "candidates.json").write_text(json.dumps([better]))
    agent.script = loads_when(lambda query, listed: "ledger" in query and listed["description"] == better)
    with monkeypatch.context() as patch:
        make_read_only(skill, patch)
        flags = ("--candidates", tmp_path / "candidates.json", "--runs", 1, "--apply", "--json")
        ran = cli("optimize", skill, "--client", agent.spec, *flags)

    result, run = ran.json, Path(ran.json["run_dir"])
    assert (ran.code, result["description"], result["applied"]) == (2, better, False)
    assert result["verdict"] in ("likely", "confirmed") and (run / "report.html").is_file()
    assert "optimize-description apply" in result["error"]["next_step"]
    assert (skill / "SKILL.md").read_bytes() == original
    assert cli("apply", run, "--json").json["status"] == "applied"
