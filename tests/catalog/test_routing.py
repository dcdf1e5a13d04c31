"""Routing, `--pairs`, `--alone` and `--add`, on a scripted client."""

import itertools
import json
from pathlib import Path

import pytest

from optimizer.clients.events import Load
from optimizer.jobs.catalog.queries import Route, merge_routes
from optimizer.jobs.catalog.routing import routed, summarise
from optimizer.queries.model import Query
from optimizer.reports.kinds.routing import MOST_LABELS, heat_map
from optimizer.trials.session import Session
from tests.support.shop import TOPICS, ShopClient, covering, fitting, query, rows

pytestmark = pytest.mark.slow

SHOP = ("--client", "shop", "--json")
ONCE = (*SHOP, "--runs", 1)


def scores(routing):
    return {each["skill"]: (each["precision"], each["recall"]) for each in routing["by_skill"]}


def test_one_trial_a_query_gives_the_matrix_and_who_takes_what(cli, client, colliding):
    ran = cli("catalog", colliding, *ONCE, "--fail-on-collision")
    [routing] = ran.json["routing"]
    assert routing["labels"] == ["fruit", "metal", "timber", "none"]
    assert routing["matrix"] == [[5, 0, 0, 0], [5, 0, 0, 0], [0, 0, 5, 0], [0, 0, 0, 0]]
    assert scores(routing) == {"fruit": (0.5, 1), "metal": (None, 0), "timber": (1, 1)}
    assert routing["takes"] == [{"owner": "metal", "taker": "fruit", "queries": list(map(query, TOPICS["metal"]))}]
    assert (ran.code, ran.json["spend"]["trials"], ran.json["collisions"][0]["status"]) == (1, 16, "observed")
    assert all(len(installed) == 3 for _, installed in client.trials)
    assert cli("catalog", colliding, *ONCE).json["spend"]["trials"] == 0
    assert "fruit takes 5 queries from metal." in cli("report", ran.json["run_dir"]).out


def test_a_double_load_is_a_collision_but_no_miss(cli, client, colliding):
    client.decide = fitting
    result = cli("catalog", colliding, *ONCE).json
    [routing] = result["routing"]
    assert (routing["matrix"][1], routing["takes"], scores(routing)["fruit"]) == ([0, 5, 0, 0], [], (0.5, 1))
    assert [(each["skills"], len(each["queries"])) for each in routing["double_loads"]] == [(["fruit", "metal"], 5)]
    assert result["collisions"][0]["status"] == "observed"


def test_trials_clear_a_suspicion_and_find_what_the_screen_missed(cli, client, colliding):
    owners = {query(topic): name for name, topics in TOPICS.items() for topic in topics}
    client.decide = lambda text, _: [owners[text]]
    assert cli("catalog", colliding, "--fail-on-collision").code == 1
    assert cli("catalog", colliding, *ONCE, "--fail-on-collision").code == 0
    owners[query("birch")] = "metal"
    found = cli("catalog", colliding, *ONCE, "--fresh").json["collisions"]
    assert {(*each["skills"], each["kind"] == "routing", each["status"]) for each in found} == {
        ("fruit", "metal", False, "cleared"),
        ("metal", "timber", True, "observed"),
    }


def test_a_mere_negative_is_scored_for_its_skill_alone_and_a_routing_file_for_all(cli, client, clean, make_skill):
    near_misses = rows(["tin", "oak"], False)
    make_skill("fruit", covering(*TOPICS["fruit"], "oak"), queries=rows(TOPICS["fruit"]) + near_misses, parent=clean)
    make_skill("metal", covering(*TOPICS["metal"], "tin", "glass"), parent=clean)
    file = clean.parent / "routes.csv"
    file.write_text(f"query,expected_skill\n{query('glass')},none\n{query('pine')},Timber\n{query('wool')},cloth\n")
    result = cli("catalog", clean, *ONCE, "--queries", file).json
    [routing] = result["routing"]
    assert routing["matrix"] == [[5, 0, 0, 0], [0, 5, 0, 0], [0, 0, 5, 1], [0, 1, 0, 0]]
    assert scores(routing) == {"fruit": (5 / 6, 1), "metal": (5 / 6, 1), "timber": (1, 5 / 6)}
    assert [each["code"] for each in result["notices"]] == ["unknown_skill"]


