import pytest

from optimizer.cli.monitor import TerminalMonitor
from tests.support.drafted import drafting_writer
from tests.support.topics import TRAIN_NO, TRAIN_YES, covering, query, rows, write_json

HELD = ["fern", "gorse", "hazel", "ivy", "juniper"]
GOOD = covering(*TRAIN_YES, *HELD)
DRAFTS = ["tidy my receipts", "plan a picnic", "where did March go wrong", "rename this branch", "totals by vendor"]


@pytest.fixture
def skill(make_skill):
    queries = rows(TRAIN_YES[:2], TRAIN_NO[:1], "train") + rows(HELD, ["ruby"], "held_out")
    return make_skill(description=covering("apple"), queries=queries)


@pytest.fixture
def verdict(optimize):
    def run(*flags, candidates=(GOOD,)):
        result = optimize("--runs", 1, *flags, candidates=candidates).json
        assert result["worn"] == any(notice["code"] == "worn_held_out" for notice in result["notices"])
        return result["verdict"], result["worn"]

    return run


def test_a_second_search_on_the_same_queries_cannot_confirm_but_a_repeat_ends_the_same(verdict):
    assert [verdict(), verdict("--jobs", 3)] == [("confirmed", False)] * 2
    assert [verdict(candidates=[GOOD + " More."]) for _ in range(2)] == [("likely", True)] * 2
    assert verdict() == ("confirmed", False)


def test_the_same_texts_cannot_be_confirmed_on_queries_that_were_train(verdict, skill):
    trained = ["kale", "leek", "mint", "nettle", "oak"]
    text = GOOD + covering(*trained)
    for sides, expected in ((("train", "held_out"), ("confirmed", False)), (("held_out", "train"), ("likely", True))):
        write_json(skill / "evals/triggers.json", rows(trained, ["onyx"], sides[0]) + rows(HELD, ["ruby"], sides[1]))
        assert verdict(candidates=[text]) == expected


def test_a_stopped_run_is_not_a_use(optimize, verdict):
    assert optimize("--runs", 1, "--max-trials", 12, candidates=[GOOD + " More."]).code == 4
    assert verdict() == ("confirmed", False)


def test_fresh_queries_confirm_once(verdict, tmp_path):
    fresh = ["kale", "leek", "mint", "nettle", "oak"]
    flags = ("--confirm", write_json(tmp_path / "fresh.json", rows(fresh, ["slate"])))
    verdict()
    assert verdict(*flags, candidates=[GOOD + covering(*fresh)]) == ("confirmed", False)
    assert verdict(*flags, candidates=[covering(*fresh) + GOOD]) == ("likely", True)


def test_an_eval_wears_the_queries_for_texts_that_the_user_then_writes(cli, client, skill, verdict):
    cli("eval", skill, "--client", client.info.name, "--runs", 1)
    assert verdict() == ("likely", True)


@pytest.mark.slow
@pytest.mark.parametrize(("measured", "expected"), [("apple", ("confirmed", False)), ("birch", ("likely", True))])
def test_an_eval_wears_nothing_for_a_writer_unless_the_description_changed(
    cli, client, skill, verdict, measured, expected
):
    client.replies = [GOOD]
    cli("eval", skill, "--client", client.info.name, "--runs", 1, "--description", covering(measured))
    assert verdict(candidates=None) == expected


@pytest.mark.slow
def test_a_worn_set_brings_the_offer_of_a_fresh_one(optimize, client, verdict, monkeypatch):
    verdict(candidates=[GOOD + " More."])
    drafts = [{"query": text, "should_trigger": n % 2 == 0, "group": text} for n, text in enumerate(DRAFTS)]
    client.replies, client.drafter = [GOOD], drafting_writer(drafts)
    assert optimize("--runs", 1).json["drafted"] is None
    monkeypatch.setattr(TerminalMonitor, "ask", lambda self, question: "draft fresh" in question)
    drafted = optimize("--runs", 1).json["drafted"]
    assert optimize("--runs", 1, "--confirm", drafted).json["worn"] is False


def test_each_query_keeps_its_side_as_the_set_grows(optimize, skill):
    def sides(size, *flags):
        topics = [f"topic{number}" for number in range(size)]
        write_json(skill / "evals/triggers.json", rows(topics[::2], topics[1::2]))
        split = optimize("--runs", 1, "--iterations", 1, *flags).json["split"]
        return set(split["train"]), set(split["held_out"])

    small, grown = sides(10), sides(20)
    assert small[0] < grown[0] and small[1] < grown[1]
    assert (len(grown[1]), len(sides(20, "--holdout", 0.5)[1])) == (8, 10)
    assert query("topic19") in grown[0] | grown[1]


def test_a_damaged_record_is_set_aside_and_a_newer_one_is_left_alone(optimize, skill):
    file = skill.with_name("ledger-report-workspace") / "held-out.json"
    file.parent.mkdir()
    file.write_text('{"format_version": 2}')
    assert (optimize("--iterations", 1).code, file.read_text()) == (2, '{"format_version": 2}')
    file.write_text("{torn")
    assert "was damaged" in optimize("--iterations", 1, "--runs", 1).err
    assert [kept.read_text() for kept in file.parent.glob("held-out.json.damaged-*")] == ["{torn"]
