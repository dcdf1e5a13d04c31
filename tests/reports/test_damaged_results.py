"""A stored result that someone has edited gives a report or a clear error, and never a traceback."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored/v1"
RESULTS = {json.loads(file.read_text())["kind"]: file for file in sorted(STORED.rglob("result.json"))}


def containers(value, path=()):
    """The path to each list and map that holds something. The first and last item of a list stand for all."""
    if isinstance(value, list | dict) and value:
        yield path
        for key in value if isinstance(value, dict) else {0, len(value) - 1}:
            yield from containers(value[key], (*path, key))


def emptied(text, path):
    document = inner = json.loads(text)
    for key in path:
        inner = inner[key]
    inner.clear()
    return json.dumps(document)


@pytest.fixture
def run_dir(tmp_path):
    shutil.copytree(STORED / "skills/ledger-report", tmp_path / "ledger-report")
    folder = tmp_path / "ledger-report-workspace/runs/edited"
    folder.mkdir(parents=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "changes"), [*((kind, {}) for kind in RESULTS), ("optimize", {"verdict": "kept"})])
def test_any_list_or_map_may_be_empty(cli, run_dir, tmp_path, kind, changes):
    text = json.dumps(json.loads(RESULTS[kind].read_text()) | changes)
    for path in filter(None, containers(json.loads(text))):
        (run_dir / "result.json").write_text(emptied(text, path))
        ran = cli("report", run_dir)
        assert (ran.code, "is damaged" in ran.err) in ((0, False), (2, True)), (path, ran.err)
        assert cli("history", tmp_path / "ledger-report").code == 0, path


def test_an_eval_with_no_results_is_called_damaged_and_is_left_as_it_is(cli, run_dir, tmp_path):
    text = emptied(RESULTS["eval"].read_text(), ["results"])
    (run_dir / "result.json").write_text(text)
    ran = cli("report", run_dir)
    assert (ran.code, (run_dir / "result.json").read_text()) == (2, text)
    assert "result.json is damaged: results: it is empty." in ran.err
    assert "is damaged" in cli("history", tmp_path / "ledger-report").out