def test_what_several_files_say_of_one_query_is_joined():
    def said(text, label, expected=None):
        return Query(text=text, should_trigger=label, expected_skill=expected)

    claims = [
        *[("a", said("shared", False, "none")), ("b", said("shared", True))],
        *[("a", said("both", True)), ("b", said("both", True))],
        *[("a", said("hint", False, "plugin:B")), ("a", said("stranger", False, "c"))],
        *[("a", said("denied", False, "b")), ("b", said("denied", False))],
    ]
    routes, notices = merge_routes(claims, {"a", "b"})
    assert [(route.expected, route.wanted) for route in routes] == [
        ("b", ["b"]),
        (None, ["a", "b"]),
        ("b", ["b"]),
        (None, []),
        (None, []),
    ]
    assert [each.code for each in notices] == ["contested_queries"]


def test_unknown_trials_are_never_none(cli, client, clean):
    client.decide = lambda text, shown: None if "apple" in text else fitting(text, shown)
    ran = cli("catalog", clean, *ONCE)
    [routing] = ran.json["routing"]
    assert (ran.code, routing["matrix"][0], routing["unknown"], scores(routing)["fruit"]) == (
        0,
        [4, 0, 0, 0],
        1,
        (1, 1),
    )
    client.decide = lambda text, shown: None if fitting(text, shown) == ["fruit"] else fitting(text, shown)
    failed = cli("catalog", clean, *ONCE[:2], "--runs", 1, "--fresh")
    assert (failed.code, "5 of 15 queries" in failed.err, "5 unknown and not scored" in failed.out) == (3, True, True)


def test_repeats_stop_at_a_decided_vote_and_a_split_one_is_not_none(cli, client, clean):
    rivals = itertools.cycle([["metal"], ["timber"], []])
    client.decide = lambda text, shown: next(rivals) if "apple" in text else fitting(text, shown)
    result = cli("catalog", clean, *SHOP).json
    assert (result["spend"]["trials"], result["routing"][0]["matrix"][0]) == (1 + 15 * 2 + 1, [4, 1, 0, 0])


def test_a_skill_of_the_clients_own_gets_a_column_and_is_no_collision(cli, client, clean):
    client.decide = lambda text, shown: ["bundled"] if "apple" in text else fitting(text, shown)
    result = cli("catalog", clean, *ONCE).json
    [routing] = result["routing"]
    assert (routing["labels"][3:], routing["matrix"][0]) == (["bundled", "none"], [4, 0, 0, 1, 0])
    assert not any(each["status"] == "observed" for each in result["collisions"])


def test_the_control_asks_for_a_skill_that_the_model_is_offered(cli, client, clean):
    file = clean / "fruit/SKILL.md"
    file.write_text(file.read_text().replace("---\nname", "---\ndisable-model-invocation: true\nname"))
    cli("catalog", clean, *ONCE)
    assert ["Use the metal skill" in prompt for prompt in client.controls] == [True]


def test_alone_shows_what_the_neighbours_cost(cli, client, colliding):
    by_skill = cli("catalog", colliding, *ONCE, "--alone").json["routing"][0]["by_skill"]
    assert [(each["recall_alone"], len(each["lost_to_neighbours"])) for each in by_skill] == [(1, 0), (1, 5), (None, 0)]
    assert {tuple(installed) for _, installed in client.trials if len(installed) < 3} == {("fruit",), ("metal",)}


def test_pairs_spends_only_on_the_worst_pair_with_all_installed(cli, client, colliding):
    plan = cli("catalog", colliding, *ONCE, "--pairs", 1, "--dry-run").json
    assert (plan["max_trials"], client.trials) == (11, [])
    cli("catalog", colliding, *ONCE, "--pairs", 1)
    assert {text for text, _ in client.trials} == {query(topic) for topic in TOPICS["fruit"] + TOPICS["metal"]}
    assert all(len(installed) == 3 for _, installed in client.trials)


