"""The app in a real browser, and its routes in this process."""

import os
import shutil
from contextlib import ExitStack

import pytest

from tests.support.environment import bare_environment
from tests.support.harness import REQUIRED
from tests.support.quality import contains, with_cases, worker
from tests.support.served import ServedHere

# Found on import, since each test's environment is built from nothing.
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE_FLAGS = """
    --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
    --disable-sync
""".split()  # noqa: SIM905
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        (pytest.fail if REQUIRED else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    environment = bare_environment(tmp_path_factory.mktemp("browser"), tmp_path_factory.getbasetemp())
    environment["PATH"] = os.defpath  # Debian's launcher is a shell script.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS, env=environment)


@pytest.fixture
def open_app(browser, tmp_path):
    """Serve `tmp_path`, and open the printed link. A script error, or a reply from elsewhere, fails the test."""
    faults = []
    with ExitStack() as stack:

        def opened(*flags):
            server = stack.enter_context(ServedHere(tmp_path, *flags))
            page = stack.enter_context(browser.new_context()).new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", lambda error: faults.append(error.message))
            page.on("response", lambda reply: reply.url.startswith(server.url) or faults.append(reply.url))
            page.goto(server.link)
            page.get_by_role("heading", name="Skills", exact=True).wait_for()
            return page, server

        yield opened
    assert not faults


@pytest.fixture
def routes(tmp_path):
    """A client of a service on `tmp_path/root`, in this process."""
    from fastapi.testclient import TestClient

    from optimizer.server.app import create_app
    from optimizer.server.settings import ServeSettings

    (tmp_path / "root").mkdir(exist_ok=True)
    app = create_app(ServeSettings(root=tmp_path / "root"), "token")
    with TestClient(app, base_url="http://localhost", headers={"Authorization": "Bearer token"}) as client:
        yield client


@pytest.fixture
def run_quality(cli, agent):
    """Store an iteration with the command line. `work(request, body)` is the agent, and a case passes on "tidy"."""

    def run(skill, work, prompts=("Sum the ledger",), runs=1):
        cases = [{"id": n, "prompt": text, "assertions": [contains("tidy")]} for n, text in enumerate(prompts, 1)]
        agent.script = worker(work)
        ran = cli("quality", with_cases(skill, *cases), "--client", agent.spec, "--runs", runs, "--fresh", "--json")
        assert ran.code == 0, ran.err
        return ran.json

    return run
