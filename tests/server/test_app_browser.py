"""The app, as an author uses it in Chromium."""

import json
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from optimizer.skills.read import load_skill
from tests.support.agent import loads_when
from tests.support.pages import click, press, read, rows
from tests.support.scripted.script import LoadSkill, turns
from tests.support.scripted.server import ScriptedServer

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "trigger_sets"
# Were it to run, it would mark the page and ask the server for /ran.
MARKUP = "<img src=/ran onerror=top.ran=1><script>top.ran=1;fetch('/ran')</script>"


def test_edit_queries_by_keyboard_then_optimize_apply_and_undo(open_app, tmp_path):
    skill = shutil.copytree(EXAMPLES / "csv-cleanup", tmp_path / "csv-cleanup")
    original = (skill / "SKILL.md").read_bytes()
    file = skill / "evals/triggers.json"
    document = read(file)
    document["queries"][0] |= {"reviewed": False, "ticket": "OPS-7"}
    document["queries"].insert(1, {"query": "bake a cake", "should_trigger": True})
    document["queries"].insert(2, {"query": "a stray row", "should_trigger": True})
    file.write_text(json.dumps(document))
    page, _ = open_app()

    click(page, "csv-cleanup")
    click(page, "Queries")
    expect(page.get_by_text("A model labelled 1 that you have not accepted")).to_be_visible()
    press(page, "j", "a", "t", "g")
    page.keyboard.type("baking")
    press(page, "Escape", "ArrowDown", "x", "n")
    page.keyboard.type("tidy the exported contact list")
    press(page, "Control+s")
    expect(page.get_by_text("Saved to triggers.json")).to_be_visible()
    first, second, *rest, last = read(file)["queries"]
    assert (first["reviewed"], first["ticket"]) == (True, "OPS-7")
    assert second == {"query": "bake a cake", "should_trigger": False, "group": "baking"}
    assert rest == document["queries"][3:]
    assert last == {"query": "tidy the exported contact list", "should_trigger": True}

    click(page, "Start a run")
    page.get_by_role("radio", name="Optimize").check()
    expect(page.get_by_text("no paid trial or paid writer call")).to_be_visible()
    click(page, "Start", "button")
    expect(page.locator(".diff ins").first).to_be_visible()
    expect(page.locator(".diff del + ins").first).not_to_have_css("margin-left", "0px")
    expect(page.frame_locator("iframe").get_by_role("heading", level=1)).to_contain_text("csv-cleanup")
    [stored] = map(read, tmp_path.glob("csv-cleanup-workspace/runs/*/result.json"))
    assert "bake a cake" in stored["split"]["train"] + stored["split"]["held_out"]
    assert (skill / "SKILL.md").read_bytes() == original

    click(page, "Apply", "button")
    expect(page.get_by_text("Applied. SKILL.md has the new text.")).to_be_visible()
    assert load_skill(skill).description == stored["description"] != stored["original"]
    page.reload()
    click(page, "Undo", "button")
    expect(page.get_by_role("button", name="Apply")).to_be_visible()
    assert (skill / "SKILL.md").read_bytes() == original

    click(page, "the skill")
    expect(page.locator(".latest")).to_contain_text("offline estimate")
    expect(page.locator(".latest b").first).to_have_text(f"{stored['results'][0]['before']['recall']:.0%}")


def test_markup_in_a_query_a_description_or_an_output_does_not_run(open_app, make_skill, run_quality, cli, agent):
    def work(request, body):
        (request["cwd"] / "a.html").write_text(f"<p>drawn</p>{MARKUP}<script>document.body.append('ran')</script>")
        (request["cwd"] / "b.csv").write_text(f"cell\n{MARKUP}\n")
        svg = "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'><script>fetch('/ran')</script></svg>"
        (request["cwd"] / "c.svg").write_text(svg)
        return f"{MARKUP}\n\n[press](javascript:top.ran=1) ![picture](/ran)"

    skill = make_skill("ledger", f"Sums ledgers {MARKUP}", queries={f"sum {MARKUP}": True, f"bake {MARKUP}": False})
    make_skill("twin", f"Sums ledgers {MARKUP}")
    run_quality(skill, work, [MARKUP])
    agent.script = loads_when(lambda query, skill: skill["name"] == "twin")
    workspace = skill.with_name("all-workspace")
    assert cli("catalog", skill.parent, "--client", agent.spec, "--runs", 1, "--workspace", workspace).code == 0
    page, server = open_app()
    fetched = []
    page.on("response", lambda reply: fetched.append(reply.url))

    def stays_text(place):
        expect(place).to_contain_text(MARKUP)
        assert page.evaluate("[window.ran, document.querySelectorAll('main script, [onerror]').length]") == [None, 0]

    stays_text(page.locator("main"))
    click(page, "ledger")
    stays_text(page.locator("section", has_text="Try an edit"))
    click(page, "Queries")
    stays_text(rows(page).first)
    click(page, "Try")
    stays_text(page.locator(".picks"))
    click(page, "Catalog")
    click(page, "Expected ledger, loaded twin: 1 query", "button")
    stays_text(page.locator(".cell-queries"))
    press(page, "ArrowLeft", "Enter")
    expect(page.locator(".cell-queries")).to_contain_text("loaded ledgerOpen ledgerNo query went this way.")
    stays_text(page.locator("section", has_text="Competing pairs"))
    click(page, "The full report")
    stays_text(page.frame_locator("iframe").locator("body"))
    click(page, "Runs")
    click(page, "Output quality: ledger")
    click(page, "Review outputs")
    pane = page.get_by_role("article", name="With the skill")
    stays_text(pane.locator(".markdown"))
    stays_text(pane.get_by_role("cell"))
    expect(pane.get_by_role("img", name="c.svg")).to_have_js_property("naturalWidth", 9)
    expect(pane.locator(".markdown :is(a, img)")).to_have_count(0)
    expect(pane.frame_locator("iframe").locator("body")).to_have_text("drawn", use_inner_text=True)
    # Opened in a tab of its own, the output has no frame around it, and only its headers hold it.
    page.goto(server.url + pane.locator("iframe").get_attribute("src"))
    expect(page.locator("body")).to_have_text("drawn", use_inner_text=True)
    assert not [url for url in fetched if url.endswith("/ran")]


