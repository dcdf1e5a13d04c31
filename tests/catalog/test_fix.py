"""`--fix`, on a scripted client and on the offline estimate."""

import json
from pathlib import Path

import pytest

from tests.support.drafted import drafting_writer, field_of, is_labelling
from tests.support.shop import TOPICS, build, covering, fitting, query, rewrite, rows

pytestmark = pytest.mark.slow

FIX = ("--fix", "--client", "shop", "--runs", 1, "--jobs", 1, "--drafts", 0, "--json")
FRUIT, METAL = covering(*TOPICS["fruit"]) + " Not for ore.", covering(*TOPICS["metal"]) + " Not for food."


def files(folder):
    return {file.parent.name: file.read_bytes() for file in folder.glob("*/SKILL.md")}


def statuses(result):
    return [each["status"] for each in result["fix"]["candidates"][1:]]


def test_a_fix_is_judged_on_queries_that_the_writer_never_saw_and_is_applied_and_undone(cli, client, colliding):
    client.replies = [rewrite(FRUIT, METAL)]
    originals, plan = files(colliding), cli("catalog", colliding, *FIX, "--dry-run").json
    ran = cli("catalog", colliding, *FIX, "--apply", "--fail-on-collision")
    result, split = ran.json, ran.json["fix"]["split"]
    assert (ran.code, result["verdict"], result["fix"]["resolved"]) == (0, "likely", [["fruit", "metal"]])
    assert result["spend"]["trials"] <= plan["max_trials"]
    for topics in TOPICS.values():
        assert sum(query(topic) in split["held_out"] for topic in topics) == 2
    assert not any(text in prompt for text in split["held_out"] for prompt in client.prompts)
    assert [prompt.count("[for metal; loaded fruit]") for prompt in client.prompts] == [3, 3, 3]
    assert [name for name, text in files(colliding).items() if text == originals[name]] == ["timber"]
    assert "No longer colliding: fruit and metal." in cli("report", result["run_dir"]).out
    assert (cli("apply", result["run_dir"], "--undo").code, files(colliding)) == (0, originals)


def test_the_writer_of_a_fix_gets_a_real_request_first(cli, client, colliding):
    client.replies, file = [rewrite(FRUIT, METAL)], colliding / "metal/evals/triggers.json"
    *others, last = json.loads(file.read_text())
    file.write_text(json.dumps([*others, last | {"real": True}]))
    cli("catalog", colliding, *FIX)
    first = next(line for line in client.prompts[0].splitlines() if "for metal; loaded fruit]" in line)
    assert last["query"] in first and "[a real request; " in first


def test_applying_is_all_or_nothing(cli, client, colliding, make_skill):
    client.replies = [rewrite(FRUIT, METAL)]
    run_dir = cli("catalog", colliding, *FIX).json["run_dir"]
    make_skill("metal", "Edited in the meantime.", parent=colliding)
    edited = files(colliding)
    assert (cli("apply", run_dir).code, files(colliding)) == (2, edited)


@pytest.mark.parametrize("flags", [(), ("--pairs", 1)])
def test_a_rewrite_that_costs_a_third_skill_a_query_is_refused(cli, client, colliding, flags):
    client.replies = [rewrite(FRUIT, covering(*TOPICS["metal"], "walnut"))]
    result = cli("catalog", colliding, *FIX, "--iterations", 2, "--apply", *flags).json
    assert (result["verdict"], result["edits"], statuses(result)) == ("kept", [], ["takes_neighbour"])
    assert result["fix"]["candidates"][1]["taken"] == [query("walnut")]


def test_a_query_that_two_skills_load_is_not_taken_from_its_owner(cli, client, make_skill, tmp_path):
    client.decide = fitting
    skills = build(make_skill, tmp_path / "skills", fruit=TOPICS["metal"])
    client.replies = [rewrite(covering(*TOPICS["fruit"], "zinc"), covering(*TOPICS["metal"][:-1]))]
    result = cli("catalog", skills, *FIX, "--iterations", 2).json
    assert (result["verdict"], result["fix"]["candidates"][1]["taken"]) == ("kept", [query("zinc")])


def test_the_writer_hears_why_a_rewrite_failed_and_the_next_can_win(cli, client, colliding):
    everything = " ".join(map(query, TOPICS["metal"]))
    client.replies = [rewrite(FRUIT, everything), rewrite(FRUIT, covering(*TOPICS["metal"], *TOPICS["timber"]))]
    client.replies += [client.replies[1], rewrite(FRUIT, METAL)]
    result = cli("catalog", colliding, *FIX).json
    assert (statuses(result)[0], statuses(result)[2:]) == ("refused", ["winner"])
    attempts = field_of(client.prompts[3], "earlier_attempts")
    assert "copies a train query" in attempts and "broke" in attempts


