import pytest

from optimizer.base.errors import InputError
from optimizer.jobs.drafting import trigger_set_or_draft
from optimizer.queries.split import split_queries
from optimizer.skills.read import load_skill
from tests.support.drafted import drafted_reply
from tests.support.replying import ReplyingClient, runner_for


def offer(folder, client, approve):
    return trigger_set_or_draft(load_skill(folder), (), client, runner_for(client, folder.parent), approve=approve)


def refuse(queries, calls):
    raise InputError("No consent.")


@pytest.mark.slow
def test_a_bare_skill_gets_a_set_that_splits_and_the_next_run_reads_it(make_skill):
    folder, client, plans = make_skill(), ReplyingClient(drafted_reply(20)), []
    drafted = offer(folder, client, lambda queries, calls: plans.append((queries, calls >= 1, len(client.tasks))))
    assert plans == [(20, True, 0)]
    assert len(split_queries(drafted.queries).held_out) == 8 and all(query.unreviewed for query in drafted.queries)
    assert offer(folder, client, refuse) == drafted and len(client.tasks) == 1


def test_without_consent_nothing_is_asked_or_written(make_skill):
    folder, client = make_skill(), ReplyingClient(drafted_reply(20))
    with pytest.raises(InputError, match="No consent"):
        offer(folder, client, refuse)
    assert not client.tasks and not (folder / "evals").exists()


def test_a_broken_set_is_reported_and_not_drafted_over(make_skill):
    folder = make_skill(queries={})
    (folder / "evals/triggers.json").write_text('[{"query": "total it", "should_trigger": tr')
    with pytest.raises(InputError, match=r"triggers\.json"):
        offer(folder, ReplyingClient(drafted_reply(20)), refuse)
