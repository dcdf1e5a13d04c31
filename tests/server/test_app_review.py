"""The Review page, in Chromium."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.pages import click, press, read

pytestmark = pytest.mark.slow


def test_review_every_pair_blind_then_save_feedback_and_reload(open_app, make_skill, run_quality):
    def work(word):
        def answer(request, body):
            (request["cwd"] / "sums.csv").write_text("month,total\nMay,41\n")
            return f"# A tidy **{word}** report" if body else "some numbers"

        return answer

    skill = make_skill()
    before = run_quality(skill, work("first"))
    earlier = {"eval-1-with_skill-run-1": "Too terse", "eval-1-without_skill-run-1": "No heading"}
    Path(before["run_dir"], "feedback.json").write_text(json.dumps(earlier))
    result = run_quality(skill, work("second"), ["Sum the ledger", "Sum it again"], runs=2)
    run_dir = Path(result["run_dir"])
    page, _ = open_app()

    click(page, "Runs")
    page.get_by_role("link", name="Review blind").first.click()

    def choose(case, progress, output):
        expect(page.get_by_label("Case").locator(":checked")).to_have_text(case)
        expect(page.get_by_role("cell", name="41")).to_have_count(2)
        expect(page.locator("#progress")).to_have_text(progress)
        shown = page.locator("main").inner_html()
        for giveaway in ("_skill", "the skill", "has tidy", "assertions", "Too terse", "No heading", "first"):
            assert giveaway not in shown
        side = page.get_by_role("article").filter(has_text=output).get_attribute("aria-label")[-1] if output else "t"
        press(page, side.lower())
        expect(page.get_by_role("article", name="With the skill")).to_contain_text("pass has tidy")

    choose("1 of 4: 1, repeat 1", "4 of 4 pairs remain.", "tidy")
    click(page, "Next pair")
    expect(page.get_by_role("article", name="Output A")).to_be_visible()
    press(page, "ArrowRight")
    choose("3 of 4: 2, repeat 1", "3 of 4 pairs remain.", "some numbers")
    press(page, "n")
    choose("4 of 4: 2, repeat 2", "2 of 4 pairs remain.", None)
    expect(page.get_by_role("link", name="Next pair")).to_be_visible()
    click(page, "Runs")
    page.get_by_role("link", name="Review blind").first.click()
    choose("2 of 4: 1, repeat 2", "1 of 4 pairs remains.", "tidy")
    total = "Of 4 pairs, you chose the output with the skill in 2, the output without the skill in 1, and a tie in 1."
    expect(page.locator("#progress")).to_have_text(total)
    expect(page.get_by_role("link", name="Next pair")).to_have_count(0)
    winners = [choice["winner"] for choice in read(run_dir / "choices.json")["choices"]]
    assert winners == ["with_skill", "without_skill", "tie", "with_skill"]

    press(page, "ArrowLeft")
    expect(page.get_by_label("Case")).to_have_value("0")
    page.get_by_label("Blind").uncheck()
    expect(page.get_by_role("article")).to_have_count(3)
    page.get_by_text("Previous iteration (1)").click()
    expect(page.get_by_role("article", name="Previous")).to_contain_text("A tidy first report")
    remarks = ["Feedback on run 1 with the skill: Too terse", "Feedback on run 1 without the skill: No heading"]
    expect(page.locator("p", has_text="Feedback on")).to_have_text(remarks)
    assert "<strong>Feedback on run 1 without the skill:</strong> No heading" in (run_dir / "report.html").read_text()
    pane = page.get_by_role("article", name="With the skill")
    expect(pane.locator("h3 strong")).to_have_text("second")
    expect(page.get_by_role("article", name="Without the skill")).to_contain_text("fail has tidy")
    pane.get_by_label("Feedback").fill("Add a total row")
    expect(page.get_by_text("Saved to feedback.json")).to_be_visible()
    [review] = read(run_dir / "feedback.json")["reviews"]
    assert review.keys() == {"run_id", "feedback", "timestamp"}
    assert review["run_id"] == next(run["id"] for run in result["cases"][0]["runs"] if run["arm"] == "with_skill")
    page.reload()
    expect(pane.get_by_label("Feedback")).to_have_value("Add a total row")
