import json
import re
from dataclasses import replace

import pytest

from optimizer.base.monitor import Monitor
from optimizer.jobs.settings import QueriesSettings
from optimizer.queries.model import Query
from optimizer.queries.split import split_queries
from optimizer.search.drafted import rounds_workload
from optimizer.trials.project.copy import copy_project
from optimizer.trials.setup import Setup
from optimizer.writer.draft_files import may_bring
from optimizer.writer.protocol import TrainResult, UnusableReply
from optimizer.writer.query_drafts import Drafter, draft_workload
from tests.support.drafted import drafted_reply, drafted_rows, drafting_writer, field_of, is_labelling
from tests.support.replying import ReplyingClient, runner_for, skill_value

slow = pytest.mark.slow
ROW = '{"query": "tidy it", "should_trigger": true, "group": "Tidy up!"}'
OTHER = '{"query": "sweep up", "should_trigger": true, "group": "floor"}'
ITEM = "<item>\n<query>tidy it</query>\n<files></files>\n<group>Tidy up!</group>\n<label>Yes</label>\n</item>"


class Notes(Monitor):
    said = ""

    def note(self, message):
        self.said += f"{message}\n"


@pytest.fixture
def drafter(tmp_path):
    """Makes a drafter whose writer gives these rows, or else these replies. They all share one journal."""

    def make(*replies, skill=None, setup=None, language=None, **settings):
        client = ReplyingClient(*(drafting_writer(each) if isinstance(each, list) else each for each in replies))
        runner = runner_for(client, tmp_path, Notes(), **settings)
        return Drafter(skill or skill_value(), client, runner, setup or Setup(), language)

    return make


def prompts(drafter):
    return [task.prompt for task in drafter.writer.tasks]


def texts(drafts):
    return [query.text for query in drafts.queries]


def yes(query, **more):
    return {"query": query, "should_trigger": True, **more}


def all_yes(prompt):
    return json.dumps([{"number": number, "label": True} for number in range(1, 9)])


@slow
@pytest.mark.parametrize(
    "reply",
    [
        f"[{ROW}]",
        f"Here they are:\n{ROW}\nEnjoy!",
        f'{{"queries": [{ROW}, 7]}}',
        f'[{ROW}, {{"query": "cut sho',
        f'<queries>\n[{ROW}, {{"should_trigger": true, "query": "cut sho',
        '{"prompt": " tidy it ", "should_trigger": "Yes", "group": "tidy-up"}',
        '[{"text": "tidy it", "should_trigger": true, "group": "tidy-up", "files": null}]',
        f'[{ROW}, {{"query": "...", "should_trigger": true}}, {{"query": "no label"}}]',
        f'[{ROW}, {{"query": "clear \\u001b[2J", "should_trigger": true}}]',
        f"<queries>\n{ITEM}\n<item>\n<query>no label</query>\n</item>\n</queries>",
        f"<queries>\n<item>\n<why>a stray tag</why>\n</item>\n{ITEM}\n</queries>",
        f"<queries>\n{ITEM}\n<item>\n<query>cut sho",
        *(ITEM.replace("<files></files>", none) for none in ("", "<files />", "<files>none</files>")),
    ],
)
def test_whole_labelled_rows_are_read_from_any_wrapping(drafter, reply):
    [query] = drafter(reply, all_yes).round(1, 5, 0).queries
    assert (query.text, query.should_trigger, query.group[:8]) == ("tidy it", True, "tidy-up-")


@slow
@pytest.mark.parametrize("reply", [f"{ROW}\n{OTHER}", f"<queries>\n{ROW}\n{OTHER}\n</queries>"])
def test_rows_may_come_one_to_a_line(drafter, reply):
    assert texts(drafter(reply, all_yes).round(1, 5, 0)) == ["tidy it", "sweep up"]


@slow
def test_a_round_makes_two_calls_and_keeps_only_drafts_that_get_their_label_twice(drafter):
    rows = drafted_rows(12)
    rows[0]["second"], rows[1]["second"] = False, "unsure"
    own = drafter(rows)
    drafts = own.round(1, 5, 5)
    assert (texts(drafts), drafts.dropped) == ([row["query"] for row in rows[2:10]], 2)
    assert all(query.unreviewed and not query.side for query in drafts.queries)
    assert "dropped 2 whose label" in own.runner.monitor.said
    assert len(prompts(own)) == rounds_workload(own.writer, 1).likely


@slow
def test_the_second_labelling_cannot_tell_the_first(drafter, tmp_path):
    rows = sorted(drafted_rows(10), key=lambda row: row["should_trigger"])
    failures = [TrainResult("balance the March books", True, False)]
    one = drafter(rows)
    one.round(1, 5, 5, failures=failures)
    other = drafter([{**row, "should_trigger": not row["should_trigger"]} for row in reversed(rows)], fresh=True)
    other.round(2, 5, 5)
    assert prompts(one)[1] == prompts(other)[1] and is_labelling(prompts(one)[1])
    assert re.findall(r"\d+\. (.*)", field_of(prompts(one)[1], "requests")) != [row["query"] for row in rows]