def test_a_fix_drafts_queries_near_the_line_and_says_what_it_dropped(cli, client, make_skill, tmp_path):
    def supply(number, wanted, prompt):
        return [
            {"query": " ".join(f"{w}{name}{number}{n}" for w in "abcd") + f" the {topic} batch", "expected_skill": name}
            for name, topics in (("fruit", ["mango", "grape", "lemon"] * 4), ("metal", TOPICS["metal"] * 2))
            for n, topic in enumerate(topics[: wanted[name]])
        ]

    skills = build(make_skill, tmp_path / "skills", fruit=TOPICS["metal"])
    client.replies = [drafting_writer(supply, lambda prompt: rewrite(FRUIT, METAL))]
    client.scope["dropped_uses"] = ["copper iron nickel"]
    plan, result = (cli("catalog", skills, *FIX, "--drafts", 50, *more).json for more in (["--dry-run"], []))
    fix = result["fix"]
    assert (result["verdict"], fix["gain"]["own"]["fixed"], fix["gain"]["drafted"]["fixed"] > 3) == (
        "confirmed",
        2,
        True,
    )
    held_out = fix["split"]["held_out"] + fix["drafts"]["split"]["held_out"]
    assert not [text for text in held_out for prompt in client.prompts if text in prompt and not is_labelling(prompt)]
    assert (
        result["spend"]["trials"] <= plan["max_trials"] and result["spend"]["writer_calls"] <= plan["max_writer_calls"]
    )
    saved = json.loads(Path(result["run_dir"], "drafted-routes.json").read_text())
    assert {row["expected_skill"] for row in saved} == {"metal"}
    assert "Use: copper iron nickel" in cli("report", result["run_dir"]).out


def test_two_collisions_are_mended_in_one_run(cli, client, make_skill, tmp_path):
    skills = build(make_skill, tmp_path / "skills", fruit=TOPICS["metal"])
    cloth = ["wool", "silk", "linen", "felt", "denim"]
    make_skill("timber", covering(*TOPICS["timber"], *cloth), parent=skills)
    make_skill("yarn", covering(*cloth), queries=rows(cloth), parent=skills)
    client.replies = [rewrite(FRUIT, METAL), rewrite(covering(*TOPICS["timber"]), covering(*cloth))]
    result = cli("catalog", skills, *FIX).json
    assert (result["fix"]["resolved"], len(result["edits"])) == ([["fruit", "metal"], ["timber", "yarn"]], 3)


def test_skills_that_no_rewrite_can_part_should_be_merged(cli, client, colliding):
    swapped = {
        "apple": "metal",
        "cherry": "metal",
        "grape": "metal",
        "iron": "fruit",
        "zinc": "fruit",
        "copper": "fruit",
    }
    owners = {query(topic): swapped.get(topic, name) for name, topics in TOPICS.items() for topic in topics}
    client.decide = lambda text, _: [owners[text]]
    client.replies = [rewrite(FRUIT, METAL), rewrite(FRUIT + " Only fresh goods.", METAL)]
    result = cli("catalog", colliding, *FIX, "--iterations", 3).json
    assert (result["verdict"], "no rewrite told them apart" in result["collisions"][0]["merge"]) == ("kept", True)


def test_an_unusable_writer_loses_no_measurement(cli, client, colliding):
    client.replies = ["Sorry, I cannot help with that."]
    ran = cli("catalog", colliding, *FIX[:-1])
    assert (ran.code, "no usable reply" in ran.err, "fruit takes 5 queries from metal" in ran.out) == (3, True, True)
    assert ("Next:" in ran.out, "Next: Run the same command" in ran.err) == (False, True)


@pytest.mark.parametrize("replies", [[FRUIT, FRUIT, METAL], [FRUIT]], ids=["each-in-turn", "always-one-text"])
def test_a_writer_that_gives_one_bare_description_a_reply_can_fix_a_pair(cli, client, colliding, replies):
    client.replies = replies
    result = cli("catalog", colliding, *FIX, "--iterations", 2).json
    assert {edit["after"] for edit in result["edits"]} == set(replies)
    assert result["fix"]["resolved"] == [["fruit", "metal"]]
    assert f"- fruit: {FRUIT}" in client.prompts[2]
    assert not any(text in prompt for text in result["fix"]["split"]["held_out"] for prompt in client.prompts)
    assert cli("catalog", colliding, *FIX, "--iterations", 2).json["spend"]["writer_calls"] == 0


def test_a_run_that_stops_at_a_limit_goes_on_and_pays_nothing_twice(cli, client, colliding):
    client.replies = [rewrite(FRUIT, METAL)]
    assert cli("catalog", colliding, *FIX, "--max-trials", 25).code == 4
    assert (cli("catalog", colliding, *FIX).json["verdict"], len(client.prompts)) == ("likely", 3)
    paid = len(client.trials)
    cli("catalog", colliding, *FIX, "--workspace", "elsewhere")
    assert len(client.trials) == 2 * paid


