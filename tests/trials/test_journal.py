import errno
import json

import pytest

from tests.support.cases import QUERIES, ideal


@pytest.fixture
def measure(cli, make_skill, agent, tmp_path):
    agent.script = ideal
    skill = make_skill(queries=QUERIES)
    return lambda: cli("eval", skill, "--client", agent.spec, "--json", "--runs", 1, "--workspace", tmp_path / "ws")


def test_a_torn_line_costs_only_its_own_trial(measure, tmp_path):
    measure()
    journal = tmp_path / "ws/journal.jsonl"
    torn = b"".join(journal.read_bytes().splitlines(keepends=True)[:-1])[:-20]
    journal.write_bytes(torn)
    assert [measure().json["spend"]["trials"] for _ in range(2)] == [1, 0]
    assert journal.read_bytes().startswith(torn + b"\n")


def test_a_journal_from_a_newer_release_is_refused_and_left_alone(measure, tmp_path):
    (tmp_path / "ws").mkdir()
    (journal := tmp_path / "ws/journal.jsonl").write_text(line := json.dumps({"format_version": 2}) + "\n")
    ran = measure()
    assert (ran.code, journal.read_text()) == (2, line)
    assert "newer release" in ran.err


def test_a_full_disk_gets_one_message_and_loses_no_saved_trial(measure, monkeypatch, agent):
    def fills_up(descriptor):
        if len(agent.requests) > 5:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr("os.fsync", fills_up)
        ran = measure()
    assert ran.code == 2
    assert "The disk is full" in ran.json["error"]["message"]
    assert measure().code == 0
    assert len(agent.requests) == 11


def test_nothing_is_paid_for_where_the_workspace_cannot_be_written(measure, agent, tmp_path):
    (tmp_path / "ws").write_text("a file")
    ran = measure()
    assert (ran.code, ran.json["spend"]["trials"], agent.requests) == (2, 0, [])


def test_a_control_that_cannot_be_journaled_is_paid_for_once(measure, monkeypatch, agent):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    ran = measure()
    assert (ran.code, ran.json["spend"]["trials"], len(agent.requests)) == (2, 1, 1)
