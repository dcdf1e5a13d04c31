"""The query editor, as an author uses it in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.pages import click, press, read, rows
from tests.support.talk import BOOKS, FOLLOW_UPS, LUNCH, turns

pytestmark = pytest.mark.slow

MERGE = "Put my edits on the new version"


def row(query, label=True, **fields):
    return {"query": query, "should_trigger": label, **fields}


def query(page, place):
    return rows(page).nth(place).get_by_label("Query", exact=True)


def save(page, name="triggers.json"):
    press(page, "Control+s")
    expect(page.get_by_text(f"Saved to {name}")).to_be_visible()


def test_filters_keys_and_every_field_of_a_row(open_app, make_skill):
    drafts = [row(text, reviewed=False) for text in ("sum May", "add June", "sum July")]
    start = [row("scan it", False, expected_skill="receipts", real=True), *drafts, *FOLLOW_UPS]
    file = make_skill("ledger", queries={}) / "evals/triggers.json"
    file.write_text(json.dumps(start))
    file.with_name("accepted.json").write_text(json.dumps([row("in the first file")]))
    page, server = open_app()

    page.goto(f"{server.url}/#/queries?path=ledger&filter=Unreviewed")
    expect(rows(page)).to_have_count(3)
    page.get_by_label("Filter").fill("sum")
    click(page, "Accept the 2 in this list", "button")
    query(page, 1).fill("sum all of July")
    page.get_by_label("File", exact=True).select_option("ledger/evals/accepted.json")
    expect(page.get_by_label("File", exact=True)).to_contain_text("triggers.json (unsaved edits)")
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(page.get_by_text("No unsaved edits")).to_be_visible()
    assert not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")  # Closing asks first.
    page.go_back()
    expect(rows(page)).to_have_count(1)
    page.get_by_label("Show").select_option("All queries")
    page.get_by_label("Filter").fill("sum")
    query(page, 1).focus()
    save(page)
    assert [each["reviewed"] for each in read(file)[1:4]] == [True, False, True]
    expect(page.get_by_label("Filter")).to_have_value("sum")
    expect(page.locator(":focus")).to_have_value("sum all of July")

    page.get_by_label("Filter").fill("")
    page.get_by_label("Show").select_option("All queries")
    first = rows(page).first
    expect(first).to_contain_text("real request")
    first.focus()
    press(page, "t")
    expect(first).to_contain_text("Its expected skill, receipts, returns if you relabel it.")
    save(page)
    assert (read(file)[0]["should_trigger"], read(file)[0]["real"]) == (True, True)
    expect(page.locator(".dock")).to_contain_text("keeps what your edits replaced, in former_expected_skill")
    press(page, "t")
    expect(first.get_by_label("Expected skill")).to_have_value("receipts")
    save(page)
    assert read(file)[0] == start[0]

    steps = [("s", "mail"), ("Escape g", "near-miss"), ("Escape h", "hello"), ("Tab", "hi")]
    for keys, typed in [*steps, ("Escape j g", "negative"), ("Escape n", "one\ntext\n")]:
        press(page, *keys.split())
        page.keyboard.type(typed)
    query(page, 2).press("End")
    page.keyboard.type("\nnext tax")
    rows(page).nth(4).get_by_label("Turn 2, assistant").fill("Shall I?")
    rows(page).nth(5).get_by_role("button", name="Remove these two turns").click()
    save(page)
    assert read(file) == [
        start[0] | {"expected_skill": "mail", "paraphrase_group": "near-miss", "history": turns("hello", "hi")},
        row("sum May", reviewed=True, paraphrase_group="negative"),
        row("add June\nnext tax", reviewed=False),
        row("sum all of July", reviewed=True),
        FOLLOW_UPS[0] | {"history": turns(BOOKS[0]["content"], "Shall I?")},
        row("go ahead", False, group="lunch"),
        row("one"),
        row("text"),
    ]
    expect(first.get_by_label("Group")).to_have_value("near-miss")


def test_a_merge_names_each_clash_and_loses_nothing_of_the_user_or_of_the_disk(open_app, make_skill):
    texts = ["sum the old ledger", "deleted there", "count the May receipts", "grouped", "stale", "gone there"]
    file = make_skill("ledger", queries={}) / "evals/triggers.json"
    hidden = {"deleted there": {"why": {"weight": 1.0}, "split": "held_out"}, "stale": {"assertions": ["A total"]}}
    hidden["stale"]["group"] = "old"
    file.write_text(json.dumps([*(row(text, **hidden.get(text, {})) for text in texts), *FOLLOW_UPS]))
    page, server = open_app()
    page.goto(f"{server.url}/#/queries?path=ledger")
    for place, key in enumerate(["x", "t", "t", "t", "x"]):
        rows(page).nth(place).press(key)
    expect(rows(page).nth(4)).to_contain_text("other fields are removed with it: assertions.")
    rows(page).nth(6).get_by_label("Group").fill("mine")
    query(page, 7).fill("make it two")
    press(page, "Escape", "n")
    page.keyboard.type("added twice")
    theirs = [
        row("added twice"),
        row("sum the new ledger"),
        row("count all the May receipts"),
        row("grouped", group="theirs"),
        row("stale", group="old"),
        FOLLOW_UPS[1],
        FOLLOW_UPS[0] | {"group": "theirs"},
    ]
    file.write_text(json.dumps(theirs))
    click(page, "Save", "button")
    expect(page.get_by_role("alert")).to_contain_text("has changed on disk, so nothing was saved")
    click(page, MERGE, "button")
    expect(page.get_by_role("heading", name="5 clashes")).to_be_visible()
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    click(page, MERGE, "button")
    choices = {
        "“sum the old ledger”: You removed it, and a change to the file reworded it.": "Keep mine",
        "“deleted there”: You relabelled it, and the file no longer has it.": "Keep mine",
        "“count the May receipts”: You relabelled it, and a change to the file reworded it.": "Combine them",
        "“go ahead”: You changed its group, and a change to the file changed its group.": "Keep mine",
        "“added twice”: You added it, and the file has added it differently.": "Keep the file's",
    }
    for clash, choice in choices.items():
        click(page, "Merge", "button")  # It waits for every choice.
        page.get_by_role("group", name=clash).get_by_role("radio", name=choice).check()
    click(page, "Merge", "button")
    assert read(file) == theirs
    save(page)
    assert read(file) == [
        row("added twice"),
        row("count all the May receipts", False),
        row("grouped", False, group="theirs"),
        row("make it two", False, history=LUNCH, group="lunch"),
        FOLLOW_UPS[0] | {"group": "mine"},
        row("deleted there", False, **hidden["deleted there"]),
    ]


def test_a_request_cannot_give_a_new_row_fields_of_its_own(routes, make_skill, tmp_path):
    file = make_skill("ledger", queries={"sum it": True}, parent=tmp_path / "root") / "evals/triggers.json"
    opened = routes.get("/api/queries", params={"skill": "ledger"}).json()
    new = {"text": "add up", "should_trigger": True, "other_fields": '{"assertions": ["A total"]}'}
    edits = {"skill": "ledger", "file": opened["file"], "hash": opened["hash"], "rows": [new]}
    assert "A total" in routes.put("/api/queries", json=edits).json()["notice"]["evidence"][0]
    assert read(file) == [row("add up")]


def test_a_copy_is_announced_at_the_top_and_central_data_is_shown(open_app, make_skill, tmp_path):
    toml = make_skill("sheet", queries={}) / "evals/cases.toml"
    toml.write_text('should_trigger = ["sum it"]\nshould_not_trigger = ["bake it"]\n')
    notes = make_skill("notes", queries={}) / "evals/cases.md"
    notes.write_text("## Should trigger\n\n- sum it\n")
    bare = make_skill("bare")
    page, server = open_app()
    page.on("dialog", lambda dialog: dialog.accept())

    page.goto(f"{server.url}/#/queries?path=sheet")
    warning = page.get_by_role("note")
    expect(warning).to_contain_text("Keep cases.toml: the copy holds only this skill's labelled queries")
    assert warning.bounding_box()["y"] < rows(page).first.bounding_box()["y"]
    query(page, 0).fill("sum the ledger")
    other = page.context.new_page()
    other.goto(page.url)
    rows(other).nth(1).press("t")
    save(other, "cases.toml.edited.json")
    toml.write_text(toml.read_text() + "# later\n")
    page.reload()
    expect(warning).to_contain_text("cases.toml has changed since")
    expect(query(page, 0)).to_have_value("sum the ledger")
    click(page, MERGE, "button")
    expect(page.get_by_text("This is the new version")).to_be_visible()
    save(page, "cases.toml.edited.json")
    assert read(toml.with_name("cases.toml.edited.json"))["queries"] == [row("sum the ledger"), row("bake it")]

    page.goto(f"{server.url}/#/queries?path=notes")
    expect(rows(page)).to_have_count(1)
    rows(page).get_by_label("Group").fill("sums")
    press(page, "Control+s")
    expect(page.get_by_role("alert")).to_contain_text("cases.md cannot hold these edits, so nothing was saved yet")
    assert not list(notes.parent.glob("*.edited.json"))
    click(page, "Save to a copy", "button")
    expect(warning).to_contain_text("This copy is read in place of cases.md")

    page.goto(f"{server.url}/#/queries?path=bare")
    expect(page.get_by_role("heading", name="No queries yet")).to_be_visible()
    assert page.get_by_role("link", name="Optimize", exact=True).get_attribute("href").endswith("bare&kind=optimize")
    (tmp_path / "central").mkdir()
    (tmp_path / "central/bare.csv").write_text("query,label\nfrom afar,yes\n")
    (tmp_path / "optimize-description.toml").write_text('queries = "central"\n')
    page.reload()
    expect(page.get_by_role("heading", name="1 query in central data")).to_be_visible()
    expect(page.locator("section", has=page.get_by_text("from afar"))).to_contain_text("central/bare.csv")
    click(page, "Add a query", "button")
    page.keyboard.type("a first one")
    save(page)
    assert read(bare / "evals/triggers.json") == [row("a first one")]

    (tmp_path / "optimize-description.toml").write_text('queries = "../elsewhere"\n')
    page.reload()
    expect(warning).to_contain_text("The settings file is not used here")
    expect(query(page, 0)).to_have_value("a first one")
