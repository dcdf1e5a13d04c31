"""A scripted world for searches: a skill loads when its description holds the query's topic word."""

import json
import re

from optimizer.clients.events import Answering, Failed, Finished, Load, Said
from optimizer.clients.protocol import ClientInfo

TRAIN_YES, TRAIN_NO = ["apple", "birch", "cedar"], ["nickel", "onyx", "pewter"]
HELD_YES, HELD_NO = ["daisy", "elder"], ["quartz", "ruby"]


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
        self.replies = []
        self.trials = []
        self.prompts = []

    def skills_folder(self, folder, scratch):
        return folder / "skills"

    def events(self, task, spawn):
        if self.model:
            yield Answering(self.model)
        if task.kind == "complete":
            self.prompts.append(f"{task.system}\n{task.prompt}")
            reply = self.replies[min(len(self.prompts), len(self.replies)) - 1]
            yield Said(reply(task.prompt) if callable(reply) else reply)
        else:
            self.trials += [] if task.control else [(task.prompt, *(skill.description for skill in task.skills))]
            for skill in task.skills:
                loads = task.control or self.decide(task.prompt, skill.description)
                if loads is None:
                    yield Failed("crash", "scripted crash")
                    return
                if loads:
                    yield Load(skill.name, "reported")
        yield Finished()
