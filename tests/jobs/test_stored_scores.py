"""Which stored scores are a skill's own, as `history` and `status` both tell it."""

import json
import shutil
from pathlib import Path

import pytest

from optimizer.clients.registry import open_client
from tests.support.quality import contains, with_cases, worker
from tests.support.topics import TopicClient, rows, write_json

QUERIES = rows(["apple", "birch", "cedar"], ["onyx", "quartz"])
NARROW, WIDE = "Use for apple.", "Use for apple, birch and cedar."


@pytest.fixture
def write(make_skill):
    return lambda description=NARROW, queries=QUERIES, **more: make_skill(
        "plants", description, queries=queries, **more
    )


@pytest.fixture
def measure(cli, write, monkeypatch):
    skill, client = write(), TopicClient("scripted")
    monkeypatch.setattr(
        "optimizer.trials.choice.open_client",
        lambda spec, *rest: client if spec == "scripted" else open_client(spec, *rest),
    )
    return lambda *flags: cli("eval", skill, "--client", "scripted", "--runs", 1, "--jobs", 1, "--json", *flags).json


@pytest.fixture
def told(cli, tmp_path):
    """What `history` says of the skill. Wherever `status` has a score, it must be the same."""

    def read(*flags):
        history = cli("history", tmp_path / "plants", "--json", *flags).json
        [row] = cli("status", tmp_path / "plants", "--no-listing", "--json", *flags).json["skills"]
        for score in row["measured"]:
            [latest] = history["latest"]
            assert (score["created"], score["stale"]) == (latest["created"], latest["stale"])
        return {
            "points": [(p["number"], p["changes"]) for series in history["series"] for p in series["points"]],
            "latest": [(each["number"], each["stale"]) for each in history["latest"]],
            "others": [(each["number"], each["aside"]) for each in history["others"]],
            "missed": [score["missed"] for score in row["measured"]],
        }

    return read


def as_released(run):
    file = Path(run["run_dir"], "result.json")
    file.write_text(json.dumps({key: value for key, value in run.items() if key not in ("only_tried", "selection")}))


@pytest.mark.parametrize("store", [lambda run: None, as_released], ids=["today", "released"])
def test_tried_texts_and_side_runs_are_listed_apart_until_the_text_is_saved(measure, told, write, tmp_path, store):
    few = write_json(tmp_path / "few.json", rows(["apple"], ["slate"]))
    for flags in ((), ("--description", WIDE), ("--queries", few), ("--sample", 2), ()):
        store(measure(*flags))
    others = [(2, "tried"), (3, "other_set"), (4, "sample")]
    assert told() == {"points": [(1, []), (5, [])], "latest": [(5, [])], "others": others, "missed": [2]}
    write(body="Other steps.")
    assert told()["others"] == others
    write(WIDE)
    points = [(1, []), (5, []), (2, ["description"])]
    assert told() == {"points": points, "latest": [(2, [])], "others": others[1:], "missed": [0]}


def test_a_check_of_other_queries_is_a_side_run_and_a_baseline_goes_stale(cli, measure, write, tmp_path):
    skill, few = write(), write_json(tmp_path / "few.json", rows(["daisy"], ["slate"]))
    check = ("check", skill, "--client", "scripted", "--runs", 1, "--jobs", 1)
    cli(*check, "--queries", skill / "evals/triggers.json", "--update-baseline")
    cli(*check, "--queries", few)
    history = cli("history", skill, "--json").json
    assert [(each["number"], each["aside"]) for each in history["latest"] + history["others"]] == [
        (1, None),
        (2, "other_set"),
    ]
    shutil.rmtree(tmp_path / "plants-workspace")  # As in a fresh clone, which has only the baseline.
    for body, stale in (({}, []), ({"body": "Other steps."}, ["body"])):
        [row] = cli("status", write(**body), "--no-listing", "--json").json["skills"]
        assert [each["stale"] for each in row["measured"]] == [stale]


def test_a_released_run_of_another_text_was_only_tried_if_the_file_is_older(measure, told, write):
    as_released(measure("--description", WIDE))
    assert told() == {"points": [], "latest": [], "others": [(1, "tried")], "missed": []}