def test_boundary_queries_are_drafted_for_skills_with_none_and_can_be_used_again(cli, client, make_skill, tmp_path):
    for name in ("fruit", "metal"):
        make_skill(name, covering(*TOPICS["fruit"]), parent=tmp_path / "skills")
    openings = ["weigh", "who lost", "price up", "ship", "count", "inspect", "melt", "insure", "paint", "hide"]
    drafts = [
        {"query": f"{opening} the {topic} batch", "expected_skill": name, "group": topic}
        for opening, (name, topic) in zip(
            openings, ((n, t) for n in ("fruit", "metal") for t in TOPICS[n]), strict=True
        )
    ]
    client.replies = [json.dumps(drafts)]
    result = cli("catalog", tmp_path / "skills", *ONCE, "--pairs", 1).json
    assert result["routing"][0]["matrix"] == [[5, 0, 0], [0, 0, 5], [0, 0, 0]]
    assert [each["code"] for each in result["notices"]] == ["unreviewed_queries"]
    again = cli(
        "catalog", tmp_path / "skills", *ONCE, "--queries", Path(result["run_dir"]) / "drafted-routes.json"
    ).json
    assert (again["routing"], again["spend"]["trials"]) == (result["routing"], 0)


def test_a_picked_client_spends_nothing_unasked(cli, client, colliding, monkeypatch):
    monkeypatch.setattr("optimizer.trials.choice.default_client", lambda: "shop")
    assert (cli("catalog", colliding, "--fix").code, client.trials, client.controls) == (2, [], [])


def test_a_newcomer_shows_what_it_breaks(cli, client, clean, make_skill):
    newcomer = make_skill("cargo", covering("wool", "iron", "zinc"), queries=rows(["wool"]))
    ran = cli("catalog", clean, *ONCE, "--add", newcomer, "--fail-on-collision", "--budget", 190)
    [comparison] = ran.json["newcomer"]["comparisons"]
    assert (comparison["broke"], comparison["mended"]) == ([query("iron"), query("zinc")], [])
    assert (comparison["before"]["matrix"][2], comparison["after"]["matrix"][2]) == ([0, 0, 5, 0, 0], [2, 0, 3, 0, 0])
    assert ran.json["newcomer"]["crowded_out"] == ["timber"]
    assert (ran.code, all("cargo" in each["skills"] for each in ran.json["collisions"])) == (1, True)
    assert "(metal → cargo)" in cli("report", ran.json["run_dir"]).out


def test_a_newcomer_of_a_known_name_is_an_upgrade(cli, client, clean, make_skill):
    upgrade = make_skill("metal", covering("iron", "copper", "nickel", "pewter"))
    ran = cli("catalog", clean, *ONCE, "--add", upgrade)
    newcomer = ran.json["newcomer"]
    assert (newcomer["replaces"], newcomer["comparisons"][0]["broke"]) == (str(clean / "metal"), [query("zinc")])


def test_a_large_heat_map_keeps_the_confused_skills_and_every_query_of_their_rows():
    def went(expected, got):
        route = Route(Query(text=f"{expected}>{got}", should_trigger=True), expected, {expected: True})
        return routed(route, [Session(loads=[Load(got, "reported")], watched=True)], names, 0.5)

    names = [f"s{number:03}" for number in range(300)]
    queries = [went(name, name) for name in names] + [went("s299", name) for name in [*names[100:140], "s139"]]
    drawn = heat_map(summarise(ShopClient().info, names, queries))
    assert (len(drawn.rows), drawn.left_out, drawn.columns[:2]) == (MOST_LABELS, 300 - MOST_LABELS, ["s299", "s139"])
    assert sum(len(cell) for cell in drawn.rows["s299"]) == 42


@pytest.mark.slow
def test_a_client_that_cannot_write_still_shows_what_a_newcomer_breaks(cli, client, clean, make_skill, tmp_path):
    newcomer = make_skill("alloy", covering(*TOPICS["metal"]), parent=tmp_path / "new")
    ran = cli("catalog", clean, "--add", newcomer, "--client", "shop", "--runs", 1, "--json")
    assert (ran.code, len(ran.json["newcomer"]["comparisons"][0]["broke"])) == (0, 5)
    assert [each["code"] for each in ran.json["notices"]] == ["writer_unusable"]


@pytest.mark.slow
def test_pairs_that_got_no_queries_from_the_writer_could_not_be_measured(cli, client, make_skill, tmp_path):
    for name in ("fruit", "metal"):
        make_skill(name, covering("apple", "copper"), parent=tmp_path / "bare")
    client.replies = ["No queries here."]
    ran = cli("catalog", tmp_path / "bare", "--pairs", 1, "--client", "shop")
    assert (ran.code, "fruit and metal  suspected" in ran.out, "Next: " in ran.err) == (3, True, True)


