"""A scripted world for catalogs: a skill loads when the part of its description before "Not for" has the topic."""

import json
import re

from optimizer.clients.events import Failed, Finished, Load, Said
from optimizer.clients.protocol import ClientInfo

TOPICS = {
    "fruit": ["apple", "cherry", "grape", "lemon", "mango"],
    "metal": ["copper", "iron", "nickel", "pewter", "zinc"],
    "timber": ["birch", "cedar", "larch", "maple", "walnut"],
}
REWRITE = "Rewrite the descriptions of two skills"


def query(topic):
    return f"please sort out the {topic} batch"


def covering(*topics):
    return f"Handles work on {' '.join(topics)}."


def rows(topics, label=True, **more):
    return [{"query": query(topic), "should_trigger": label, **more} for topic in topics]


def fitting(text, descriptions):
    """The names of the skills that cover a query's topic, in order."""
    topics = set(re.findall(r"the (\w+) batch", text))
    return sorted(name for name, d in descriptions.items() if topics & set(re.findall(r"\w+", d.split("Not for")[0])))


def build(make_skill, folder, **extra):
    """Three skills with their own topics. `extra` gives a skill further ones, which plants a collision."""
    for name, topics in TOPICS.items():
        make_skill(name, covering(*topics, *extra.get(name, ())), queries=rows(topics), parent=folder)
    return folder


def rewrite(first, second):
    return f"<first_description>\n{first}\n</first_description>\n<second_description>\n{second}\n</second_description>"


class ShopClient:
    """A paid client in this process. `decide(query, descriptions)` gives the loads in order, or None for a crash."""

    login_hint = "Log in."

    def __init__(self, name="shop"):
        self.info = ClientInfo(name=name, model=None, version="1", evidence="client")
        self.decide = lambda text, descriptions: fitting(text, descriptions)[:1]
        self.replies = []
        self.scope = {"dropped_uses": [], "dropped_exclusions": [], "unsupported_claims": []}
        self.trials, self.prompts, self.controls = [], [], []

    def skills_folder(self, folder, scratch):
        return folder / "skills"

    def events(self, task, spawn):
        descriptions = {skill.name: skill.description for skill in task.skills}
        if task.kind == "complete" and "</new_text>" in task.prompt:
            yield Said(json.dumps(self.scope))
        elif task.kind == "complete":
            self.prompts.append(f"{task.system}\n{task.prompt}")
            if not self.replies:
                yield Failed("crash", "it only routes")
                return
            reply = self.replies[min(len(self.prompts), len(self.replies)) - 1]
            yield Said(reply(task.prompt) if callable(reply) else reply)
        elif task.control:
            self.controls.append(task.prompt)
            yield from (Load(name, "reported") for name in descriptions if name in task.prompt)
        else:
            self.trials.append((task.prompt, descriptions))
            if (loads := self.decide(task.prompt, descriptions)) is None:
                yield Failed("crash", "scripted crash")
                return
            yield from (Load(name, "reported") for name in loads)
        yield Finished()
