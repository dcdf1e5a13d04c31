"""Who gets in: the token, the browser's cookie, Host, Origin and the size of a body."""

import re

import pytest
from fastapi.testclient import TestClient

from optimizer.base.errors import InputError
from optimizer.server.app import create_app
from optimizer.server.settings import ServeSettings

TOKEN = "a-test-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
URL = "http://127.0.0.1:8765"
CANCEL = "/api/runs/none/cancel"  # Past the guard, it is a 404.
NESTED_ROW = b'{"kind": "eval", "skill": ".", "queries": [{"query": "q", "should_trigger": true, "a": %b}]}' % (
    b"[" * 280 + b"]" * 280
)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return create_app(ServeSettings(root=tmp_path_factory.mktemp("root"), max_body=1000, allow_host="team.test"), TOKEN)


@pytest.fixture
def http(app):
    return TestClient(app, base_url=URL)


@pytest.fixture
def write_key(http):
    return re.search(r'"write-key", "(\w+)"', http.get("/", params={"token": TOKEN}).text)[1]


def test_every_route_but_health_needs_the_token(app, http):
    routes = [(method, path) for path, methods in app.openapi()["paths"].items() for method in methods]
    routes += [("get", path) for path in ("/", "/openapi.json", "/static/app.js", "/api/health/../runs", "/nothing")]
    open_routes = [path for method, path in routes if http.request(method, path).status_code != 401]
    assert open_routes == ["/api/health"]


@pytest.mark.parametrize("header", ["Bearer wrong", "Bearer", f"Basic {TOKEN}", TOKEN, "Bearer é".encode()])
def test_a_wrong_token_gets_the_error_document(http, header):
    reply = http.get("/api/runs", headers={"Authorization": header})
    assert (reply.status_code, reply.headers["www-authenticate"], reply.json()["kind"]) == (401, "Bearer", "error")
    assert "Authorization: Bearer" in reply.json()["error"]["next_step"]


def test_a_browser_that_is_not_signed_in_gets_a_page_and_a_program_the_document(http):
    page = http.get("/", params={"token": "stale"}, headers={"Accept": "text/html"})
    assert (page.status_code, page.headers["content-type"]) == (401, "text/html; charset=utf-8")
    assert "Open the link" in page.text
    assert http.get("/api/runs", headers={"Accept": "text/html, */*"}).json()["kind"] == "error"


def test_a_token_in_the_address_opens_only_the_link(http):
    assert http.get("/api/runs", params={"token": TOKEN}).status_code == 401
    assert http.get("/", params={"token": "wrong"}).status_code == 401
    assert not http.cookies


def test_the_link_gives_a_cookie_that_is_not_the_token(http):
    landing = http.get("/", params={"token": TOKEN})
    name, *attributes = landing.headers["set-cookie"].split("; ")
    assert name.startswith("optimize-description-8765=")
    assert {"HttpOnly", "SameSite=strict"} <= set(attributes)
    assert landing.headers["referrer-policy"] == "no-referrer"
    assert TOKEN not in landing.text + str(landing.headers)
    assert http.get("/api/runs").json() == {"runs": []}


def test_a_cookie_alone_changes_nothing(http, write_key):
    (cookie,) = http.cookies.values()
    assert http.post(CANCEL, headers={"Origin": URL}).status_code == 403
    assert http.post(CANCEL, headers={"Origin": URL, "X-Write-Key": cookie}).status_code == 403
    assert http.post(CANCEL, headers={"Authorization": f"Bearer {cookie}"}).status_code == 401
    assert http.post(CANCEL, headers={"Origin": URL, "X-Write-Key": write_key}).status_code == 404


@pytest.mark.parametrize("origin", ["http://other.test", "http://127.0.0.1:8766", "http://127.0.0.1", "null", ""])
def test_a_foreign_origin_is_refused_whatever_it_holds(http, write_key, origin):
    assert http.post(CANCEL, headers={"Origin": origin, "X-Write-Key": write_key}).status_code == 403
    assert http.get("/api/runs", headers={"Origin": origin, **BEARER}).status_code == 403


def test_only_known_host_names_are_answered(http):
    known = ["localhost:8765", "[::1]:8765", "LOCALHOST:9000", "team.test"]
    foreign = ["other.test:8765", "localhost.other.test", "other.test@localhost", "localhost:1@other.test", ""]
    for path in ("/api/runs", "/api/health"):
        statuses = [http.get(path, headers={"Host": host, **BEARER}).status_code for host in known + foreign]
        assert statuses == [200] * len(known) + [403] * len(foreign)


def test_an_oversized_body_is_refused_with_or_without_a_length(http):
    assert http.post(CANCEL, headers=BEARER, content=b" " * 1000).status_code == 404
    assert http.post(CANCEL, headers=BEARER, content=b" " * 1001).status_code == 413
    chunked = http.post(CANCEL, headers=BEARER, content=iter([b" " * 600] * 2))
    assert (chunked.status_code, "content-length" in chunked.request.headers) == (413, False)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"{", "not JSON"),
        (b"{}", "no `kind`"),
        (b'{"kind": "apply", "skill": "."}', "'apply'"),
        (b'{"kind": "eval", "skill": ".", "runs": 0}', "runs"),
        (b'{"kind": "eval", "skill": ".", "max_cost": NaN}', "finite"),
        (b'{"kind": "eval", "skill": "\\ud800"}', "half an emoji"),
        (b'{"kind": "eval", "skill": "a\\u0000b"}', "not a path"),
        (b'{"kind": "eval", "skill": "missing"}', "does not exist"),
        (b'{"kind": "eval", "skill": ".", "max-cost": 1, "max_cost": 2}', "twice"),
        (b'{"kind": "eval", "skill": {"name": "../a", "description": "A."}}', "name"),
        (b'{"kind": "eval", "skill": {"name": "a", "description": "A."}}', "needs `queries`"),
        (b'{"kind": "eval", "skill": ".", "queries": [{"query": "q"}]}', "should_trigger"),
        (b'{"kind": "eval", "skill": "."}', "no SKILL.md"),
        (b'{"kind": "eval", "skill": ".", "dry-run": true}', "/api/plan"),
        (b'{"kind": "eval", "skill": ".", "client-option": "a=b"}', "Only the operator"),
        (b'{"kind": "optimize", "skill": ".", "candidates": ["A text."]}', "must be a path"),
        pytest.param(NESTED_ROW, "queries", id="nested"),
    ],
)
def test_a_bad_body_says_what_is_wrong(http, body, said):
    reply = http.post("/api/runs", headers={**BEARER, "Content-Type": "application/json"}, content=body)
    assert reply.status_code == 422
    assert said in reply.json()["error"]["message"]


@pytest.mark.parametrize("route", ["/api/runs", "/api/plan"])
@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"skill": ".."}, 403),
        ({"client": "command:agent"}, 403),
        ({"client-option": ["base_url=http://127.0.0.1:1"]}, 422),
        ({"unconfined": True}, 403),
    ],
)
def test_a_refused_request_is_not_queued(http, route, keys, status):
    assert http.post(route, headers=BEARER, json={"kind": "quality", "skill": ".", **keys}).status_code == status
    assert http.get("/api/runs", headers=BEARER).json() == {"runs": []}


def test_a_second_server_on_one_root_is_refused(app):
    with pytest.raises(InputError, match="Another server"):
        create_app(app.state.service.settings, TOKEN)
