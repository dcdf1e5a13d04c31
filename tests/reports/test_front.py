"""The front of score against length, from the result of `optimize` to its report."""

import json
import re
from html import unescape
from pathlib import Path

import pytest

from optimizer.jobs.optimize.results import OptimizeResult
from optimizer.reports.render import to_markdown
from tests.support.topics import write_json

pytestmark = pytest.mark.slow

LONG = (
    "Edits PDF documents (scanned or digital), including forms & signatures. Use when the user wants to merge files, "
    "rotate pages, redact names, stamp watermarks, compress images, or extract tables. Built by the platform team "
    "over many years. Not for spreadsheets."
)
QUERIES = dict.fromkeys(
    ["edit this pdf", "my pdf documents need edits", "scanned pdf document to fix", "change the pdf document"], True
) | dict.fromkeys(["bake bread", "fix my bike", "sing a song", "tune it"], False)


@pytest.fixture
def optimize(cli, make_skill):
    def run(*flags, description=LONG):
        return cli(make_skill("pdf", description, queries=QUERIES), "--client", "offline", "--json", *flags).json

    return run


def page_of(result):
    return (Path(result["run_dir"]) / "report.html").read_text(encoding="utf-8")


def dots(result, series):
    """The place and the title of each dot in one series of the chart."""
    chart = page_of(result).partition("Score against length, by the offline estimate")[2].partition("</svg>")[0]
    shapes = chart.partition(f'<g class="series-{series}">')[2].partition("</g>")[0]
    found = re.findall(r'<circle cx="(.*?)" cy="(.*?)".*?<title>(.*?)</title>', shapes)
    return [(float(x), float(y), unescape(title)) for x, y, title in found]


@pytest.mark.parametrize("flags", [["--shorten"], ["--max-chars", 150]])
def test_the_finalists_lie_on_a_front_where_each_longer_text_loses_less(optimize, flags):
    result = optimize(*flags)
    cuts, candidates = result["front"]["cuts"], result["front"]["candidates"]
    lengths, losses = [len(each["description"]) for each in cuts], [each["loss"] for each in cuts]
    assert len(cuts) > 5 and lengths == sorted(set(lengths)) and losses == sorted(set(losses), reverse=True)
    assert lengths[-1] < len(LONG)
    finalists = [each["description"] for each in result["candidates"] if each["origin"] == "shortened"]
    on_front = {each["description"]: each["loss"] for each in cuts}
    assert len(finalists) == 3
    assert [each["loss"] for each in candidates[:3]] == pytest.approx([on_front[text] for text in finalists])
    assert ("The dashed line is the limit of 150" in page_of(result)) == ("--max-chars" in flags)


def test_the_page_marks_the_original_the_finalists_and_the_winner_with_their_texts(optimize):
    result = optimize("--shorten")
    cuts, tried, (winner,), (original,) = (dots(result, series) for series in range(4))
    assert [title.partition(": ")[2] for _, _, title in cuts] == [c["description"] for c in result["front"]["cuts"]]
    assert original[2] == f"100% at {len(LONG)} characters: {LONG}"
    assert winner[2].endswith(f": {result['description']}")
    assert len(tried) == 2 and {winner, *tried} < set(cuts)
    assert winner[0] < original[0] and winner[1] > original[1]


def test_the_terminal_and_markdown_say_it_in_a_sentence(optimize, cli):
    result = optimize("--shorten")
    half = [each for each in result["front"]["cuts"] if len(each["description"]) <= len(LONG) / 2][-1]
    for text in (cli("report", result["run_dir"]).out, to_markdown(OptimizeResult.model_validate(result))):
        said = " ".join(text.split())
        assert (
            f"{1 - half['loss']:.0%} at {len(half['description'])}" in said
            and "an offline estimate from the wording" in said
        )
        assert "The text of each cut" not in said


def test_a_users_own_text_is_drawn_where_nothing_can_be_cut_and_a_refused_one_is_not(optimize, tmp_path):
    own = write_json(tmp_path / "own.json", ["Edits PDF documents.", "Edits each and every one of your PDF documents."])
    result = optimize("--shorten", "--candidates", own, description="Edits all of your PDF documents.")
    assert result["front"]["cuts"] == []
    assert [title.partition(": ")[2] for _, _, title in dots(result, 1) + dots(result, 2)] == ["Edits PDF documents."]


def test_a_search_for_a_better_text_has_no_front_and_a_result_without_the_key_opens(optimize, cli):
    result = optimize()
    assert result.pop("front") is None
    (Path(result["run_dir"]) / "result.json").write_text(json.dumps(result))
    assert cli("report", result["run_dir"]).code == 0
    assert "Score against length" not in page_of(result)