@slow
def test_only_train_steers_a_round_and_known_queries_only_drop_repeats(drafter):
    train = [Query(text="total the April ledger", should_trigger=True, group="april")]
    held_out = [
        Query(text="Merge our invoices!", should_trigger=True, group="secret"),
        Query(text="please shrink our invoices", should_trigger=True, group="need-4"),
    ]
    steering = {"train": train, "failures": [TrainResult("balance the March books", True, False, "answered unaided")]}
    own, blind = drafter(drafted_rows(10)), drafter(drafted_rows(10), fresh=True)
    drafts = own.round(1, 5, 0, known=train + held_out, **steering)
    blind.round(1, 5, 0, **steering)
    assert texts(drafts) == ["mirror our invoices", "verify our invoices", "index our invoices"]
    assert "need-4" not in {query.group for query in drafts.queries}
    assert prompts(own)[0] == prompts(blind)[0]
    assert "Missed: balance the March books (the agent answered unaided)" in field_of(prompts(own)[0], "failures")
    assert "total the April ledger" in field_of(prompts(own)[0], "covered")
    assert not re.search("merge our|shrink our|secret", "".join(prompts(own)), re.IGNORECASE)


@slow
def test_a_round_of_repeats_is_empty_and_not_asked_again(drafter):
    own = drafter(drafted_rows(1))
    assert own.round(1, 1, 0, known=[Query(text="merge our invoices", should_trigger=True)]).queries == ()
    assert len(prompts(own)) == 1


@slow
@pytest.mark.parametrize("replies", [(drafted_rows(8),), ("No.",), (drafted_reply(8), "No.")])
def test_a_round_is_replayed_for_nothing_even_if_it_failed_and_the_next_differs(drafter, replies):
    first = drafter(*replies)
    drafts = first.round(1, 4, 4)
    assert bool(drafts.queries) == ("gave no queries" not in first.runner.monitor.said) == ("No." not in replies)
    assert len(prompts(first)) <= rounds_workload(first.writer, 1).most
    again = drafter(drafted_rows(8))
    assert (again.round(1, 4, 4), prompts(again)) == (drafts, [])
    again.round(2, 4, 4)
    assert prompts(again)[0] != prompts(first)[0]


@slow
def test_a_draft_brings_its_files_or_names_the_users_and_is_otherwise_dropped(drafter, tmp_path):
    (tmp_path / "fixtures/evals").mkdir(parents=True)
    for name in ("stock.csv", "labels.json", "evals/set.json"):
        (tmp_path / "fixtures" / name).write_text("a,b")
    setup = Setup(fixtures=tmp_path / "fixtures", withheld=(tmp_path / "fixtures/labels.json",))
    page = "<ul>\n  <li>R&D</li>\n</ul>"
    rows = [
        yes("mend web/list.html", files={"web/list.html": page}),
        yes("count stock.csv and save it as totals.csv"),
        yes("dedupe people.csv"),
        yes("tidy the notes", files={"../notes.txt": "x"}),
    ]
    own = drafter(rows, setup=setup)
    brought, named = own.round(1, 4, 0).queries
    assert (brought.files_by_path["web/list.html"].read_text(), named.files) == (f"{page}\n", ())
    assert [file for file in tmp_path.glob("workspace/files/**/*") if file.is_file()] == list(brought.files)
    assert field_of(prompts(own)[0], "folder").splitlines()[2:] == ["stock.csv"]
    assert "1 that named a file which a trial would not have; 1 with a file" in own.runner.monitor.said


@pytest.mark.parametrize(
    "name",
    [
        *("../a.txt", "/etc/a.txt", "a/../../b.txt", "C:/a.txt", "a\\b.txt", "~/a.txt", "", "a/", "a\n", "a" * 300),
        *(".git/config", "sub/.git/config", "bare/HEAD", ".env", ".mcp.json", ".claude/settings.json", "opencode.json"),
        *("CLAUDE.md", "docs/agents.md", "GEMINI.md.", "x.instructions.md", "tools/mine/SKILL.md", ".github/hooks/a"),
    ],
)
def test_a_file_may_not_leave_the_folder_or_instruct_a_client(name):
    assert not may_bring({name: b"x"}, Setup())


