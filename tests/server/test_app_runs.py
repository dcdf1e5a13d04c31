"""Starting runs from the app, and reading them there."""

import json
import re
import threading
from unittest import mock

import pytest
from playwright.sync_api import expect
from pydantic import TypeAdapter

from optimizer import api
from optimizer.base.monitor import Plan
from optimizer.base.workspace import Workspace
from optimizer.jobs.settings import QueriesSettings, StatusSettings
from optimizer.queries.paths import CentralPath
from optimizer.server.admission import admit, capped
from optimizer.server.advice import in_app_words
from optimizer.server.errors import Forbidden
from optimizer.server.requests import AnyRequest
from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings
from optimizer.skills.read import load_skill
from optimizer.trials.journal import Journal
from optimizer.trials.session import Session
from tests.batch.conftest import client, make_tree, run  # noqa: F401
from tests.support.agent import loads_when
from tests.support.harness import all_harnesses
from tests.support.pages import click
from tests.support.places import write_files
from tests.support.quality import contains, with_cases, worker
from tests.support.scripted import script
from tests.support.scripted.server import ScriptedServer
from tests.support.served import until

FILE = "optimize-description.toml"
QUERIES = {"sum the ledger": True, "bake a cake": False}


def settings_shown(page):
    page.locator(".facts").wait_for()
    return dict(zip(*(page.locator(f".facts {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))


def admitted(root, **request):
    given = TypeAdapter(AnyRequest).validate_python({"kind": "eval", **request}).given()
    return admit(given, {}, Root(root), ServeSettings())


@pytest.mark.slow
def test_a_run_on_real_claude_code_takes_its_client_and_queries_from_the_settings_file(
    open_app, make_skill, tmp_path, monkeypatch
):
    make_skill("ledger", parent=tmp_path / "skills")
    rows = [{"ask": text, "should_trigger": label} for text, label in QUERIES.items()]
    toml = 'client = "claude-code"\nqueries = "central"\ncolumn = ["query=ask"]\nruns = 1'
    write_files(tmp_path, {FILE: toml, "central/ledger.json": json.dumps(rows)})
    with ScriptedServer(script.loads_when("ledger", lambda request: False)) as model:
        all_harnesses()["claude-code"].connect(model.url, monkeypatch)
        page, server = open_app("--client", "offline")
        page.goto(f"{server.url}/#/start?path=skills/ledger")
        expect(page.get_by_text("At most 3 paid trials on claude-code")).to_be_visible()
        assert not model.requests
        click(page, "Start", "button")
        expect(page.frame_locator("iframe").get_by_role("row", name="sum the ledger")).to_contain_text("pass 1/1")
    assert {request.query for request in model.requests} >= set(QUERIES)
    assert settings_shown(page)["Queries"] == f"central from {FILE}"
    click(page, "Runs")
    expect(page.get_by_role("listitem")).to_contain_text("It missed 0 of 1, falsely took 0 of 1.")


@pytest.mark.slow
def test_a_run_keeps_to_its_plan_is_not_started_twice_and_starts_again_as_it_was(open_app, make_skill, agent, tmp_path):
    for name in ("ledger", "other"):
        make_skill(name, queries=QUERIES, parent=tmp_path / "skills")
    write_files(tmp_path, {"project/notes.txt": "A project."})
    held, answer = threading.Event(), loads_when(lambda query, skill: "ledger" in query, usage={"usd": 0.01})
    agent.script = lambda request: ("cake" in request["query"] and held.wait(300), answer(request))[1]
    page, server = open_app("--client", "offline", "--client", agent.spec, "--workers", 1)

    page.goto(f"{server.url}/#/start?path=skills/ledger")
    page.get_by_role("combobox", name="Client").select_option(agent.spec)
    for label, value in {"Model": "small", "Repeats": "1", "Limit in USD": "0.5"}.items():
        page.get_by_role("textbox" if label == "Model" else "spinbutton", name=label, exact=True).fill(value)
    page.get_by_label("Project folder").fill("project")
    page.get_by_label("Install the siblings too").uncheck()
    page.reload()
    form = page.url
    expect(page.get_by_text("At most 3 paid trials")).to_be_visible()
    make_skill("ledger", queries=QUERIES | {"sum it again": True}, parent=tmp_path / "skills")
    click(page, "Start", "button")
    expect(page.get_by_role("alert")).to_contain_text("more than the plan that you agreed to")
    expect(page.get_by_text("At most 4 paid trials")).to_be_visible()
    assert not agent.requests
    try:
        click(page, "Start again", "button")
        expect(page.get_by_role("status")).to_contain_text("2 of 3")
        running = page.url
        assert settings_shown(page) == {
            "Client": agent.spec,
            "Model": "small",
            "Limit in USD": "0.5",
            "Project folder": "project",
            "Install the siblings too": "no",
            "Repeats": "1",
        }
        page.goto(form)
        expect(page.get_by_text("An equal run is already")).to_be_visible()
        with page.expect_response("**/api/start"):
            click(page, "Start", "button")
        click(page, "Open that run")
        expect(page).to_have_url(running)
        first, second = (each.request for each in server.service.queue.jobs.values())
        server.http.post(f"/api/runs/{server.submit(**first)}/cancel")  # A program may still queue an equal one.
        click(page, "Cancel", "button")
        expect(page.get_by_text("The journal already has")).to_be_visible()
        expect(page.get_by_text("Your limit is $0.50. This server stops any run at 2,000 trials.")).to_be_visible()
    finally:
        held.set()
    click(page, "Start again", "button")
    expect(page.get_by_role("heading", name="Report")).to_be_visible()
    assert [each.request for each in server.service.queue.jobs.values()] == [first] * 4
    assert [trial["query"] for trial in agent.trials].count("sum the ledger") == 1
    assert first == second
    click(page, "Change the settings")
    expect(page.get_by_label("Limit in USD")).to_have_value("0.5")
    expect(page.get_by_label("Install the siblings too")).not_to_be_checked()

    with page.expect_request(lambda sent: sent.url.endswith("/plan") and "catalog" in sent.post_data) as planned:
        page.goto(f"{server.url}/#/start?folder=skills&pair=other,ledger&fix=1")
    assert [planned.value.post_data_json[key] for key in ("skill", "pair", "fix")] == ["skills", ["other,ledger"], True]
    click(page, "Skills")
    click(page, "Choose all that match", "button")
    click(page, "Measure these")
    page.get_by_label("All of them").uncheck()
    expect(page.get_by_text("Choose a skill, and correct")).to_be_visible()
    page.get_by_label("All of them").check()
    page.get_by_label("Limit in USD").fill("0.7")
    click(page, "Start", "button")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Measure several skills")
    expect(page.locator(".next").get_by_role("link")).to_have_attribute("href", re.compile("max_cost=0.7"))
    click(page, "other")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Measure: other")
    assert list(tmp_path.glob("skills/other-workspace/runs/*/result.json"))


@pytest.mark.slow
def test_stored_runs_show_their_verdict_and_advice_that_names_buttons(
    open_app,
    run,  # noqa: F811
    make_tree,  # noqa: F811
    make_skill,
    cli,
    agent,
    tmp_path,
):
    tree = make_tree(tmp_path / "skills")
    before = load_skill(tree / "fruit").description
    batch = run("optimize", tree).json
    ledger = make_skill("ledger", queries=QUERIES)
    assert cli("eval", ledger, "--client", "offline", "--no-siblings").code == 0
    case = {"prompt": "Sum it", "assertions": [contains("tidy"), {"type": "script", "path": "check.sh"}]}
    agent.script = worker(lambda request, body: "tidy")
    with_cases(ledger, case, files={"check.sh": "exit 0"})
    unchecked = cli("quality", ledger, "--client", agent.spec, "--runs", 1, "--no-checkers", "--json").json
    assert {"unscored", "checkers_off"} & {flag["code"] for flag in unchecked["flags"]} == {"checkers_off"}
    gate = cli("check", ledger, "--client", agent.spec, "--runs", 1, "--quality", "--no-checkers", "--update-baseline")
    assert gate.code == 3
    page, server = open_app()

    def listed(title):
        click(page, "Runs")
        return page.get_by_role("listitem").filter(has_text=title)

    expect(listed("Optimize: fruit").locator(".tag")).to_have_text(["likely", "not applied"])
    click(page, "Optimize several skills: skills")
    expect(page.get_by_role("row", name="fruit").first).to_contain_text("likely")
    page.set_viewport_size({"width": 320, "height": 700})
    assert page.locator(".scroll:has(table)").first.evaluate("box => box.scrollWidth <= box.clientWidth")
    expect(page.locator(".next")).to_have_text("Next: To write them: use the “Apply” button.")
    expect(page.get_by_text("does not record its limits")).to_be_visible()
    expect(page.get_by_role("button", name="Start again")).to_have_count(0)
    click(page, "Apply", "button")
    expect(page.locator(".next")).to_contain_text("the “Undo” button")
    assert load_skill(tree / "fruit").description != before
    expect(listed("Optimize: fruit").locator(".tag")).to_have_text(["likely", "applied"])
    cli("apply", batch["run_dir"], "--undo")
    page.reload()
    expect(listed("several skills:").locator(".tag").last).to_have_text("undone")

    expect(listed("Output quality").locator(".tag")).to_have_text(["checkers off"])
    click(page, "Output quality: ledger")
    page.get_by_text("Show the scores").click()
    expect(page.locator(".next")).to_contain_text("serve --allow-checkers")
    expect(page.frame_locator("iframe").locator("body")).not_to_contain_text("failed")

    expect(listed("Regression check").locator(".tag")).to_have_text(["checkers off"])
    click(page, "Regression check: ledger")
    expect(page.frame_locator("iframe").locator("main")).to_contain_text("serve --allow-checkers")

    listed("Measure: ledger").get_by_role("link").click()
    report = page.frame_locator("iframe").locator("main")
    expect(report).to_contain_text("queries SKILL --draft 20 (in a terminal)")
    expect(page.locator(".next")).not_to_contain_text("--")
    click(page, "Measure")
    expect(page.get_by_label("Install the siblings too")).not_to_be_checked()
    expect(page.get_by_role("combobox", name="Client")).to_have_value("claude-code")
    expect(page.get_by_role("alert")).to_contain_text("choose another “Client”")
    refused = server.http.post("/api/plan", json={"kind": "eval", "skill": "ledger", "client": "claude-code"})
    assert "choose another --client" in refused.json()["error"]["next_step"]

    (tmp_path / FILE).write_text("runs = [")
    page.goto(f"{server.url}/#/start?path=ledger")
    expect(page.get_by_role("alert")).to_contain_text("is not valid TOML")
    assert "--isolated" in cli("eval", ledger).err
    refused = server.http.post("/api/plan", json={"kind": "eval", "skill": "ledger", "settings_file": True})
    assert "--isolated" not in refused.text
    page.get_by_label("Ignore the settings file").check()
    expect(page.get_by_role("button", name="Start", exact=True)).to_be_enabled()
    assert "/api/" not in page.request.get(f"{server.url}/api/runs/none").text()

    (tmp_path / FILE).unlink()
    assert cli("eval", ledger, "--client", "offline", "--description", "Sums.").code == 0
    expect(listed("Measure: ledger").first.locator(".tag")).to_have_text(["a text that was only tried", "done"])


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Pass --project /a/b to include them.", "Set “Project folder” to /a/b to include them."),
        ("If it changed, pass --fresh.", "If it changed, tick “Fresh”."),
        ("Pass --budget CHARS, or raise --runs.", "Set “Budget”, or raise “Repeats”."),
        ("Run the same command again, or with --wait.", "Press “Start again”, or with --wait (in a terminal)."),
        ("`optimize-description queries SKILL` lists them.", "The “Queries” tab lists them."),
        ("`inspect a` shows it.", "`inspect a` (in a terminal) shows it."),
        ("Or pass --accept NAME,NAME.", "Or press “Accept” beside it on the Catalog page."),
        ("`catalog --fix` rewrites them.", "A new “Routing” run (“Fix collisions” ticked) rewrites them."),
        ("Pass --client on the command line.", "Pass --client on the command line."),
        ("Pass --client local:FOLDER.", "Pass --client local:FOLDER (in a terminal)."),
        ("Search: optimize-description 'my skill'", "Search: start a new “Optimize” run."),
        (
            "See: optimize-description eval a --installed",
            "See: `optimize-description eval a --installed` (in a terminal).",
        ),
        ("It needs --jinja, `git log --runs` and '--model'.", "It needs --jinja, `git log --runs` and '--model'."),
    ],
)
def test_advice_names_a_control_or_says_that_it_is_for_a_terminal(written, shown):
    assert in_app_words(written) == shown


def test_a_request_reads_the_settings_file_only_if_it_asks_and_gains_no_rights_from_it(make_skill, tmp_path):
    make_skill("ledger", queries=QUERIES)
    (tmp_path / FILE).write_text('client = "codex"\nruns = 7\nmax-trials = 9000\nmax-cost = 50\njobs = 64')
    assert admitted(tmp_path, skill="ledger").runs == 3
    settings = admitted(tmp_path, skill="ledger", settings_file=True, max_cost=20)
    assert (settings.runs, settings.max_cost, settings.yes, "client" in settings.origins) == (7, 20, False, True)
    limited = capped(settings, ServeSettings(max_trials=10, max_cost=1, jobs=2))
    assert (limited.max_trials, limited.max_cost, limited.jobs) == (10, 1, 2)
    for line in ('client = "local"', 'model = "--settings"'):
        (tmp_path / FILE).write_text(line)
        with pytest.raises(Forbidden):
            admitted(tmp_path, skill="ledger", settings_file=True)


def test_a_batch_stays_in_the_served_folder_and_within_its_cap_after_a_restart(make_skill, tmp_path):
    root = tmp_path / "root"
    for name in ("ledger", "other"):
        make_skill(name, queries=QUERIES, parent=root)
        Journal(root / f"{name}-workspace", "", fresh=False).record("key", "codex", "trigger", Session())
    settings = admitted(root, skill=["."], jobs=1)
    assert (settings.workspace, settings.batch_workspace.is_relative_to(root)) == (None, True)
    assert capped(settings, ServeSettings(max_trials=10), [0]).max_trials == 10 - 2 - 1
    (root / "other-workspace/runs").symlink_to(tmp_path)
    for skills in (["ledger", "other"], ["ledger", ".."]):
        with pytest.raises(Forbidden):
            admitted(root, skill=skills)


def test_a_served_batch_is_ordered_without_reading_the_runs_outside_the_served_folder(cli, make_skill, tmp_path):
    root = tmp_path / "root"
    for name in ("ledger", "other"):
        make_skill(name, queries=QUERIES, parent=root)
    assert cli("catalog", root).code == 0
    with mock.patch.object(Workspace, "run_dirs", autospec=True, side_effect=Workspace.run_dirs) as listing:
        api.plan(admitted(root, skill=["."], client="offline"))
    assert {call.args[0].folder.is_relative_to(root) for call in listing.call_args_list} == {True}


@pytest.fixture
def own_skill(make_skill):
    """Ask for it before `routes`, which then serves this skill's own folder."""
    return make_skill("root", queries=QUERIES | {"sum it again": True, "fly a kite": False})


@pytest.mark.slow
def test_a_served_skill_has_its_runs_summed_up_wherever_they_are_stored(own_skill, routes, cli, tmp_path):
    def rows():
        return routes.get("/api/runs").json()["runs"]

    def queued(**request):
        run_id = routes.post("/api/runs", json={"kind": "eval", "skill": ".", "client": "offline", **request}).json()
        return until(lambda: next((row for row in rows() if row["id"] == run_id["id"] and row["run_dir"]), None))

    beside = {"kind": "eval", "skill": ".", "client": "offline", "workspace": "../root-workspace"}
    assert routes.post("/api/runs", json=beside).status_code == 403
    inside = queued(sample=2)
    assert inside["run_dir"].startswith(".optimize-description/")
    assert (inside["headline"].startswith("It missed"), inside["aside"]) == (True, "sample")
    assert list(tmp_path.glob("root*")) == [own_skill]

    other = tmp_path / "other.json"
    other.write_text((own_skill / "evals/triggers.json").read_text().replace("cake", "pie"))
    assert cli("eval", own_skill, "--client", "offline", "--queries", other).code == 0
    assert queued(**beside)["run_dir"].startswith("../root-workspace/runs/")
    assert [row["aside"] for row in rows()] == [None, "other_set", "sample"]


@pytest.mark.slow
def test_a_run_stops_if_the_settings_file_changes_its_limit_or_model_after_the_plan(own_skill, routes):
    request = {"kind": "eval", "skill": ".", "client": "offline", "settings_file": True}
    planned = {"request": request, "plan": Plan.free("eval").model_dump()}
    for before, after in (("max-trials = 5", ""), ('model = "small"', 'model = "large"'), ("runs = 1", "runs = 2")):
        (own_skill / FILE).write_text(before)
        terms = routes.post("/api/plan/words", json=planned).json()["terms"]
        (own_skill / FILE).write_text(after)
        address = f"/api/runs/{routes.post('/api/start', json=planned | {'terms': terms}).json()['id']}"
        assert "event: end" in routes.get(f"{address}/events").text
        assert ("has changed since you agreed" in routes.get(address).text) == ("runs" not in before)


def test_pages_get_the_settings_file_of_the_served_folder_and_no_other(routes, make_skill, tmp_path):
    service, root = routes.app.state.service, tmp_path / "root"
    skill, file = make_skill("ledger", parent=root / "skills"), root / FILE
    write_files(tmp_path, {file.name: 'exclude = "ledger"', "root/central/ledger.json": "[]"})
    assert not service.settings_for(StatusSettings, root).origins
    file.symlink_to(tmp_path / file.name)
    assert not service.settings_for(StatusSettings, root).origins

    file.unlink()
    file.write_text('queries = "central"\ncolumn = ["query=ask"]\n[catalog]\naccept = ["b,a"]')
    status = service.settings_for(StatusSettings, root, listing=False)
    assert (status.paths, status.accept, status.listing, status.within) == ((root,), (("a", "b"),), False, root)
    own = service.settings_for(QueriesSettings, skill)
    assert (own.queries, own.column) == ((root / "central",), ("query=ask",))
    assert isinstance(own.queries[0], CentralPath)
    (root / "central/more.json").symlink_to(tmp_path / file.name)
    with pytest.raises(Forbidden):
        service.settings_for(QueriesSettings, skill)
