"""Reviewing drafted failures and real requests in the app."""

import pytest
from playwright.sync_api import expect

from tests.support.pages import click, read
from tests.support.places import write_files
from tests.support.sessions import StoredSession

QUERIES = {"sum the books": True, "bake a cake": False, "total the accounts": True, "walk the dog": False}


def test_the_service_offers_no_real_request_unless_it_was_started_so(routes, make_skill, tmp_path):
    skill = make_skill("ledger", parent=tmp_path / "root")
    StoredSession().asks("how did we do").says().invokes("ledger").save()
    offers = routes.get("/api/offers", params={"skill": "ledger"}).json()
    assert (offers["is_allowed"], offers["cards"]) == (False, [])
    answer = {"skill": "ledger", "id": "0", "accept": True, "text": "how did we do", "should_trigger": True}
    assert routes.post("/api/offers", json=answer).status_code == 403
    assert routes.post("/api/runs", json={"kind": "usage"}).status_code == 422
    assert not (skill / "evals").exists()


@pytest.mark.slow
def test_real_requests_and_drafted_failures_are_reviewed(open_app, make_skill, cli, tmp_path):
    skill = make_skill("ledger", queries=QUERIES)
    session = StoredSession().asks("open /home/maria/books.csv").says("<b>Shall I</b> total it?").asks("yes please")
    session.says().invokes("ledger").save()
    StoredSession().asks("what did we spend").loads("ledger").save()
    page, server = open_app("--allow-usage")
    page.goto(f"{server.url}/#/skill?path=ledger")
    click(page, "Real requests")
    first, second = (page.get_by_role("region", name=f"Request {number} of 2") for number in (1, 2))
    expect(first).to_contain_text("Assistant: <b>Shall I</b> total it?")
    expect(first).to_contain_text("This looks like a personal path: /home/maria")
    click(first, "Hide private parts", "button")
    expect(first).not_to_contain_text("maria")
    click(first, "Accept", "button")
    expect(first).to_contain_text("Added to ledger/evals/real-queries.json")
    click(second, "Drop", "button")
    expect(second).to_contain_text("Dropped for good")
    [row] = read(skill / "evals/real-queries.json")
    assert (row["query"], row["history"][0]["content"], row["real"]) == ("yes please", "open ~/books.csv", True)
    page.reload()
    expect(page.get_by_text("Nothing to review")).to_be_visible()

    result = cli("optimize", skill, "--client", "offline", "--iterations", 1, "--json").json
    run_dir = tmp_path / result["run_dir"]
    drafts = [{"query": "close the year", "should_trigger": True, "labelled_by": "model", "reviewed": False}]
    result["failures_file"] = str(run_dir / "drafted-failures.json")
    write_files(run_dir, {"drafted-failures.json": drafts, "result.json": result})
    [run] = server.http.get("/api/runs").json()["runs"]
    page.goto(f"{server.url}/#/run?id={run['id']}")
    click(page, "Review the drafted queries that it failed")
    page.get_by_label("Label").select_option("false")
    click(page, "Accept", "button")
    expect(page.get_by_text("Added to ledger/evals/drafted-queries.json")).to_be_visible()
    assert read(skill / "evals/drafted-queries.json") == [
        {"query": "close the year", "should_trigger": False, "labelled_by": "user", "reviewed": True}
    ]
