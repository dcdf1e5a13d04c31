"""A scripted writer in this process, behind a real runner and journal."""

from pathlib import Path

from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.clients.events import Failed, Finished, Said
from optimizer.clients.protocol import ClientInfo
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.trials.settings import SpendSettings


class ReplyingClient:
    """Gives its replies in turn, and the last for ever. A reply is text, `Failed`, or a function of the prompt."""

    info = ClientInfo(name="scripted", model=None, version="1", evidence="client")
    login_hint = "Log in."

    def __init__(self, *replies):
        self.replies = list(replies)
        self.tasks = []

    def skills_folder(self, folder, scratch):
        return folder / "skills"

    def events(self, task, spawn):
        reply = self.replies[min(len(self.tasks), len(self.replies) - 1)]
        self.tasks.append(task)
        if isinstance(reply, Failed):
            yield reply
        else:
            yield Said(reply(task.prompt) if callable(reply) else reply)
            yield Finished()


class WriterSettings(SpendSettings):
    writer_context: int | None = None


def runner_for(client, folder, monitor=None, **settings):
    return Runner("test", WriterSettings(**settings), Workspace(folder / "workspace"), monitor or Monitor(), [client])


def skill_value(name="csv-cleanup", description="Helps with data files.", body=""):
    return Skill(Path("/skills") / name, name, description, body, {"name": name}, "")
