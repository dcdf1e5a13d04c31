"""`optimize DIR` is killed, meets a usage limit and a broken skill, and still ends with every other verdict."""

import json
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from optimizer.clients.events import Finished, Quota, Said
from optimizer.trials import pacing
from tests.support.drafted import drafting_writer, is_drafting, is_labelling
from tests.support.repository import RepositoryClient, build_repository, describing


class LoggingClient(RepositoryClient):
    """It writes each session that it answers to a file, which outlasts its process. It drafts too."""

    def __init__(self, repository, log):
        super().__init__()
        self.repository, self.log, self.started = repository, log, 0
        self.before = lambda number: ()
        self.replies = [lambda prompt: describing("same", repository.subjects[self.skill_in(prompt)])]

    def skill_in(self, prompt):
        return re.search("|".join(self.repository.names), prompt)[0]

    def events(self, task, spawn):
        self.started += 1
        yield from self.before(self.started)
        changed = sorted((each.name, each.description) for each in task.skills if "same team" in each.description)
        with self.log.open("a") as stream:
            stream.write(json.dumps([task.kind, task.system, task.prompt, changed]) + "\n")
        if task.kind == "complete" and (is_drafting(task.prompt) or is_labelling(task.prompt)):
            subjects = self.repository.subjects[self.skill_in(task.prompt)]
            rows = [{"query": f"urgent: {each} again", "should_trigger": True} for each in subjects]
            yield from (Said(drafting_writer(rows)(task.prompt)), Finished())
        else:
            yield from super().events(task, spawn)


def overnight(cli, monkeypatch, root, *, weak, at, **size):
    """Make the repository, with `weak` descriptions that lack two subjects. `at` spaces the mishaps, in sessions."""
    repository = build_repository(root, **size)
    for name in repository.names[1 : 1 + weak]:
        repository.cover(name, repository.subjects[name][:3])
    (repository.skills / repository.names[0] / "SKILL.md").write_text("---\nname: [\n")
    client = LoggingClient(repository, root / "sessions.jsonl").install(monkeypatch)
    monkeypatch.setattr(pacing, "CLOCK_MARGIN", 0)
    command = [repository.skills, "--queries", repository.queries, "--catalog", repository.skills]
    command += ["--client", "scripted", "--jobs", 1, "--runs", 1, "--iterations", 2, "--json"]
    if not at:
        return client, cli(*command)

    client.before = lambda number: os.kill(os.getpid(), signal.SIGKILL) if number == at else ()
    if not (child := os.fork()):
        try:
            cli(*command)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL

    client.before = lambda number: [Quota("overage_next", "five-hour limit", time.time() + 3600, 1.0)] * (number == at)
    stopped = cli(*command)
    assert (stopped.code, client.started, stopped.json["partial"]["unfinished"] > 0) == (4, at, True)

    def limited(number):
        if number == at + 5:
            yield Quota("overage_next", "five-hour limit", time.time() + 0.3, 1.0)

    client.before = limited
    ended = cli(*command, "--wait")
    assert "Waiting until" in ended.err
    return client, ended


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the run that is killed is a fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.slow
def test_a_night_of_mishaps_costs_no_more_than_a_quiet_one(cli, monkeypatch, tmp_path):
    size = {"skills": 4, "queries": 10, "negatives": 4, "weak": 2}
    check_the_two_nights(cli, monkeypatch, tmp_path, at=25, **size)


def check_the_two_nights(cli, monkeypatch, folder, *, at, **size):
    quiet_client, quiet = overnight(cli, monkeypatch, folder / "quiet", at=0, **size)
    client, ended = overnight(cli, monkeypatch, folder / "rough", at=at, **size)

    def verdicts(ran):
        return {run["skill"]["name"]: (run["verdict"], run["description"]) for run in ran.json["runs"]}

    def sessions(each):
        return Counter(each.log.read_text().splitlines())

    assert (ended.code, ended.json["skills"][0]["status"], len(verdicts(ended))) == (2, "failed", size["skills"] - 1)
    assert (verdicts(ended), len(ended.json["edits"])) == (verdicts(quiet), size["weak"])
    assert sessions(client) == sessions(quiet_client)
    assert all(Path(run["run_dir"], "report.html").exists() for run in ended.json["runs"])
    return client, ended