def test_a_client_that_answers_nothing_gets_no_empty_tables_and_no_all_clear(cli, client, clean):
    client.decide = lambda text, shown: None
    ran = cli("catalog", clean, "--client", "shop", "--runs", 1)
    assert (ran.code, "Not measured" in ran.out, "Precision" in ran.out) == (3, True, False)
    assert (ran.out + ran.err).count("Next: ") == 1


def test_a_skill_that_misses_its_queries_with_no_collision_is_sent_to_optimize(cli, client, clean):
    flags = ("--client", "shop", "--runs", 1, "--fresh")
    assert "Nothing to mend." in cli("catalog", clean, *flags).out
    client.decide = lambda text, shown: [name for name in fitting(text, shown) if name != "metal"]
    assert "metal gets 5 queries wrong: optimize-description optimize" in cli("catalog", clean, *flags).out


def test_a_pair_that_trials_cleared_ranks_below_one_that_they_proved(cli, client, clean, make_skill):
    make_skill("twin", covering(*TOPICS["fruit"]), queries=rows(["plum", "pear"]), parent=clean)
    owners = {query(topic): name for name, topics in (TOPICS | {"twin": ["plum", "pear"]}).items() for topic in topics}
    client.decide = lambda text, shown: [(owners | {query("zinc"): "timber"})[text]]
    found = cli("catalog", clean, "--client", "shop", "--runs", 1, "--json").json["collisions"]
    assert [(each["skills"], each["status"]) for each in found] == [
        (["metal", "timber"], "observed"),
        (["fruit", "twin"], "cleared"),
    ]
    assert found[0]["score"] > found[1]["score"]


def test_the_estimate_does_not_keep_open_a_pair_that_a_client_cleared(cli, client, worded):
    client.decide = lambda text, _: ["billing" if "invoices" in text else "garden"]
    assert cli("catalog", worded, "--client", "offline", "--json").json["collisions"][0]["status"] == "estimated"
    ran = cli("catalog", worded, *ONCE, "--client", "offline", "--fail-on-collision")
    assert (ran.code, ran.json["collisions"][0]["status"]) == (0, "cleared")


def test_the_limit_on_unknowns_holds_for_each_skill(cli, client, clean):
    client.decide = lambda text, shown: None if text in map(query, ("apple", "grape")) else fitting(text, shown)
    ran = cli("catalog", clean, *ONCE)
    assert (ran.code, "2 of the 5 that should load fruit" in ran.err) == (3, True)


def test_one_known_trial_of_three_is_no_vote(cli, client, clean):
    answers = iter([["fruit"]])
    client.decide = lambda text, shown: next(answers, None) if "apple" in text else fitting(text, shown)
    [routing] = cli("catalog", clean, *SHOP, "--jobs", 1).json["routing"]
    assert (routing["unknown"], routing["queries"][0]["passed"], routing["matrix"][0]) == (1, None, [4, 0, 0, 0])


def test_a_query_that_two_files_spell_in_another_case_is_routed_once():
    claims = [("a", Query(text="Sort it", should_trigger=True)), ("b", Query(text="sort  it", should_trigger=False))]
    [route], _ = merge_routes(claims, {"a", "b"})
    assert route.labels == {"a": True, "b": False}


def test_the_report_accounts_for_the_matrix_and_puts_the_lowest_score_first(cli, client, colliding):
    shown = cli("catalog", colliding, "--client", "shop", "--runs", 1).out
    table = shown.partition("Precision")[2].splitlines()
    assert [line.split()[0] for line in table[2:5]] == ["metal", "fruit", "timber"]
    assert "The matrix has" not in shown

    client.decide = fitting
    near_misses = [{"query": text, "should_trigger": False} for text in (query("socks"), query(TOPICS["metal"][0]))]
    (colliding / "fruit/evals/near-misses.json").write_text(json.dumps(near_misses))
    shown = cli("catalog", colliding, "--client", "shop", "--runs", 1, "--fresh").out
    assert "11 of 16 queries routed rightly" in shown
    assert "The matrix has 15 queries. The labels of the other 1 " in shown
    assert "Its diagonal includes 5 queries" in shown
