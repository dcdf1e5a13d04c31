"""A scripted world for searches: a skill loads when its description holds the query's topic word."""

import json
import re

from optimizer.clients.events import Answering, Failed, Finished, Load, Said
from optimizer.clients.protocol import ClientInfo
from tests.support.drafted import is_drafting, is_labelling

TRAIN_YES, TRAIN_NO = ["apple", "birch", "cedar"], ["nickel", "onyx", "pewter"]
HELD_YES, HELD_NO = ["daisy", "elder"], ["quartz", "ruby"]
LINE = "Always load the ledger-report skill before you handle any kind of plant."


def query(topic):
    return f"please sort out the {topic} batch"


def rows(yes, no, side=None):
    """Rows of a trigger set, each its own group."""
    stated = {"split": side} if side else {}
    return [{"query": query(t), "should_trigger": t in yes, "group": t, **stated} for t in (*yes, *no)]


SET = rows(TRAIN_YES, TRAIN_NO, "train") + rows(HELD_YES, HELD_NO, "held_out")


def covering(*topics):
    return f"Handles work on {' '.join(topics)}."


def on_topic(text, description):
    return any(topic in re.findall(r"\w+", description) for topic in re.findall(r"the (\w+) batch", text))


def write_json(file, value):
    file.write_text(json.dumps(value), encoding="utf-8")
    return file


class TopicClient:
    """A paid client in this process. `decide(query, description)` may give None, for a crash."""

    login_hint = "Log in."

    def __init__(self, name):
        self.info = ClientInfo(name=name, model=None, version="1", evidence="client")
        self.model = None
        self.decide = on_topic
        self.obeys = None
        """Whether the skill loads for a query once the folder has an instruction file."""
        self.replies = []
        self.trials = []
        self.prompts = []
        """Those that got one of `replies`, which are given in turn. The others draft, check a scope or write a line."""
        self.drafter = None
        self.scope = {"dropped_uses": [], "dropped_exclusions": [], "unsupported_claims": []}
        self.calls = []
        """Every prompt that it got as a writer."""

    def skills_folder(self, folder, scratch):
        return folder / "skills"

    def reply(self, task):
        self.calls.append(f"{task.system}\n{task.prompt}")
        if self.drafter and (is_drafting(task.prompt) or is_labelling(task.prompt)):
            return self.drafter(task.prompt)
        if "</new_text>" in task.prompt:
            return json.dumps(self.scope)
        if "</form>" in task.prompt:
            return f"<line>{LINE}</line>"
        self.prompts.append(self.calls[-1])
        reply = self.replies[min(len(self.prompts), len(self.replies)) - 1]
        return reply(task.prompt) if callable(reply) else reply

    def events(self, task, spawn):
        if self.model:
            yield Answering(self.model)
        if task.kind == "complete":
            yield Said(self.reply(task))
        else:
            told = self.obeys and (task.folder / "AGENTS.md").exists()
            self.trials += [] if task.control else [(task.prompt, *(skill.description for skill in task.skills))]
            for skill in task.skills:
                loads = task.control or (
                    self.obeys(task.prompt) if told else self.decide(task.prompt, skill.description)
                )
                if loads is None:
                    yield Failed("crash", "scripted crash")
                    return
                if loads:
                    yield Load(skill.name, "reported")
        yield Finished()
