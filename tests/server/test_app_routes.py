"""What the app's routes read, write and refuse."""

import json
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest

from optimizer.skills.read import load_skill
from tests.support.agent import loads_when

pytestmark = pytest.mark.slow

QUERIES = {"sum the ledger": True, "bake a cake": False}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def skill(make_skill, root):
    return make_skill("ledger", queries=QUERIES, parent=root)


def newest_run(routes):
    return f"/api/runs/{routes.get('/api/runs').json()['runs'][0]['id']}"


def elements(node, tag):
    """The elements with this tag, in a part of a report."""
    if isinstance(node, str):
        return []
    return [node] * (node["tag"] == tag) + [each for child in node["children"] for each in elements(child, tag)]


def text_of(node):
    return node if isinstance(node, str) else "".join(map(text_of, node["children"]))


def edit_result(run_dir, **changes):
    """Edit a stored result, as anyone who can write under ROOT could."""
    file = Path(run_dir, "result.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_skills_have_their_findings_and_scores_and_nothing_outside_root(routes, root, skill, make_skill, cli, agent):
    secret = make_skill("secret-plans", "Private words.", parent=root.parent / "elsewhere")
    (root / "shared").symlink_to(secret.parent)
    (make_skill("leaky", parent=root) / "evals").symlink_to(secret)
    (make_skill("broken", parent=root) / "SKILL.md").write_text("no frontmatter")
    make_skill("Bad_Name", parent=root)
    agent.script = loads_when(lambda query, skill: "Builds" in skill["description"])
    cli("eval", skill, "--client", agent.spec, "--runs", 1)
    cli("eval", skill, "--client", agent.spec, "--runs", 1, "--description", "Only tried.")

    reply = routes.get("/api/skills")
    ledger, bad = reply.json()["skills"]
    assert [each["path"] for each in reply.json()["unusable"]] == ["broken", "leaky", "shared"]
    assert "secret-plans" not in reply.text
    assert "error" in [finding["severity"] for finding in bad["findings"]]
    [latest] = ledger["latest"]
    assert (latest["figures"], latest["outdated"]) == ({"recall": "100%", "precision": "50%"}, False)

    make_skill("ledger", "Another description.", parent=root)
    detail = routes.get("/api/skill", params={"path": "ledger"}).json()
    assert detail["latest"][0]["outdated"]
    recall = [text_of(row["children"][3]) for row in elements(detail["history"], "tr")]
    assert recall == ["Recall", "100%", "Recall", "0%"]
    links = {unquote(link["attributes"]["href"]) for link in elements(detail["history"], "a")}
    assert links == {f"#/run?id={run['id']}" for run in routes.get("/api/runs").json()["runs"]}
    for path in ("leaky", "shared/secret-plans", "../elsewhere/secret-plans", str(secret)):
        assert routes.get("/api/skill", params={"path": path}).status_code == 403
        assert routes.get("/api/queries", params={"skill": path}).status_code == 403
        assert routes.post("/api/try", json={"skill": path, "description": "x"}).status_code == 403


def test_the_editor_writes_only_under_the_skills_evals_folder(routes, root, skill):
    opened = routes.get("/api/queries", params={"skill": "ledger", "file": "ledger/evals/new.json"}).json()
    edits = {"skill": "ledger", "hash": opened["hash"], "rows": [{"text": "new", "should_trigger": True}]}
    for file in ("settings.json", "ledger/evals/../settings.json", "../settings.json"):
        assert routes.put("/api/queries", json=edits | {"file": file}).status_code == 403
    assert not list(root.parent.rglob("settings.json"))
    assert routes.put("/api/queries", json=edits | {"file": opened["file"]}).status_code == 200
    assert routes.put("/api/queries", json=edits | {"file": opened["file"]}).status_code == 409


@pytest.mark.parametrize("way", ["edit", "link", "link and parent", "undo record"])
def test_a_stored_result_cannot_edit_a_skill_outside_root(routes, root, skill, make_skill, run_quality, way):
    outside = make_skill("outside", "Mine.")
    run_dir = run_quality(skill, lambda request, body: "tidy")["run_dir"]
    (root / "door").symlink_to(outside)
    make_skill("outside", "Mine.", parent=root)
    path = {"link": root / "door", "link and parent": root / "door/../outside"}.get(way, outside)
    text = (outside / "SKILL.md").read_text()
    if way == "undo record":
        saved = {"path": str(path), "before": text.replace("Mine", "Theirs"), "after": text}
        Path(run_dir, "undo.json").write_text(json.dumps({"format_version": 1, "kind": "undo", "files": [saved]}))
    else:
        edit = {"path": str(path), "part": "description", "before": "Mine.", "after": "Theirs."}
        edit_result(run_dir, edits=[edit])

    assert routes.post(f"{newest_run(routes)}/apply", json={"undo": way == "undo record"}).status_code == 403
    assert routes.get(f"{newest_run(routes)}/changes").status_code == 403
    assert (outside / "SKILL.md").read_text() == text


def test_a_change_is_not_applied_over_a_later_edit(routes, root, skill, make_skill, run_quality):
    edit = {"path": str(skill), "part": "description", "before": "Builds ledger reports.", "after": "Builds reports."}
    edit_result(run_quality(skill, lambda request, body: "tidy")["run_dir"], edits=[edit])
    run = newest_run(routes)
    [shown] = routes.get(f"{run}/changes").json()["edits"]
    assert (shown["state"], shown["pieces"][1]) == ("proposed", ["del", "ledger "])
    make_skill("ledger", "Edited by hand.", parent=root)
    assert routes.get(f"{run}/changes").json()["edits"][0]["state"] == "overtaken"
    assert routes.post(f"{run}/apply", json={}).status_code == 422
    assert load_skill(skill).description == "Edited by hand."


def test_a_blind_reply_differs_between_arms_only_in_their_outputs(routes, skill, run_quality):
    def work(request, body):
        (request["cwd"] / "out.txt").write_text("tidy" if body else "mess")
        return "tidy" if body else "mess"

    result = run_quality(skill, work, [f"Task {number}" for number in range(6)])
    edit_result(result["run_dir"], created="2026-01-01T00:00:00")  # It seeds the order.
    run, first_answers = newest_run(routes), []
    for case in range(6):
        reply = routes.get(f"{run}/review", params={"case": case, "blind": True})
        assert "_skill" not in reply.text
        one, other = (json.dumps(pane | {"side": ""}).replace("mess", "tidy") for pane in reply.json()["panes"])
        assert one == other
        first_answers.append(routes.get(f"{run}/output", params={"case": case, "side": "A", "file": 0}).json()["text"])
        assert first_answers[-1] in json.dumps(reply.json()["panes"][0])
    assert set(first_answers) == {"tidy", "mess"}

    worse = "B" if first_answers[0] == "tidy" else "A"
    assert routes.put(f"{run}/choice", json={"side": worse}).json()["choice"] == "without_skill"
    assert routes.put(f"{run}/choice", json={"side": "tie"}).json()["choice"] == "without_skill"
    assert len(json.loads(Path(result["run_dir"], "choices.json").read_text())["choices"]) == 1


def test_feedback_keeps_other_remarks_and_never_replaces_a_file_it_cannot_read(routes, skill, run_quality):
    result = run_quality(skill, lambda request, body: "tidy")
    run, file = newest_run(routes), Path(result["run_dir"], "feedback.json")
    subject = result["cases"][0]["runs"][0]["id"]
    earlier = {"run_id": "another", "feedback": "Keep me", "timestamp": "2026-01-01T00:00:00Z", "by": "a teammate"}
    file.write_text(json.dumps({"reviews": [earlier]}))
    routes.put(f"{run}/feedback", json={"remarks": {subject: "Shorter"}, "complete": True})
    saved = json.loads(file.read_text())
    assert {each["run_id"]: each["feedback"] for each in saved["reviews"]} == {"another": "Keep me", subject: "Shorter"}
    assert saved["reviews"][0] == earlier
    assert saved["status"] == "complete"

    file.write_text('{"reviews": [{"run_id": "another", "feedback": "half')
    assert routes.put(f"{run}/feedback", json={"remarks": {subject: "Longer"}}).status_code == 422
    assert file.read_text().endswith("half")
    assert routes.get(f"{run}/review").json()["notices"][0]["code"] == "feedback_unreadable"


def test_a_long_answer_is_whole_and_a_result_cannot_name_other_files(routes, root, skill, run_quality):
    def work(request, body):
        (request["cwd"] / "final-answer.md").write_text("The agent's own file.")
        return "word " * 2000 + "The end."

    result = run_quality(skill, work)
    run, place = newest_run(routes), {"side": "with_skill", "file": 0}
    assert "The end." in json.dumps(routes.get(f"{run}/review").json()["panes"][0]["answer"])
    assert routes.get(f"{run}/output/download", params=place).text == "The agent's own file."
    for missing in ({"file": 1}, {"side": "previous"}, {"case": 1}, {"number": 2}):
        assert routes.get(f"{run}/output", params=place | missing).status_code == 404

    shutil.copy(skill / "SKILL.md", root.parent)
    for path, status in ((root.parent / "SKILL.md", 403), ("../../ledger/SKILL.md", 422)):
        result["cases"][0]["runs"][0]["outputs"][0]["path"] = str(path)
        edit_result(result["run_dir"], cases=result["cases"])
        for route in ("output", "output/page", "output/download"):
            assert routes.get(f"{run}/{route}", params=place).status_code == status


def test_any_skill_of_a_large_catalog_can_be_found_in_the_heat_map(routes, root, make_skill, cli, agent):
    for number in range(30):
        make_skill(f"s{number:02}", f"Topic{number}.", queries={f"for s{number:02}": True}, parent=root / "skills")
    agent.script = loads_when(lambda query, skill: skill["name"] == query[-3:].replace("s00", "s28"))
    cli("catalog", root / "skills", "--client", agent.spec, "--runs", 1)

    def findings(find=""):
        return routes.get(f"{newest_run(routes)}/catalog/findings", params={"find": find}).json()["findings"]

    def rows(find=""):
        return [text_of(each) for each in elements(findings(find), "th") if each["attributes"].get("scope") == "row"]

    assert {"s00", "s28"} <= set(rows())
    assert "s29" not in rows()
    assert "The other 6 are in result.json" in text_of(findings())
    assert rows("S29") == ["s29"]
    cells = [each for each in elements(findings("s28"), "div") if "popover" in each["attributes"]]
    [taken] = [each for each in cells if text_of(each).startswith("Expected s00, loaded s28")]
    assert [text_of(item).splitlines()[0] for item in elements(taken, "li")] == ["for s00"]