def test_a_score_is_stale_once_the_skill_or_its_queries_change(cli, measure, told, write):
    measure()
    for change, stale in (
        ({"queries": [*QUERIES, *rows(["daisy"], [])]}, ["queries"]),
        ({"queries": QUERIES[1:]}, ["queries"]),
        ({"queries": QUERIES[::-1]}, []),
        ({"body": "Other steps."}, ["body"]),
        ({"description": WIDE}, ["description"]),
    ):
        write(**change)
        assert told()["latest"] == [(1, stale)]
    skill = write(queries=rows(["fern"], ["slate"]))
    assert told()["missed"] == []
    assert "All its queries have changed" in cli("status", skill, "--no-listing").out
    assert "out of date: queries changed since" in " ".join(cli("history", skill).out.split())


def test_queries_that_are_kept_elsewhere_still_give_a_score(measure, told, write, tmp_path):
    measure("--queries", write() / "evals/triggers.json")
    assert told()["latest"] == [(1, [])]
    (tmp_path / "central").mkdir()
    write_json(tmp_path / "central/plants.json", rows(["daisy"], ["slate"]))
    measure("--queries", tmp_path / "central")
    assert told()["latest"] == told("--queries", tmp_path / "central")["latest"] == [(2, [])]
    write_json(tmp_path / "central/plants.json", rows(["elder"], ["slate"]))
    assert told("--queries", tmp_path / "central")["latest"] == [(2, ["queries"])]


def test_the_largest_named_set_stands_in_where_a_skill_has_none(measure, told, tmp_path):
    shutil.rmtree(tmp_path / "plants/evals")
    measure("--queries", write_json(tmp_path / "all.json", QUERIES))
    measure("--queries", write_json(tmp_path / "few.json", rows(["apple"], ["onyx"])))
    assert told() == {"points": [(1, [])], "latest": [(1, [])], "others": [(2, "other_set")], "missed": [2]}


def test_the_diff_and_the_flipped_queries_are_in_the_terminal_and_the_report(cli, measure, write):
    measure()
    skill = write("Use for birch.")
    measure()
    result = cli("history", skill, "--json").json
    flipped = [(each["change"], each["query"]) for each in result["series"][0]["points"][1]["flipped"]]
    assert flipped == [("broke", QUERIES[0]["query"]), ("fixed", QUERIES[1]["query"])]
    page = Path(result["run_dir"], "report.html").read_text()
    assert ("<del>apple.</del><ins>birch.</ins>" in page, QUERIES[1]["query"] in page) == (True, True)
    for flags in ((), ("--compare", 1, 2)):
        screen = cli("history", skill, *flags).out
        assert ("Use for [-apple.-]{+birch.+}" in screen, QUERIES[1]["query"] in screen) == (True, True)


def test_the_runs_of_the_release_count_as_they_did(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/v1/skills", tmp_path / "skills")
    result = cli("history", tmp_path / "skills/ledger-report", "--json").json
    assert (sum(len(each["points"]) for each in result["series"]), result["others"]) == (5, [])
    assert [each["stale"] for each in result["latest"]] == [[], [], []]


def test_a_revision_counts_once_it_is_applied_and_other_cases_never(cli, make_skill, agent, tmp_path):
    case = {"prompt": "Sum it.", "assertions": [contains("Total")]}
    skill = with_cases(make_skill(), case)
    reply = "<explanation>No total.</explanation><helpers>None</helpers><new_body>\nEnd with a Total.\n</new_body>"
    agent.script = worker(lambda request, body: body or "none", write=lambda _: reply)

    def quality(*flags):
        return cli("quality", skill, "--client", agent.spec, "--runs", 1, "--json", *flags).json

    def scores():
        result = cli("history", skill, "--json").json
        latest = [(each["number"], each["pass_rate"], each["stale"]) for each in result["latest"]]
        return latest, [each["aside"] for each in result["others"]]

    quality()
    revised = quality("--revise")
    quality("--cases", write_json(tmp_path / "other.json", {"evals": [case | {"assertions": [contains("e")]}]}))
    assert scores() == ([(1, 0, [])], ["unapplied", "other_set"])
    cli("apply", revised["run_dir"])
    assert scores() == ([(2, 1, [])], ["other_set"])
    with_cases(make_skill(body="Edited again."), case | {"prompt": "Add it up."})
    assert scores() == ([(2, 1, ["body", "cases"])], ["other_set"])
