"""The Skills page, a skill's own page and the Try page."""

import json
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from optimizer.server.app import create_app
from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings
from optimizer.skills.read import load_skill
from tests.support.pages import click
from tests.support.topics import rows, write_json

pytestmark = pytest.mark.slow

QUERIES = {"sum the ledger": True, "total the ledger": True, "bake a cake": False, "water the roses": False}
VAGUE, CLEAR = "Helps with things.", "Sums a ledger. Use to sum or total the ledger."


def test_the_list_is_that_of_status_under_the_folders_settings_file(routes, make_skill, cli, tmp_path):
    root = tmp_path / "root"
    for name in ("bare", "central", "skipped"):
        make_skill(name, f"Use for {name}.", parent=root / "skills")
    for name in ("ledger", "waiting"):
        skill = make_skill(
            name, f"Helps {name[:2]}.", "Sums or totals the ledger.", queries=QUERIES, parent=root / "skills"
        )
    (root / "tests").mkdir()
    write_json(root / "tests/central.json", rows(["apple", "birch"], ["onyx"]))
    (root / "optimize-description.toml").write_text('queries = "tests"\nexclude = ["skipped"]\nworkspace = "kept"\n')
    cli("check", root / "skills", "--client", "offline", "--update-baseline", "--exclude", "central")
    winner = cli(
        "optimize", skill, "--client", "offline", "--candidates", write_json(tmp_path / "c.json", [CLEAR]), "--json"
    )
    assert winner.json["edits"]

    listed, status = routes.get("/api/skills").json()["skills"], cli("status", root, "--no-listing", "--json").json
    assert [(row["skill"]["name"], row["queries"], [p["message"] for p in row["problems"]]) for row in listed] == [
        (row["name"], row["queries"], [p["message"] for p in row["problems"]]) for row in status["skills"]
    ]
    actions = {row["skill"]["name"]: row["problems"][0]["action"] for row in listed}
    run = routes.get(f"/api/runs/{actions['waiting']['params']['id']}").json()
    assert root / run["run_dir"] == Path(winner.json["run_dir"])
    assert [(name, each["label"], each["page"]) for name, each in actions.items()] == [
        ("waiting", "Review and apply", "run"),
        ("ledger", "Test the pair", "start"),
        ("central", "Measure", "start"),
        ("bare", "Add queries", "queries"),
    ]
    assert actions["ledger"]["params"] == {"kind": "catalog", "pair": "ledger,waiting"}
    assert len(routes.post("/api/try", json={"skill": "skills/central", "description": "x"}).json()["queries"]) == 3

    edit = {"skill": "skills/bare", "before": "Use for bare.", "description": CLEAR}
    assert routes.put("/api/description", json=edit).json()["can_undo"]
    assert len(list(root.glob("kept/runs/*-edit-*"))) == 1

    outside = write_json(tmp_path / "ledger.json", rows(["secret"], []))
    (root / "tests/ledger.json").symlink_to(outside)
    assert routes.get("/api/skills").status_code == 403


def test_a_served_skill_has_its_runs_and_nothing_else_beside_it(make_skill, cli, tmp_path):
    skill, other = make_skill("ledger", VAGUE, queries=QUERIES), make_skill("other", queries=QUERIES)
    for each in (skill, other):
        cli("eval", each, "--client", "offline")
    app = create_app(ServeSettings(root=skill), "token")
    with TestClient(app, base_url="http://localhost", headers={"Authorization": "Bearer token"}) as routes:
        [run] = routes.get("/api/runs", params={"skill": "."}).json()["runs"]
        assert routes.get("/api/runs").json()["runs"] == [run]
        assert routes.get(f"/api/runs/{run['id']}/report").status_code == 200
        assert run["id"] in json.dumps(routes.get("/api/skill", params={"path": "."}).json()["history"])
        assert len(routes.get("/api/skills").json()["skills"][0]["latest"]) == 1

        queued = routes.post("/api/runs", json={"kind": "eval", "skill": ".", "client": "offline"}).json()["id"]
        routes.get(f"/api/runs/{queued}/events")
        assert routes.get(f"/api/runs/{queued}").json()["run_dir"].startswith("../ledger-workspace/runs/")
        assert len(cli("history", skill, "--json").json["series"][0]["points"]) == 2

        (tmp_path / "ledger-workspace/link").symlink_to(other)
        for path in (
            "..",
            "../other",
            "../other-workspace",
            "../ledger-workspace/../other",
            "../ledger-workspace/link",
        ):
            assert routes.get("/api/skill", params={"path": path}).status_code == 403


def test_the_command_sees_what_a_service_on_the_skill_stored_inside_it(make_skill, cli):
    skill = make_skill("ledger", VAGUE, queries=QUERIES)
    cli("eval", skill, "--client", "offline", "--workspace", Root(skill).workspace(skill).folder)
    assert not skill.with_name("ledger-workspace").exists()
    assert len(cli("history", skill, "--json").json["latest"]) == 1
    assert len(cli("status", skill, "--no-listing", "--json").json["skills"][0]["measured"]) == 1