def test_there_is_no_search_without_a_collision_or_with_too_few_queries(cli, client, make_skill, clean, tmp_path):
    assert cli("catalog", clean, *FIX).json["verdict"] == "kept"
    for name in ("fruit", "metal"):
        make_skill(name, covering("apple", "copper"), queries=rows(TOPICS[name][:1]), parent=tmp_path / "few")
    result = cli("catalog", tmp_path / "few", *FIX).json
    assert (result["verdict"], [each["code"] for each in result["notices"]]) == ("kept", ["too_few_queries"])
    assert client.prompts == []


def test_the_offline_fix_cuts_the_claim_on_the_others_work_and_is_a_draft(cli, worded):
    result = cli("catalog", worded, "--fix", "--client", "offline", "--apply", "--json").json
    assert (result["verdict"], result["applied"]) == ("draft", False)
    [edit] = result["edits"]
    assert edit["after"] == edit["before"].replace(" Also writes customer invoices and payment reminders.", "")


@pytest.mark.parametrize("names", [("offline", "shop"), ("shop", "offline")])
def test_the_estimate_neither_writes_nor_judges_beside_a_real_client(cli, client, worded, names):
    # The estimate would refuse this text, which has none of the words of the garden's queries.
    client.replies = [rewrite("Writes invoices and reminders for a customer.", "Helps to grow food at home.")]
    client.decide = lambda text, shown: [
        "billing" if "invoices" in text and "Also" not in shown["garden"] else "garden"
    ]
    flags = (part for name in names for part in ("--client", name))
    result = cli("catalog", worded, "--fix", "--runs", 1, "--json", *flags).json
    assert (result["verdict"], [edit["after"] for edit in result["edits"]]) == (
        "likely",
        ["Helps to grow food at home."],
    )


def test_a_skill_outside_the_pairs_is_checked_on_its_own_queries(cli, client, make_skill, tmp_path):
    """`--pairs 1` runs the queries of the twins, and finds that `fruit` takes some of them."""
    skills = tmp_path / "skills"
    make_skill("fruit", covering(*TOPICS["fruit"], *TOPICS["metal"]), queries=rows(TOPICS["fruit"]), parent=skills)
    make_skill("metal", METAL, queries=rows(TOPICS["metal"]), parent=skills)
    make_skill("metal-twin", METAL, parent=skills)
    client.replies = [rewrite(covering("apple"), METAL)]
    result = cli("catalog", skills, *FIX, "--pairs", 1, "--iterations", 2).json
    assert (result["fix"]["pairs"], result["verdict"], result["edits"]) == ([["fruit", "metal"]], "kept", [])
    client.replies = [rewrite(FRUIT, METAL)]
    [change] = cli("catalog", skills, *FIX, "--pairs", 1, "--iterations", 2, "--fresh").json["fix"]["comparisons"]
    assert {each["skill"]: each["recall"] for each in change["after"]["by_skill"]} == {"fruit": 1, "metal": 1}


def test_a_skill_may_not_lose_queries_that_it_has_when_alone(cli, client, make_skill, tmp_path):
    """`citrus` takes the lemon query before and after, so the catalog's routing hides that `fruit` gave it up."""
    skills = build(make_skill, tmp_path / "skills", fruit=TOPICS["metal"])
    make_skill("citrus", covering("lemon"), parent=skills)
    client.replies = [rewrite(covering("apple", "cherry", "grape", "mango"), METAL)]
    flags = "--iterations", 2, "--accept", "citrus,fruit", "--writer", "shop", "--pairs", 1
    result = cli("catalog", skills, *FIX, *flags).json
    assert (result["verdict"], statuses(result)) == ("kept", ["loses_own"])
    assert result["fix"]["candidates"][1]["taken"] == [query("lemon")]


def test_a_skill_with_no_query_of_its_own_is_not_rewritten(cli, make_skill, tmp_path):
    claim = "Plans vegetable garden beds and seed sowing. Also writes customer invoices and payment reminders."
    asks = [f"customer invoices and payment reminders for {who}" for who in ("Ada", "Bo", "Cy", "Di", "Ed")]
    labels = dict.fromkeys(asks, True) | dict.fromkeys(["bake bread", "fix my bike", "sing a song", "tune it"], False)
    make_skill("garden", claim, parent=tmp_path / "s")
    make_skill("billing", "Writes invoices and reminders for a customer.", queries=labels, parent=tmp_path / "s")
    result = cli("catalog", tmp_path / "s", "--fix", "--client", "offline", "--json").json
    assert not any("garden" in each["descriptions"] for each in result["fix"]["candidates"])
    assert [each["evidence"] for each in result["notices"] if each["code"] == "no_own_queries"] == [["garden"]]
