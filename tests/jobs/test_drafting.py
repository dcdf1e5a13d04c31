"""`optimize` on a skill that has no trigger set."""

import pytest

from optimizer.queries.load import load_trigger_set
from optimizer.queries.split import split_queries
from optimizer.skills.read import load_skill
from tests.support.drafted import drafted_rows, drafting_writer
from tests.support.topics import TopicClient


@pytest.fixture
def client(monkeypatch):
    scripted = TopicClient("scripted")
    scripted.replies = [drafting_writer(drafted_rows(20))]
    monkeypatch.setattr("optimizer.trials.choice.open_client", lambda *_: scripted)
    monkeypatch.setattr("optimizer.trials.choice.default_client", lambda: "scripted")
    return scripted


@pytest.mark.slow
def test_a_bare_skill_gets_a_set_that_splits_and_the_next_run_reads_it(cli, client, make_skill):
    command = make_skill(), "--client", "scripted", "--iterations", 1, "--json"
    plan = cli(*command, "--dry-run").json
    assert (plan["max_trials"], plan["max_writer_calls"] >= 1, client.prompts) == (1 + 20, True, [])
    first = cli(*command).json
    drafted = load_trigger_set(load_skill(command[0])).queries
    assert len(split_queries(drafted).held_out) == 8 and all(query.unreviewed for query in drafted)
    assert (cli(*command).json["split"], len(client.prompts)) == (first["split"], 2)


def test_without_consent_nothing_is_asked_or_written(cli, client, make_skill):
    folder = make_skill()
    ran = cli(folder)
    assert (ran.code, "Nothing was spent" in ran.err) == (2, True)
    assert not client.prompts and not (folder / "evals").exists()


def test_a_broken_set_is_reported_and_not_drafted_over(cli, client, make_skill):
    folder = make_skill(queries={})
    (folder / "evals/triggers.json").write_text('[{"query": "total it", "should_trigger": tr')
    ran = cli(folder, "--client", "scripted")
    assert (ran.code, "triggers.json" in ran.err, client.prompts) == (2, True, [])