def test_a_model_server_is_offered_and_the_try_page_asks_for_its_model(open_app, make_skill, monkeypatch):
    make_skill("helper")
    with ScriptedServer(turns(LoadSkill("helper"))) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        page, server = open_app()
        page.goto(f"{server.url}/#/try?path=helper")
        page.get_by_label("Query").fill("reconcile the ledger")
        expect(page.get_by_text("offers another:70b, scripted:8b")).to_be_visible()
        page.get_by_role("textbox", name="Model").fill("scripted:8b")
        click(page, "Try it on this client", "button")
        expect(page.get_by_text("Loaded in 3 of 3 trials")).to_be_visible()
    assert {request.model for request in model.requests} == {"scripted:8b"}


def test_a_client_is_paid_only_after_its_cost_is_shown_and_a_run_can_be_cancelled(open_app, make_skill, agent):
    skill = make_skill("helper", "Bakes cakes.", queries={"reconcile the ledger": True, "bake a cake": False})
    agent.script = loads_when(lambda query, skill: "ledger" in skill["description"])
    page, server = open_app("--client", agent.spec)
    page.on("dialog", lambda dialog: dialog.accept())

    page.goto(f"{server.url}/#/try?path=helper")
    page.get_by_label("Query").fill("reconcile the ledger")
    page.get_by_role("textbox", name="Description").fill("Reconciles a ledger. Use to reconcile the ledger.")
    estimate = page.locator("section", has=page.get_by_role("heading", name="Offline estimate", exact=True))
    expect(estimate).to_contain_text("would load Edited")
    expect(estimate).to_contain_text("would not load Saved")
    expect(page.get_by_text("At most 4 paid trials")).to_be_visible()
    assert not agent.requests
    click(page, "Try it on this client", "button")
    expect(page.get_by_text("Loaded in 3 of 3 trials")).to_be_visible()
    assert [trial["query"] for trial in agent.trials] == ["reconcile the ledger"] * 3
    assert load_skill(skill).description == "Bakes cakes."
    click(page, "Overview")
    expect(page.get_by_role("link", name="One query: helper")).to_be_visible()
    expect(page.get_by_text("Not measured yet")).to_be_visible()

    held, answer = threading.Event(), agent.script
    agent.script = lambda request: ("cake" in request["query"] and held.wait(300), answer(request))[1]
    try:
        click(page, "Measure")
        page.get_by_label("Repeats").fill("1")
        expect(page.get_by_text("At most 3 paid trials")).to_be_visible()
        click(page, "Start", "button")
        expect(page.get_by_role("status")).to_contain_text("1 of 2")
        click(page, "Cancel", "button")
        expect(page.get_by_text("Cancelled. Its finished trials are kept.")).to_be_visible()
    finally:
        held.set()

    server.stop()
    click(page, "Skills")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")


def test_a_listed_run_shows_its_failed_gate_and_a_new_one_keeps_to_its_folder(open_app, make_skill, cli, tmp_path):
    for name in ("ledger", "twin"):
        skill = make_skill(
            name, "Sums ledgers.", queries={f"zebra {name[::-1]}": True, "bake": False}, parent=tmp_path / "team"
        )
    make_skill("other")
    assert cli("eval", skill, "--client", "offline", "--min-recall", 1).code == 1
    assert cli("catalog", skill.parent, "--client", "offline").code == 0
    page, _ = open_app()

    click(page, "Runs")
    expect(page.get_by_role("listitem").filter(has_text="Measure: twin")).to_contain_text("gate failed")
    click(page, "Catalog")
    expect(page.get_by_role("heading", level=1)).to_have_text("Catalog: team")
    page.locator(".heat button.warn").first.click()
    expect(page.locator(".cell-queries")).to_contain_text("By the offline estimate, no skill would load")
    with page.expect_request("**/api/plan") as planned:
        click(page, "New run")
    assert planned.value.post_data_json["skill"] == "team"


def test_try_a_query_on_a_local_model(open_app, make_skill, tiny_model):
    make_skill("helper")
    page, _ = open_app("--client", f"local:{tiny_model}")
    click(page, "helper")
    click(page, "Try")
    page.get_by_label("Query").fill("reconcile the ledger")
    expect(page.get_by_text("This is free")).to_be_visible()
    click(page, "Try it on this client", "button")
    expect(page.get_by_text("with a probability of 0.")).to_be_visible()
    expect(page.get_by_text("This is a local model's estimate")).to_be_visible()