def test_a_save_has_the_guards_of_apply_and_each_can_be_undone(routes, make_skill, cli, tmp_path):
    skill = make_skill("ledger", VAGUE, queries=QUERIES, parent=tmp_path / "root")
    original = (skill / "SKILL.md").read_bytes()

    def save(before, text):
        return routes.put("/api/description", json={"skill": "ledger", "before": before, "description": text})

    def undo():
        return routes.post("/api/description/undo", json={"skill": "ledger"})

    refused = [save(VAGUE, " "), save(VAGUE, "Use <b>it</b>."), save(VAGUE, "x" * 1025), save("Other.", CLEAR), undo()]
    assert [reply.status_code for reply in refused] == [422, 422, 422, 409, 409]
    assert not (tmp_path / "root/ledger-workspace").exists()

    cli("eval", skill, "--client", "offline", "--description", CLEAR)
    odd = 'Use when: "it" is # odd,\nand spans lines — über.'
    assert [save(*pair).json()["description"] for pair in ((VAGUE, CLEAR), (CLEAR, odd))] == [CLEAR, odd]
    history = cli("history", skill, "--json").json  # The tried text was the skill's for a while.
    assert (history["others"], history["latest"][0]["stale"], history["notices"]) == ([], ["description"], [])
    assert [tuple(undo().json().values()) for _ in range(2)] == [(CLEAR, True), (VAGUE, False)]
    assert (skill / "SKILL.md").read_bytes() == original


def test_find_a_skill_by_need_then_edit_save_and_undo_its_description(open_app, make_skill, cli):
    skill = make_skill("tally", VAGUE, queries=QUERIES)
    cli("eval", skill, "--client", "offline")
    cli("eval", skill, "--client", "offline", "--description", CLEAR)
    make_skill("audit", "Checks a cake stall's takings.", queries={"check the takings": True, "paint a wall": False})
    make_skill("cake", "Bakes.")
    unquoted = make_skill("hail") / "SKILL.md"
    unquoted.write_text("---\nname: hail\ndescription: Use when: it hails\n---\nSteps.\n")
    page, _ = open_app()
    page.on("dialog", lambda dialog: dialog.accept())

    names, tally = page.locator(".skills h2 a"), page.locator(".skills > li", has_text="4 queries")
    expect(names).to_have_text(["hail", "tally", "audit", "cake"])
    expect(tally).to_contain_text("0% recall")
    page.get_by_label("Find a skill").fill("Cake")
    expect(names).to_have_text(["cake", "audit"])
    click(page, "Choose all that match", "button")
    chosen = page.get_by_role("link", name="Measure these").get_attribute("href")
    assert parse_qs(chosen.partition("?")[2]) == {"path": ["cake", "audit"], "kind": ["eval"]}
    page.get_by_label("Find a skill").fill("")
    page.get_by_label("Show").select_option("will_not_load")
    expect(names).to_have_text(["hail"])
    click(page, "Mend it")
    click(page, "Fix SKILL.md", "button")
    expect(page.get_by_role("heading", name="Lint")).to_have_count(0)
    assert '"Use when: it hails"' in unquoted.read_text()
    page.go_back()
    expect(names).to_have_text(["tally", "audit", "cake", "hail"])  # The list that was kept gives way to the new one.
    click(page, "tally")
    expect(page.locator(".history")).to_contain_text("a description that was only tried")

    click(page, "Try")
    box, query = page.get_by_role("textbox", name="Description"), page.get_by_label("Query")
    box.fill(CLEAR)
    query.fill("sum it")
    click(page, "Overview")
    click(page, "Try an edit")
    page.reload()
    expect(query).to_have_value("sum it")
    click(page, "Back to the saved text", "button")
    expect(box).to_have_value(VAGUE)
    click(page, "Bring back my edit", "button")
    make_skill("tally", "Edited elsewhere.", queries=QUERIES)
    click(page, "Save to SKILL.md", "button")
    expect(page.locator(".notice")).to_contain_text("Edited elsewhere.")
    page.reload()
    expect(box).to_have_value(CLEAR)
    assert load_skill(skill).description == "Edited elsewhere."
    click(page, "Replace it with my text", "button")
    expect(page.get_by_text("Saved. SKILL.md has this text.")).to_be_visible()
    assert load_skill(skill).description == CLEAR

    click(page, "Overview")
    expect(page.locator(".latest")).to_contain_text("100% recall")
    expect(page.locator(".history del").first).to_contain_text("Helps")
    expect(page.locator(".history tr", has_text="sum the ledger")).to_contain_text("fixed")
    make_skill("tally", CLEAR, queries=QUERIES | {"add up the books": True})
    page.reload()
    expect(page.locator(".latest")).to_contain_text("queries changed since")
    click(page, "Try")
    click(page, "Undo the last save", "button")
    expect(page.get_by_text("Yours is still in the box.")).to_be_visible()
    assert (load_skill(skill).description, box.input_value()) == ("Edited elsewhere.", CLEAR)
