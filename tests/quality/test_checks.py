import socket
from dataclasses import replace

import pytest

from optimizer.jobs.quality import checks
from optimizer.jobs.quality.checks import check
from optimizer.queries.model import Assertion

SCHEMA = {"type": "object", "required": ["total"], "properties": {"total": {"type": "string", "pattern": r"^\d+$"}}}
FILES = {
    "outputs/a.json": '\ufeff{"total": "12"}',
    "b.json": '{"total": "x"}',
    "c.md": "# T\r\nend\r\n",
    "d.bin": b"\0\1",
}


@pytest.mark.parametrize(
    ("kind", "value", "file", "passed", "evidence"),
    [
        ("contains", "is 12 (", None, True, "The total is 12 (net)"),
        ("contains", "TOTAL", None, False, "no “TOTAL”"),
        ("not_contains", "12", None, False, "total is 12"),
        ("not_contains", "13", None, True, "no “13”"),
        ("not_contains", "13", "gone.md", False, "There is no gone.md"),
        ("contains", "kept", "in.txt", True, "kept"),
        ("regex", "^end$", "c.md", True, "end"),
        ("regex", "^# T$", "*.md", True, "c.md"),
        ("contains", "x", "d.bin", None, "not text"),
        ("file_exists", "./outputs/c.md", None, True, "10 bytes"),
        ("file_exists", "../c.md", None, False, "There is no"),
        ("json_schema", SCHEMA, "a.json", True, "total"),
        ("json_schema", SCHEMA, "b.json", False, "$.total"),
        ("json_schema", SCHEMA, "c.md", False, "not JSON"),
        ("json_schema", SCHEMA, None, True, "total"),
    ],
)
def test_each_check_gives_its_evidence(make_work, checkers, kind, value, file, passed, evidence):
    work = make_work('The total is 12 (net).\n```json\n{"total": "12"}\n```', FILES, {"in.txt": "kept"})
    verdict = check(Assertion("It holds", kind, value, file), work, checkers)
    assert verdict[0] is passed
    assert evidence in verdict[1]


@pytest.mark.parametrize("kind", ["regex", "json_schema"])
def test_a_pattern_that_never_ends_is_unscored(make_work, checkers, monkeypatch, kind):
    monkeypatch.setattr(checks, "PATTERN_SECONDS", 0.02)
    value = "(a|aa)+$" if kind == "regex" else {"pattern": "(a|aa)+$"}
    assert check(Assertion("", kind, value), make_work(f'"{"a" * 200}!"'), checkers)[0] is None


def test_a_schema_fetches_nothing(make_work, checkers):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        schema = {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema"}
        assert check(Assertion("", "json_schema", schema), make_work("{}"), checkers)[0] is None
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
def run_checker(tmp_path, make_work, checkers):
    def run(name, code, **limits):
        (tmp_path / name).write_text(code)
        work = make_work("the answer", {"out.txt": "42", "in.txt": "edited"}, {"in.txt": "original"})
        return check(Assertion("", "script", tmp_path / name, "out.txt"), work, replace(checkers, **limits))

    return run


def test_a_checker_gets_the_work_and_no_key(run_checker, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    code = (
        'echo "$(cat) $(cat "$1") $(cat in.txt) $(cat "$INPUTS_DIR/in.txt") $(cat "$ANSWER_FILE") [$ANTHROPIC_API_KEY]"'
    )
    assert run_checker("c.sh", code) == (True, "c.sh: 42 42 edited original the answer []")


@pytest.mark.parametrize(
    ("name", "code", "passed", "evidence"),
    [
        ("c.sh", "echo too low; exit 1", False, "too low"),
        ("c.sh", "exit 2", None, "exit code 2"),
        ("c.py", "assert 1 == 2, 'too low'", False, "too low"),
        ("c.py", "1 / 0", None, "ZeroDivisionError"),
        ("c.py", "def", None, "SyntaxError"),
        ("c.unknown", "", None, "could not start"),
    ],
)
def test_a_broken_checker_is_not_a_failed_output(run_checker, name, code, passed, evidence):
    verdict = run_checker(name, code)
    assert verdict[0] is passed
    assert evidence in verdict[1]


def test_a_checker_has_a_time_limit_and_can_be_switched_off(run_checker, tmp_path):
    assert run_checker("c.sh", "sleep 600", timeout=0.1)[0] is None
    assert run_checker("c.sh", f"touch {tmp_path}/ran", allowed=False)[0] is None
    assert not (tmp_path / "ran").exists()
