"""A few skills in a client's folder, each of which loads for the topics that its description names."""

import re

import pytest

from optimizer.clients import registry
from optimizer.clients.events import Finished, Load, Said, Used
from tests.support.topics import TopicClient, covering, rows

TOPICS = {
    "fruit": ["apple", "pear", "plum", "lime", "mango"],
    "metals": ["iron", "zinc", "tin", "gold", "lead"],
    "trees": ["birch", "cedar", "oak", "elm", "ash"],
}
NOBODYS = ["socks", "boats", "kites", "lamps"]


class Router(TopicClient):
    """It loads the first skill that `takes` a request. As a writer, it gives each skill its text in `rewrites`."""

    def __init__(self):
        super().__init__("scripted")
        self.rewrites = {name: covering(*topics) for name, topics in TOPICS.items()}
        self.replies = [lambda prompt: self.rewrites[re.search("|".join(TOPICS), prompt)[0]]]
        self.sessions = []
        self.before = lambda task: ()
        """The events that a session begins with."""

    def takes(self, text, name, descriptions):
        return self.decide(text, descriptions[name])

    def events(self, task, spawn):
        descriptions = {skill.name: skill.description for skill in task.skills}
        self.sessions.append(task)
        yield from self.before(task)
        yield Used(usd=0.01)
        if task.kind == "complete":
            yield Said(self.reply(task))
        elif task.control:
            yield Load(task.prompt.split()[2], "reported")
        elif name := next((name for name in descriptions if self.takes(task.prompt, name, descriptions)), None):
            yield Load(name, "reported")
        else:
            yield Said("I can do that myself.")
        yield Finished()


@pytest.fixture
def client(monkeypatch):
    router = Router()

    def open_client(spec, model, options):
        return router if spec == "scripted" else registry.open_client(spec, model, options)

    monkeypatch.setattr("optimizer.trials.choice.open_client", open_client)
    return router


@pytest.fixture
def make_tree(make_skill):
    def make(folder):
        for name, topics in TOPICS.items():
            queries = rows(topics[:3], NOBODYS[:2], "train") + rows(topics[3:], NOBODYS[2:], "held_out")
            make_skill(name, covering(topics[0]), queries=queries, parent=folder)
        return folder

    return make


@pytest.fixture
def tree(make_tree, tmp_path):
    return make_tree(tmp_path / "project/.claude/skills")


@pytest.fixture
def run(cli, client):
    def run(job, *arguments, json=True):
        search = ["--drafts", 0, "--iterations", 2] if job == "optimize" else []
        return cli(job, *arguments, "--client", "scripted", "--jobs", 1, "--runs", 1, *search, *["--json"] * json)

    return run
