import threading

import pytest

from optimizer.jobs.quality.checks import Checkers
from optimizer.jobs.quality.outputs import AgentWork, OutputStore, collect


@pytest.fixture
def quality(cli, agent):
    """Run the command on the scripted agent, once an arm unless a flag says otherwise."""
    return lambda skill, *flags: cli("quality", skill, "--client", agent.spec, "--runs", 1, "--json", *flags)


@pytest.fixture
def make_work(tmp_path_factory):
    """The work of a run that gave this answer and wrote these files."""

    def make(answer="", files=None, inputs=None):
        root = tmp_path_factory.mktemp("work")
        store, folder = OutputStore(root / "store"), root / "folder"
        folder.mkdir()
        keys = {name: store.put(text.encode()) for name, text in (inputs or {}).items()}
        for name, content in {**(inputs or {}), **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        collected = collect(folder, [], keys, (), store)
        return AgentWork(answer, collected, {name: store.path(key) for name, key in keys.items()}, store)

    return make


@pytest.fixture
def checkers():
    return Checkers(True, 120, threading.Event())
