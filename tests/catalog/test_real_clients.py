"""Routing, `--fix` and `--fit` on the real Claude Code, against the scripted server."""

import json
import shutil

import pytest

from optimizer.jobs.catalog.budget import needed_chars
from optimizer.skills.discover import find_skills
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.setup import Setup
from tests.support import shop
from tests.support.harnesses import claude_code, codex
from tests.support.places import write_files, write_plugin
from tests.support.scripted.script import LoadSkill, Say
from tests.support.scripted.server import ScriptedServer

pytestmark = pytest.mark.real_client

CLAUDE = claude_code.HARNESS


def model(request):
    """Loads the first listed skill that covers the topic, and parts `fruit` from `metal` when asked to write."""
    if shop.REWRITE in request.text:
        return Say(shop.rewrite(*(shop.covering(*shop.TOPICS[name]) for name in ("fruit", "metal"))))
    named = [name for name in request.listing if f"Use the {name} skill" in request.query]
    chosen = named or shop.fitting(request.query, request.listing)
    return LoadSkill(chosen[0]) if chosen and request.turn == 1 else Say("Done.")


@pytest.fixture
def server(monkeypatch):
    with ScriptedServer(model) as scripted:
        CLAUDE.connect(scripted.url, monkeypatch)
        yield scripted


def test_a_planted_collision_is_measured_exactly_and_removed_with_no_harm_to_a_third_skill(
    cli, server, make_skill, tmp_path
):
    skills = shop.build(make_skill, tmp_path / "skills", fruit=shop.TOPICS["metal"][:2])
    for name, topics in shop.TOPICS.items():
        rows = [row | {"group": row["query"]} for row in shop.rows(topics[:2])]
        (skills / name / "evals/triggers.json").write_text(json.dumps(rows))
    flags = (*CLAUDE.flags, "--runs", 1, "--fail-on-collision", "--json")
    result = cli("catalog", skills, *flags, "--fix", "--apply").json
    assert result["routing"][0]["labels"] == ["fruit", "metal", "timber", "none"]
    assert result["routing"][0]["matrix"] == [[2, 0, 0, 0], [2, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 0]]
    assert (result["verdict"], result["applied"]) == ("likely", True)
    after = cli("catalog", skills, *flags)
    assert (after.code, after.json["routing"][0]["matrix"]) == (0, [[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 2, 0], [0] * 4])


def statuses(folder, **options):
    skills = find_skills([folder]).skills
    listing = capture_listing(CLAUDE.open(**options), Setup(skills), timeout=120)
    return {describe(listing, skill).status for skill in skills}


def test_public_skills_that_overflow_the_listing_by_half_are_all_shown_after_a_fit(cli, server, shared_data, tmp_path):
    room, chosen = 23_500, {}  # About what the default model leaves beside Claude Code's own skills.
    for skill in find_skills([shared_data / "corpus"]).skills[::3]:
        if needed_chars(chosen.values()) < 1.5 * room and not skill.fields.get("disable-model-invocation"):
            chosen[skill.name] = skill
    for name, skill in chosen.items():
        (tmp_path / "skills" / name).mkdir(parents=True)
        shutil.copyfile(skill.file, tmp_path / "skills" / name / "SKILL.md")
    result = cli("catalog", tmp_path / "skills", "--fit", *CLAUDE.flags, "--writer", "offline", "--json").json
    [budget] = result["budgets"]
    assert budget["cut"]
    assert budget["needed"] > 1.4 * budget["available"]
    assert (result["fit"]["status"], result["fit"]["confirmed_by"]) == ("fits", ["claude-code"])
    assert (cli("apply", result["run_dir"]).code, statuses(tmp_path / "skills"), server.requests) == (0, {"full"}, [])


def test_a_catalog_that_cannot_fit_is_told_so_and_fits_without_the_skills_named(cli, server, make_skill, tmp_path):
    skills = tmp_path / "skills"
    for number in range(20):
        make_skill(
            f"skill-{number}", f"Tends plot {number} " + "and the one beside it " * 4 + "all year.", parent=skills
        )
    file = make_skill("manual", parent=skills) / "SKILL.md"
    file.write_text(file.read_text().replace("---\nname", "---\ndisable-model-invocation: true\nname"))
    small = ("--client-option", "listing_budget=8000")
    result = cli("catalog", skills, "--fit", *CLAUDE.flags, *small, "--writer", "offline", "--json").json
    assert (result["fit"]["status"], result["edits"]) == ("cannot_fit", [])
    assert [each["skill"] for each in result["budgets"][0]["hidden"]] == ["manual"]
    remove = [each["skill"] for each in result["fit"]["remove"]]
    for name in ("manual", *remove[2:]):
        shutil.rmtree(skills / name)
    assert "name_only" in statuses(skills, listing_budget="8000")
    for name in remove[:2]:
        shutil.rmtree(skills / name)
    assert statuses(skills, listing_budget="8000") == {"full"}


def test_a_client_that_shows_no_description_is_not_paid(cli, server, colliding, monkeypatch):
    codex.HARNESS.connect(server.url, monkeypatch)
    ran = cli("catalog", colliding, "--client", codex.HARNESS.spec)
    assert (ran.code, "omit_skill_descriptions" in ran.err, server.requests) == (3, True, [])


def test_a_command_that_takes_a_skills_place_is_named_as_the_cause(cli, server, tmp_path):
    plugin = write_plugin(tmp_path / "office", {"totals": "Adds up the day's takings.", "rota": "Plans the shifts."})
    write_files(plugin, {"commands/totals.md": "---\ndescription: Counts the tips\n---\nAdd them.\n"})
    [seen] = cli("inspect", plugin / "skills/totals", *CLAUDE.flags, "--json").json["results"]
    assert (seen["status"], "commands/totals.md" in seen["cause"]) == ("absent", True)
    assert "Every other description was seen" in cli("catalog", plugin, *CLAUDE.flags, "--fit").out