@slow
def test_files_are_few_and_small_and_replace_nothing(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.py").write_text("pass")
    setup = Setup()
    setup = replace(setup, project=copy_project(tmp_path, (), setup.snapshot))
    assert may_bring(dict.fromkeys(["src/Übersicht 2.csv", ".github/workflows/ci.yml", "Makefile"], b"x"), setup)
    for names in (["src/main.py"], ["src"], ["src/main.py/a"], ["a", "A/b"], list("abcd")):
        assert not may_bring(dict.fromkeys(names, b"x"), setup), names
    assert not may_bring({"a": b"x" * 5000}, setup)


@slow
def test_a_large_draft_comes_in_batches_with_even_labels_and_no_query_steers_it(drafter):
    own = drafter(drafted_rows(60))
    queries = own.for_set(30).queries
    assert len({query.text for query in queries}) == 30 and sum(query.should_trigger for query in queries) == 15
    first, _, second, _ = prompts(own)
    assert "12 with the label yes" in first and "need-19" in second
    assert not any(query.text in first + second for query in queries)


@slow
def test_a_set_is_topped_up_where_labels_were_doubted(drafter):
    rows = [{**row, "second": "unsure"} if place < 4 else row for place, row in enumerate(drafted_rows(12))]
    drafts = drafter(rows).for_set(4)
    assert (texts(drafts), drafts.dropped) == ([row["query"] for row in rows[4:8]], 4)


@slow
def test_a_writer_that_cannot_label_still_gives_a_set_and_the_user_is_told(drafter):
    own = drafter(drafted_reply(8))
    assert len(own.for_set(4).queries) == 4
    assert "could not be labelled again" in own.runner.monitor.said


@slow
def test_a_draft_supplies_the_label_that_the_set_lacks_and_repeats_nothing(drafter):
    known = [Query(text=f"{row['query'].upper()}!", should_trigger=True, group="old") for row in drafted_rows(6)[:5]]
    known.append(Query(text="another thing", should_trigger=True, group="Need-5"))
    drafts = drafter(drafted_rows(20)).for_set(4, known)
    assert texts(drafts) == [row["query"] for row in drafted_rows(12)[5::2]]
    assert not any(query.should_trigger for query in drafts.queries)
    assert not {"old", "need-5"} & {query.group for query in drafts.queries}


@slow
@pytest.mark.parametrize("group", ["everything", "negative", None])
def test_a_draft_can_be_split_whatever_groups_the_model_gives(drafter, group):
    split = split_queries(drafter([{**row, "group": group} for row in drafted_rows(8)]).for_set(8).queries)
    assert {query.should_trigger for query in split.held_out} == {True, False}


@slow
def test_paraphrases_share_a_group_though_the_model_parts_them(drafter):
    queries = drafter([yes("please merge our invoices", group="other"), *drafted_rows(12)]).for_set(10).queries
    assert queries[0].group == queries[1].group != queries[2].group


@slow
def test_a_draft_that_cannot_be_split_is_refused_within_its_planned_calls_and_can_be_tried_again(drafter):
    own = drafter([{**row, "should_trigger": True} for row in drafted_rows(20)][::2])
    with pytest.raises(UnusableReply, match=r"0 distinct request.* should not trigger"):
        own.for_set(20)
    assert len(prompts(own)) <= draft_workload(own.writer, 20).most
    assert len(drafter(drafted_rows(20)).for_set(20).queries) == 20


@slow
def test_both_prompts_get_the_authors_whole_scope_and_the_first_the_language(drafter):
    body = "\n".join(f"Step {number} cleans ledgers." for number in range(400))
    skill = skill_value(description="Tidies tables. Not for charts.", body=body)
    own = drafter(drafted_rows(4), skill=skill, setup=Setup((skill, skill_value("plots", "Draws."))), language="Czech")
    own.for_set(4)
    drafting, labelling = prompts(own)
    assert all(part in each for part in (skill.description, body, "plots: Draws.") for each in (drafting, labelling))
    assert "in Czech" in field_of(drafting, "wanted")


@slow
def test_a_small_context_gets_short_prompts_and_is_asked_for_fewer_drafts(drafter, tmp_path):
    own = drafter(drafted_rows(20), skill=skill_value(body="Cleans the ledgers.\n" * 5000))
    own.runner.settings = QueriesSettings(skill=tmp_path, writer_context=4096)
    train = [Query(text=f"total ledger {number} " * 20, should_trigger=True) for number in range(100)]
    own.round(1, 10, 10, train=train, failures=[TrainResult(query.text, True, False) for query in train[:30]])
    drafting, labelling = (len(task.system + task.prompt) // 4 for task in own.writer.tasks)
    assert drafting < 4096 // 2 and labelling < 4096 * 3 // 4
    assert "7 with the label yes" in prompts(own)[0]


@slow
def test_boundary_queries_name_one_of_the_two_skills(drafter):
    names = ["third", "NOTES", "log"] * 4
    rows = [{**row, "expected_skill": name} for row, name in zip(drafted_rows(12), names, strict=True)]
    rows[1]["second"] = "log"
    drafts = drafter(rows, skill=skill_value("Notes")).for_boundary(skill_value("log"), 6)
    assert sorted(query.expected_skill for query in drafts.queries) == ["Notes"] * 3 + ["log"] * 3
    assert rows[1]["query"] not in texts(drafts)
