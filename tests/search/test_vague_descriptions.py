"""A vague description gives way to one that an estimate finds no worse, and only an estimate."""

from pathlib import Path

import pytest

from optimizer.skills.read import load_skill
from tests.support.topics import write_json

pytestmark = pytest.mark.slow

VAGUE = "Helps with invoices."
BODY = "# Invoices\n\n## When to use\n\n- A supplier has overcharged for a delivery\n- Chasing a client who pays late\n"
DRAFT = "Use when a supplier has overcharged for a delivery or when chasing a client who pays late."
UNRELATED = dict.fromkeys(["bake bread", "fix my bike", "sing a song", "tune a piano"], False)
BY_NAME = dict.fromkeys(["invoice Acme", "check the invoices", "void invoice 12", "my invoice is odd"], True)
UNREACHED = dict.fromkeys(["bill Acme", "check the receipts", "void number 12", "my total is odd"], True)


def searched(cli, make_skill, queries, *flags, description=VAGUE):
    return cli(make_skill("invoices", description, BODY, queries), "--client", "offline", *flags)


def test_a_tie_on_the_estimate_is_a_draft_that_is_not_called_better(cli, make_skill):
    result = searched(cli, make_skill, UNREACHED | UNRELATED, "--json").json
    assert (result["verdict"], result["description"], result["gain"]["measured"]) == ("draft", DRAFT, 0)
    out = " ".join(cli("report", result["run_dir"]).out.split())
    assert "the estimate finds the new one no worse" in out
    assert "better description" not in out


def test_the_writer_is_asked_though_the_name_alone_passes_every_train_query(cli, make_skill):
    result = searched(cli, make_skill, BY_NAME | UNRELATED, "--json").json
    assert result["candidates"][0]["train_score"] == 1
    assert [each["description"] for each in result["candidates"]] == [VAGUE, DRAFT]


def test_a_text_that_the_estimate_finds_worse_is_not_offered(cli, make_skill):
    texts = ["a supplier overcharged", "chasing a late client", "the client pays late", "overcharged on delivery"]
    result = searched(cli, make_skill, UNREACHED | dict.fromkeys(texts, False), "--json").json
    assert (result["verdict"], result["candidates"][1]["description"]) == ("kept", DRAFT)


@pytest.mark.parametrize(("original", "candidate"), [("Chases late invoices.", DRAFT), (VAGUE, "Helps with things.")])
def test_a_tie_is_not_enough_unless_it_mends_vagueness(cli, make_skill, tmp_path, original, candidate):
    own = write_json(tmp_path / "own.json", [candidate])
    result = searched(cli, make_skill, UNREACHED | UNRELATED, "--candidates", own, "--json", description=original).json
    assert len({each["held_out_score"] for each in result["candidates"]}) == 1
    assert result["verdict"] == "kept"


@pytest.mark.parametrize("schedule", ["lean", "full"])
def test_a_tie_on_a_real_client_goes_to_the_original(cli, client, make_skill, schedule):
    skill = make_skill("invoices", VAGUE, BODY, UNREACHED | UNRELATED)
    result = cli(skill, "--client", client.info.name, "--writer", "offline", "--schedule", schedule, "--json").json
    assert (result["verdict"], result["candidates"][1]["description"]) == ("kept", DRAFT)


def test_the_demo_replaces_its_vague_sentence_with_what_when_and_when_not(cli, tmp_path):
    example = Path(__file__).parents[2] / "trigger_sets" / "csv-cleanup"
    result = cli(example, "--client", "offline", "--workspace", tmp_path / "runs", "--json").json
    assert result["verdict"] == "draft"
    assert load_skill(example).description not in result["description"]
    assert all(part in result["description"] for part in ("Cleans messy CSV", " Use when ", " Do not use for "))
