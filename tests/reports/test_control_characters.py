"""Escape codes in a user's text reach no terminal, log or file that a report is written to."""

import json
import re
from xml.etree import ElementTree

from tests.support.agent import loads_when
from tests.support.quality import contains, with_cases, worker

NOISY = "before\x1b]0;title\x07\x9b2J\u202eafter"
QUIET = "before]0;title2Jafter"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def written(cli, tmp_path, *arguments):
    """Each medium's text, as its reader decodes it."""
    files = {name: tmp_path / name for name in ("markdown", "junit", "sarif")}
    ran = cli(*arguments, "--annotations", *(word for name, file in files.items() for word in (f"--{name}", file)))
    assert ran.code == 1, ran.err
    lines = ran.out.split("\n")
    findings = json.loads(files["sarif"].read_text())["runs"][0]["results"]
    return {
        "annotations": "\n".join(line for line in lines if line.startswith("::")),
        "terminal": "\n".join(line for line in lines if not line.startswith("::")) + ran.err,
        "markdown": files["markdown"].read_text(),
        "junit": "".join(ElementTree.parse(files["junit"]).getroot().itertext()),
        "sarif": "".join(finding["message"]["text"] for finding in findings).replace("\\]", "]"),
    }


def test_a_lint_finding_is_quoted_without_them(cli, make_skill, tmp_path):
    file = make_skill() / "SKILL.md"
    file.write_text(file.read_text().replace("name: ledger-report", f"name: {json.dumps(NOISY)}"))
    for medium, text in written(cli, tmp_path, "lint", file.parent).items():
        assert (CONTROL.findall(text), QUIET in text) == ([], True), medium


def test_a_query_that_regressed_is_quoted_without_them(cli, make_skill, agent, tmp_path):
    skill = make_skill(queries={NOISY: True, "bake a cake": False})
    agent.script = loads_when(lambda query, skill: "before" in query and "Builds" in skill["description"])
    check = "check", skill, "--client", agent.spec, "--runs", 1
    assert cli(*check, "--update-baseline").code == 0
    make_skill(description="Does something else.")
    texts = written(cli, tmp_path, *check)
    del texts["sarif"]  # It holds only lint findings.
    texts["page"] = max(tmp_path.rglob("report.html"), key=lambda file: file.stat().st_mtime_ns).read_text()
    for medium, text in texts.items():
        assert (CONTROL.findall(text), QUIET in text) == ([], True), medium


def test_an_assertion_that_always_fails_is_quoted_without_them(cli, make_skill, agent, tmp_path):
    skill = with_cases(make_skill(), {"prompt": "Sum the ledger", "assertions": [contains(NOISY)]})
    agent.script = worker(lambda request, body: "Done.")
    ran = cli("quality", skill, "--client", agent.spec, "--runs", 1)
    files = [next(tmp_path.rglob(name)).read_text() for name in ("benchmark.md", "report.html")]
    for text in (ran.out, *files):
        assert (CONTROL.findall(text), QUIET in text.replace("\\]", "]")) == ([], True)
