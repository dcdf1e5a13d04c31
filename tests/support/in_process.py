"""A client whose sessions are lists of events, for tests of the engine."""

from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import ClientInfo
from optimizer.skills.read import load_skill
from optimizer.trials.runner import Runner
from optimizer.trials.session import Request
from optimizer.trials.settings import TrialSettings
from optimizer.trials.setup import Setup
from optimizer.trials.trial import Trial
from optimizer.trials.window import Window


class InProcess:
    info = ClientInfo(name="scripted", model=None, version="1", evidence="client")
    login_hint = ""

    def __init__(self, script):
        self.script = script

    def skills_folder(self, folder, scratch):
        return folder / "skills"

    def events(self, task, spawn):
        yield from self.script(task)


def run_trials(skill, script, texts, monitor=None, **settings):
    """Run a trial for each text, and return the runner, with the trials' `sessions` added to it."""
    client, setup, settings = InProcess(script), Setup((load_skill(skill),)), TrialSettings(**settings)
    requests = [Request(text, until=skill.name, window=Window.of(settings.window)) for text in texts]
    with Runner("eval", settings, Workspace.beside(skill), monitor or Monitor(), [client]) as runner:
        runner.sessions = runner.run([Trial(client, setup, request) for request in requests], "", partial=True)
        return runner
