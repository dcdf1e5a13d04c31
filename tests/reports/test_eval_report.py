import re
import shlex
import shutil
from pathlib import Path

import pytest

from optimizer.reports.blocks import LineChart
from optimizer.reports.html import drawn, markup
from optimizer.reports.kinds.common import word_diff
from tests.support.cases import QUERIES, ideal

MARKUP = "<script>alert(1)</script> [bold]x[/nope] \x1b[2J :smile:"


@pytest.fixture
def measured(cli, make_skill, agent, tmp_path):
    agent.script = ideal
    skill = make_skill(
        description=MARKUP, queries=QUERIES | {MARKUP: False, "tally the books": True}, parent=tmp_path / "my $skills"
    )
    ran = cli("eval", skill, "--client", agent.spec, "--runs", 1)
    return skill, ran, Path(re.search("Report: (.*)", ran.out)[1])


def test_users_text_stays_text(measured):
    skill, ran, report = measured
    assert "[bold]x[/nope] [2J :smile:" in ran.out
    assert "\x1b" not in ran.out
    assert shlex.split(ran.out.splitlines()[-1])[-1] == str(skill)
    page = report.read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search(r"<script|<link|src=|href=", page)


def test_report_renders_a_moved_run_again_from_its_result_alone(cli, measured, tmp_path):
    skill, ran, report = measured
    moved = shutil.move(report.parent, tmp_path / "moved")
    page = (moved / "report.html").read_text()
    (moved / "report.html").unlink()
    shutil.rmtree(skill)
    assert cli("report", moved).out == ran.out.replace(str(report.parent), str(moved))
    assert (moved / "report.html").read_text() == page


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{", "damaged"), ('{"kind": "eval", "format_version": 9}', "newer release"), ('{"kind": "x"}', "not a run")],
)
def test_report_says_why_it_cannot_open_a_run(cli, tmp_path, content, cause):
    (tmp_path / "result.json").write_text(content)
    ran = cli("report", tmp_path)
    assert (ran.code, cause in ran.err, (tmp_path / "result.json").read_text()) == (2, True, content)


def test_a_word_diff_marks_only_what_changed():
    assert word_diff("Builds ledger reports", "Builds monthly reports") == [
        ("same", "Builds "),
        ("del", "ledger "),
        ("ins", "monthly "),
        ("same", "reports"),
    ]


def test_a_word_diff_keeps_the_space_before_a_removed_ending():
    assert word_diff("Sums it. Use daily.", "Sums it.") == [("same", "Sums it. "), ("del", "Use daily.")]


def test_a_score_that_was_not_measured_breaks_the_line():
    chart = markup(drawn([LineChart("Scores", list("abcd"), {"train": [0, 1, None, 0.5]}, {}, str)]))
    assert [len(points.split()) for points in re.findall('<polyline points="(.*?)"', chart)] == [2, 1]
