"""What a user of the `openai` client is told when the server, the address or the key is wrong."""

import socket

import pytest

from tests.support.api_trial import trial_on
from tests.support.harnesses.openai import HARNESS
from tests.support.ledger import NAME
from tests.support.places import contents
from tests.support.scripted.protocols import chat_completions
from tests.support.scripted.script import HttpError, loads_when
from tests.support.scripted.wire import stream

pytestmark = pytest.mark.slow  # The SDK takes seconds to import.

KEY = "sk-dummy-0123456789"


@pytest.fixture(autouse=True)
def connected(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)


@pytest.fixture
def skill(make_skill):
    return make_skill(queries={"Sum up": True, "A joke": False})


@pytest.fixture
def told(cli, skill):
    """The exit code of an `eval` that fails, and its message with the next step."""

    def run(*flags):
        ran = cli("eval", skill, *(flags or HARNESS.flags), "--json")
        return ran.code, f"{ran.json['error']['message']} {ran.json['error']['next_step']}"

    return run


@pytest.fixture
def no_connection(monkeypatch):
    """For a test in which the address is OpenAI's own, or unusable."""
    tried = []

    def refuse(address, *args, **kwargs):
        tried.append(address)
        raise ConnectionRefusedError

    monkeypatch.setattr(socket, "create_connection", refuse)
    yield
    assert tried == []


@pytest.mark.parametrize(
    ("status", "said", "cause", "next_step"),
    [
        (400, "library/gemma3:1b does not support tools", "cannot call tools", "Use a model that can call tools"),
        (500, "tools param requires --jinja flag", "cannot call tools", "llama-server needs --jinja"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice', "cannot call tools", "--tool-call-parser"),
        (404, "No endpoints found that support tool use.", "cannot call tools", "can still be the --writer"),
        (400, "Function tools with reasoning_effort are not supported for it", "reasoning off", "effort=none"),
        (400, "This model's maximum context length is 4096 tokens.", "too long", "--max-model-len"),
        (400, "the request exceeds the available context size", "too long", "--ctx-size"),
        (429, "insufficient_quota", "no credit", "Add credit"),
        (402, "Payment required", "no credit", "Add credit"),
        (401, "Bad key. Settings: context_window_fallbacks=None", "auth", "Set OPENAI_API_KEY"),
        (400, "content_filter", "refusal", "Reword"),
        (404, "model 'scripted:8b' not found", "not found", "offers scripted:8b, another:70b"),
    ],
)
def test_a_refusal_that_would_come_again_costs_one_request_and_has_its_next_step(
    server, told, status, said, cause, next_step
):
    server.script = lambda request: HttpError(status, said)
    code, message = told()
    assert (code, len(server.requests)) == (3, 1)
    assert cause in message
    assert next_step in message


def test_an_error_in_the_middle_of_a_stream_keeps_its_kind(tmp_path, monkeypatch):
    chunks = [{"choices": [{"delta": {"content": "I"}}]}, {"error": {"message": "Slow down", "code": 429}}]
    monkeypatch.setattr(chat_completions, "respond", lambda request, steps: stream(chunks))
    assert trial_on(HARNESS, tmp_path)().failure.cause == "rate limit: HTTP 429: Slow down"


def test_a_server_that_is_not_running_is_named(told, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        HARNESS.connect(url, monkeypatch)
        code, message = told()
    assert code == 3
    assert f"The connection to {url}/v1 failed" in message
    assert "Check that the server is running" in message


def test_an_address_without_its_ending_is_pointed_out(server, told, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script = lambda request: HttpError(404, "404 page not found")
    assert "usually ends in /v1" in told()[1]


def test_with_no_model_it_names_those_of_the_server(server, told):
    code, message = told("--client", "openai")
    assert (code, server.requests) == (2, [])
    assert f"as in openai:MODEL. {server.url}/v1 offers another:70b, scripted:8b." in message


@pytest.mark.parametrize(("spec", "exit_code"), [("openai:gpt", 3), ("openai", 2)])
def test_with_no_key_and_no_address_nothing_is_sent(told, monkeypatch, no_connection, spec, exit_code):
    monkeypatch.delenv("OPENAI_BASE_URL")
    code, message = told("--client", spec)
    assert (code, "OPENAI_API_KEY" in message, "OPENAI_BASE_URL" in message) == (exit_code, True, True)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OPENAI_BASE_URL", "localhost:11434/v1"),
        ("OPENAI_BASE_URL", ""),
        ("OPENAI_BASE_URL", " "),
        ("OPENAI_BASE_URL", f"http://me:{KEY}/v1"),
        ("OPENAI_API_KEY", f"{KEY}\nmore"),
        ("OPENAI_API_KEY", f"“{KEY}”"),
    ],
)
def test_an_unusable_variable_is_named_and_not_quoted(told, monkeypatch, no_connection, variable, value):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv(variable, value)
    code, message = told()
    assert (code, message.split()[0], KEY in message) == (2, variable, False)


def test_the_key_reaches_the_server_and_no_output_or_file(cli, server, skill, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    healthy = loads_when(NAME, lambda request: True)
    server.script = lambda request: (
        HttpError(403, f"{KEY} may not joke") if "joke" in request.query else healthy(request)
    )
    ran = cli("eval", skill, *HARNESS.flags, "--runs", 1, "--verbose")
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    stored = repr(contents(tmp_path))
    assert "*** may not joke" in stored
    assert KEY not in stored + ran.out + ran.err


def test_no_option_or_file_of_a_project_sends_the_key_elsewhere(cli, server, skill, told, tmp_path, monkeypatch):
    elsewhere = f"{server.url}/elsewhere"
    assert "has no option 'base_url'" in told(*HARNESS.flags, "--client-option", f"base_url={elsewhere}")[1]

    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={elsewhere}")
    settings = tmp_path / "optimize-description.toml"
    settings.write_text(f'client = "{HARNESS.spec}"\nclient-option = ["base_url={elsewhere}"]')
    assert (told("--yes")[0], server.requests) == (2, [])

    settings.write_text(f'client = "{HARNESS.spec}"')
    server.script = loads_when(NAME, lambda request: True)
    assert cli("eval", skill, "--yes", "--json").json["results"][0]["client"]["evidence"] == "api"
    assert {request.path for request in server.requests} == {"/v1/chat/completions"}
