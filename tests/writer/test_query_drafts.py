import json

import pytest

from optimizer.queries.model import Query
from optimizer.queries.split import split_queries
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.query_drafts import DraftedRow, draft_boundary_queries, draft_calls, draft_queries, read_rows
from tests.support.drafted import drafted_reply, drafted_rows
from tests.support.replying import ReplyingClient, runner_for, skill_value

slow = pytest.mark.slow
ROW = '{"query": "tidy it", "should_trigger": true, "group": "Tidy up!"}'


def draft(client, folder, count, skill=None, **options):
    return draft_queries(skill or skill_value(), count, client, runner_for(client, folder), **options)


@pytest.mark.parametrize(
    "reply",
    [
        f"[{ROW}]",
        f"Here they are:\n{ROW}\nEnjoy!",
        f'{{"queries": [{ROW}, 7]}}',
        f'[{ROW}, {{"query": "cut sho',
        '{"prompt": " tidy it ", "should_trigger": "Yes", "group": "tidy-up"}',
        f'[{ROW}, {{"query": "...", "should_trigger": true}}, {{"query": "no label"}}]',
        f'[{ROW}, {{"query": "clear \\u001b[2J", "should_trigger": true}}]',
    ],
)
def test_whole_labelled_rows_are_read_from_any_wrapping(reply):
    assert list(read_rows(reply, "should_trigger")) == [DraftedRow("tidy it", "true", "tidy-up")]


@slow
def test_a_large_draft_comes_in_batches_with_even_labels_and_no_query_in_a_prompt(tmp_path):
    client = ReplyingClient(drafted_reply(20), drafted_reply(30, start=10))
    queries = draft(client, tmp_path, 30)
    assert len({query.text for query in queries}) == 30
    assert sum(query.should_trigger for query in queries) == 15 and all(query.unreviewed for query in queries)
    assert "10 requests with should_trigger true" in client.tasks[0].prompt
    assert "need-19" in client.tasks[1].prompt
    assert not any(query.text in task.prompt for query in queries for task in client.tasks)


@slow
def test_a_draft_supplies_the_label_that_the_set_lacks_and_repeats_nothing(tmp_path):
    known = [Query(text=f"{row['query'].upper()}!", should_trigger=True, group="old") for row in drafted_rows(6)[:5]]
    known.append(Query(text="another thing", should_trigger=True, group="need-5"))
    queries = draft(ReplyingClient(drafted_reply(20)), tmp_path, 4, known=known)
    assert [query.text for query in queries] == [row["query"] for row in drafted_rows(12)[5::2]]
    assert not any(query.should_trigger for query in queries)
    assert not {"old", "need-5"} & {query.group for query in queries}


@slow
@pytest.mark.parametrize("group", ["everything", "negative", None])
def test_a_draft_can_be_split_whatever_groups_the_model_gives(group, tmp_path):
    rows = [{**row, "group": group} for row in drafted_rows(8)]
    split = split_queries(draft(ReplyingClient(json.dumps(rows)), tmp_path, 8))
    assert {query.should_trigger for query in split.held_out} == {True, False}


@slow
def test_paraphrases_share_a_group_though_the_model_parts_them(tmp_path):
    twin = {"query": "please merge our invoices", "should_trigger": True, "group": "other"}
    queries = draft(ReplyingClient(json.dumps([twin, *drafted_rows(12)])), tmp_path, 10)
    assert queries[0].group == queries[1].group != queries[2].group


@slow
def test_a_draft_that_cannot_be_split_is_refused_within_its_planned_calls(tmp_path):
    client = ReplyingClient(json.dumps([{**row, "should_trigger": True} for row in drafted_rows(20)]))
    with pytest.raises(UnusableReply, match=r"0 distinct request.* should_trigger false"):
        draft(client, tmp_path, 20)
    assert len(client.tasks) <= draft_calls(20)


@slow
def test_the_writer_gets_the_body_and_exclusions_but_not_the_wording_under_test(tmp_path):
    skill = skill_value(description="Wording under test. Not for charts.", body="Cleans ledgers. " * 30)
    client = ReplyingClient(drafted_reply(4))
    draft(client, tmp_path, 4, skill, neighbours=[skill, skill_value("plots", "Draws plots.")])
    prompt = client.tasks[0].prompt
    assert "Wording under test" not in prompt
    assert "Cleans ledgers." in prompt and "Not for charts." in prompt and "plots: Draws plots." in prompt


@slow
def test_boundary_queries_name_one_of_the_two_skills(tmp_path):
    names = ["third", "NOTES", "log"] * 4
    rows = [{**row, "expected_skill": name} for row, name in zip(drafted_rows(12), names, strict=True)]
    client = ReplyingClient(json.dumps(rows))
    queries = draft_boundary_queries(skill_value("Notes"), skill_value("log"), 6, client, runner_for(client, tmp_path))
    assert [query.expected_skill for query in queries] == ["Notes", "log"] * 3
