from pathlib import Path

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.events import Failed, Finished, Load
from optimizer.clients.offline import create
from optimizer.clients.protocol import StagedSkill, Task

NOWHERE = Path("not-on-disk")
BILLING = ("billing", "Create and send invoices to customers, and chase late payments.")
MAIL = ("mail", "Send email to customers.")


def events(prompt, *skills, kind="trigger"):
    staged = tuple(StagedSkill(name, description, NOWHERE) for name, description in skills)
    task = Task(kind=kind, prompt=prompt, folder=NOWHERE, scratch=NOWHERE, skills=staged)
    return list(create(None, {}).events(task, spawn=None))


def loads(prompt, *skills):
    *loaded, last = events(prompt, *skills)
    assert last == Finished()
    return [load.skill for load in loaded]


def test_a_load_says_that_it_is_an_estimate():
    info = create(None, {}).info
    assert (info.evidence, info.paid) == ("offline", False)
    assert events("send an invoice", BILLING) == [Load("billing", "estimate"), Finished()]


def test_nothing_loads_for_an_unrelated_query_or_an_empty_catalog():
    assert loads("why is my sourdough flat", BILLING, MAIL) == []
    assert loads("send an invoice") == []


def test_a_clearly_better_neighbour_takes_the_query():
    query = "create an invoice, send it to the customer and chase the late payment"
    assert loads(query, MAIL) == ["mail"]
    assert loads(query, MAIL, BILLING) == ["billing"]


def test_close_rivals_both_load_and_the_better_comes_first():
    wordier = ("accounts", BILLING[1] + " Handles refunds.")
    assert loads("send an invoice", wordier, BILLING) == ["billing", "accounts"]


def test_a_new_description_under_the_same_name_is_scored_anew():
    assert loads("send an invoice", BILLING) == ["billing"]
    assert loads("send an invoice", ("billing", "Bakes bread.")) == []


@pytest.mark.parametrize("kind", ["complete", "run"])
def test_work_that_needs_a_model_is_rejected(kind):
    [failure] = events("send an invoice", BILLING, kind=kind)
    assert isinstance(failure, Failed)
    assert failure.kind == "rejected"


@pytest.mark.parametrize(("model", "options", "named"), [("large", {}, "large"), (None, {"effort": "high"}, "effort")])
def test_a_model_or_option_is_refused_and_not_ignored(model, options, named):
    with pytest.raises(InputError, match=named):
        create(model, options)
