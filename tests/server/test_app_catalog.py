"""The Catalog page: what a pair leads to, accepting it, and a run that is out of date."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.agent import loads_when
from tests.support.pages import click

pytestmark = pytest.mark.slow

LINE = 'accept = [["ledger", "twin"]]'
CUT_NAMES = """names => names.filter((each) => each.scrollWidth > each.clientWidth + 4
    || each.scrollHeight > each.clientHeight + 4).map((each) => each.textContent)"""


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def skills(root, make_skill):
    for name in ("ledger", "twin"):
        make_skill(name, "Sums the monthly ledgers of a shop.", queries={f"sum {name}": True}, parent=root / "skills")
    return root / "skills"


@pytest.fixture
def screened(routes, skills, cli):
    """Stores a run of the screen, and gives the address of the newest."""

    def run(*flags):
        assert cli("catalog", skills, *flags).code == 0
        return f"/api/runs/{routes.get('/api/runs').json()['runs'][0]['id']}/catalog"

    return run


def accept(routes, catalog, accepted=True):
    return routes.put(f"{catalog}/accepted", json={"pair": ["twin", "ledger"], "accepted": accepted})


def test_a_pair_is_opened_tested_accepted_and_out_of_date_after_an_edit(open_app, make_skill, cli, agent, tmp_path):
    one, two = (f"a-very-long-beginning-that-many-skills-of-one-team-share-{end}" for end in ("one", "two"))
    for name in (one, two):
        make_skill(name, "Sums ledgers.", queries={f"sum {name}": True}, parent=tmp_path / "team")
    agent.script = loads_when(lambda query, skill: skill["name"] == two)
    assert cli("catalog", tmp_path / "team", "--client", agent.spec, "--runs", 1).code == 0
    page, _ = open_app()
    cell, pair = page.locator(".cell-queries"), page.locator("[data-key]")

    click(page, "Catalog")
    click(page, f"Expected {one}, loaded {two}: 1 query", "button")
    assert page.locator(".heat th span").evaluate_all(CUT_NAMES) == []
    click(cell, "Accept", "button")
    expect(pair.locator("summary").first).to_contain_text("accepted")
    expect(pair).to_contain_text("Accepted in optimize-description.toml")
    expect(cell.get_by_role("link", name="Fix")).to_have_count(0)
    assert f'accept = [["{one}", "{two}"]]' in (tmp_path / "optimize-description.toml").read_text()
    click(pair, "Undo accept", "button")
    expect(page.get_by_text("1 pair: 1 seen on a client")).to_be_visible()
    assert not (tmp_path / "optimize-description.toml").exists()
    click(cell, f"Open {two}")
    expect(page.get_by_role("heading", level=1)).to_have_text(two)

    for action, fix in (("Test", None), ("Fix", True)):
        click(page, "Catalog")
        with page.expect_request("**/api/plan") as planned:
            click(pair, action)
        asked = planned.value.post_data_json
        assert (asked["skill"], asked["pair"], asked.get("fix")) == ("team", [f"{one},{two}"], fix)
    expect(page.get_by_text("This run is out of date")).to_have_count(0)

    make_skill(two, "Bakes cakes.", parent=tmp_path / "team")
    click(page, "Catalog")
    expect(page.get_by_role("status")).to_contain_text(f"This run is out of date. Changed description: {two}.")
    with page.expect_request("**/api/plan") as planned:
        click(page, "Run it again")
    assert [planned.value.post_data_json[key] for key in ("kind", "skill", "client")] == [
        "catalog",
        "team",
        [agent.spec],
    ]

    page.goto("about:blank")
    page.set_content(next(tmp_path.glob("team-workspace/runs/*/report.html")).read_text())
    expect(page.locator(".heat th span")).to_have_text([one, two, "none", one, two])
    assert page.locator(".heat th span").evaluate_all(CUT_NAMES) == []


def test_a_pair_is_fixed_and_applied_on_the_same_client_and_limit_and_is_then_out_of_date(open_app, agent, tmp_path):
    for name in ("changelog-tooling", "csv-cleanup", "release-notes"):
        shutil.copytree(Path(__file__).parents[2] / "trigger_sets" / name, tmp_path / "skills" / name)
    page, server = open_app("--client", agent.spec, "--workers", 1)
    page.goto(f"{server.url}/#/start?kind=catalog&client=offline&max_cost=0.4")
    click(page, "Start", "button")
    click(page, "Explore the heat map and pairs")
    click(page, "Fix")
    click(page, "Start", "button")
    click(page, "Apply", "button")
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    click(page, "Runs")
    expect(page.get_by_role("listitem").first.locator(".tag")).to_have_text(["draft", "applied"])
    click(page.get_by_role("navigation"), "Catalog")
    expect(page.get_by_role("status")).to_contain_text("This run is out of date. Changed description: release-notes.")
    click(page, "Run it again")
    expect(page.get_by_role("combobox", name="Client")).to_have_value("offline")
    expect(page.get_by_label("Limit in USD")).to_have_value("0.4")
    expect(page.get_by_label("Fix collisions")).not_to_be_checked()
    assert not agent.requests


def test_every_command_honours_an_accepted_pair_until_it_is_taken_back(routes, root, skills, screened, cli):
    def complaints():
        checked = cli("check", skills, "--client", "offline", "--fail-on-collision", "--json").json
        return [
            "competes" in cli("status", skills, "--no-listing", "--json").out,
            any(skill["collisions"] for skill in checked["skills"]),
            "accepted" not in routes.get(f"{catalog}/findings").json()["headline"],
            cli("catalog", skills, "--fail-on-collision").code == 1,
        ]

    (root / "optimize-description.toml").write_text('[catalog]\naccept = []\n[status]\naccept = "a,b"\n')
    assert accept(routes, screened()).json()["accepted"] == [["ledger", "twin"]]
    catalog = screened()  # This run has stored the pair as accepted.
    assert complaints() == [False] * 4
    accept(routes, catalog, False)
    assert complaints() == [True] * 4


def test_a_pair_has_its_paths_from_the_served_folder(routes, root, screened):
    findings = str(routes.get(f"{screened()}/findings").json()["findings"])
    assert ("  skills/ledger" in findings, str(root) in findings) == (True, False)


def test_accepting_keeps_the_file_as_its_author_wrote_it(routes, root, screened):
    catalog = screened()
    own, project = "optimize-description.toml", "pyproject.toml"
    # Each file is shown as it should be once the pair is accepted. What is added stands between « and ».
    for name, marked in [
        (own, f'# Ours.\nruns = 2  # Enough.\ncatalog = "skills"\n«{LINE}\n»\n# The gate.\n[eval]\nruns = 1\n'),
        (own, f"\ufeff# Caf\u00e9\r\nruns = 2\r\n«{LINE}\r\n»"),
        (own, f"runs = 2«\n{LINE}»"),
        (own, '[catalog]\naccept = [\n  "a,b",  # Meant.\n«  ["ledger", "twin"],\n»]\n'),
        (project, f'[tool.optimize-description]\nruns = 2\n«{LINE}\n»\n# Lint.\n[tool.ruff]\nsrc = ["."]\n'),
        (project, f"[tool.optimize_description]\n«{LINE}\n»[project]\nname = 'ours'\n"),
        (project, f"[tool]\noptimize-description.runs = 2\n«optimize-description.{LINE}\n»"),
    ]:
        before, after = re.sub("(?s)«.*»", "", marked), re.sub("[«»]", "", marked)
        (root / name).write_bytes(before.encode())
        for accepted, text in ((True, after), (True, after), (False, before)):
            assert accept(routes, catalog, accepted).json()["accepted"].count(["ledger", "twin"]) == accepted
            assert {file.name: file.read_bytes().decode() for file in root.glob("*.toml")} == {name: text}
        (root / name).unlink()
    (root / own).write_bytes("\ufeffruns = 2\r\n".encode("utf-16-be"))
    accept(routes, catalog)
    assert (root / own).read_bytes() == f"\ufeffruns = 2\r\n{LINE}\r\n".encode("utf-16-be")


def test_accepting_neither_hides_settings_nor_edits_what_it_cannot_read(routes, root, screened):
    catalog, file = screened(), root / "optimize-description.toml"
    above = root.parent / "pyproject.toml"
    above.write_text("[tool.optimize-description]\nruns = 2\n")
    assert "../pyproject.toml, outside the served folder" in accept(routes, catalog).json()["error"]["message"]
    assert not file.exists()
    file.symlink_to(above)
    assert accept(routes, catalog).status_code == 422
    assert "accept" not in above.read_text()

    file.unlink()
    for broken in ("accept = [", "accept = 3", 'accept = ["alone"]', "runz = 2"):
        file.write_text(broken)
        assert "optimize-description.toml" in accept(routes, catalog).json()["error"]["message"]
        assert file.read_text() == broken
        assert routes.get(f"{catalog}/findings").json()["notices"][0]["code"] == "settings_unreadable"
        assert routes.get(f"{catalog}/skills").json()["out_of_date"] == []


def test_a_run_says_which_skills_have_changed_even_after_a_move(routes, root, skills, screened, make_skill):
    for name in ("old", "same", "vendored"):
        make_skill(name, parent=skills)
    catalog = screened("--exclude", "vendored", "--seed", 7)
    [stored] = root.glob("skills-workspace/runs/*/result.json")
    stored.write_text(stored.read_text().replace(json.dumps(str(root))[:-1], '"/moved/from/here'))
    assert routes.get(f"{catalog}/skills").json()["out_of_date"] == []

    make_skill("ledger", "Bakes cakes.", parent=skills)
    make_skill("same", body="Another body.", parent=skills)
    make_skill("new", parent=skills)
    shutil.rmtree(skills / "old")
    shown = routes.get(f"{catalog}/skills").json()
    same = {name: values for name, values in shown["same_settings"].items() if values}
    assert same == {"folder": ["skills"], "exclude": ["vendored"], "seed": ["7"]}
    assert shown["out_of_date"] == ["Changed description: ledger.", "Removed or unreadable: old.", "Added: new."]
    assert [skill["path"] for skill in shown["skills"]] == ["skills/ledger", None, "skills/same", "skills/twin"]
