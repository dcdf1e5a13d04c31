"""Every test runs in an environment built from nothing, with a temporary HOME and no agent CLI on PATH."""

import importlib.util
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from optimizer.cli.app import main
from optimizer.jobs.quality.outputs import AgentWork, OutputStore, collect
from optimizer.trials import supervisor
from tests.support.agent import Agent
from tests.support.environment import bare_environment
from tests.support.harness import REQUIRED
from tests.support.tiny_model import write_model

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def environment(tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in bare_environment(tmp_path_factory.mktemp("home"), tmp_path_factory.getbasetemp()).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    for kind, pauses in supervisor.RETRY_PAUSES.items():
        monkeypatch.setitem(supervisor.RETRY_PAUSES, kind, tuple(0 for _ in pauses))


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the program in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        return Ran(exited.value.code, *capsys.readouterr())

    return run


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
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public skills in ../shared/data are absent")
    return SHARED_DATA


@pytest.fixture
def make_skill(tmp_path):
    """Write a skill. `queries` is rows, or a map of text to label; each is its own group unless it names one."""

    def make(
        name="ledger-report",
        description="Builds ledger reports.",
        body="Follow these steps.\n",
        queries=None,
        parent=None,
    ):
        folder = (parent or tmp_path) / name
        folder.mkdir(parents=True, exist_ok=True)
        text = f"---\nname: {name}\ndescription: {json.dumps(description, ensure_ascii=False)}\n---\n{body}"
        (folder / "SKILL.md").write_bytes(text.encode())
        if isinstance(queries, dict):
            queries = [{"query": query, "should_trigger": label} for query, label in queries.items()]
        if queries is not None:
            (folder / "evals").mkdir(exist_ok=True)
            rows = [{"group": row["query"], **row} for row in queries]
            (folder / "evals" / "triggers.json").write_text(json.dumps(rows), encoding="utf-8")
        return folder

    return make


@pytest.fixture
def agent(tmp_path_factory):
    """A `command:` client that this process answers. Set `agent.script`, and pass `--client agent.spec`."""
    with Agent(tmp_path_factory.mktemp("agent")) as scripted:
        yield scripted


@pytest.fixture
def tiny_model(tmp_path_factory, environment, monkeypatch):
    """The folder of a real chat model with random weights, for `--client local:FOLDER`."""
    if not importlib.util.find_spec("torch"):
        (pytest.fail if REQUIRED else pytest.skip)("the extra `local` is not installed")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Threads that wait for a busy core would slow it a hundredfold.
    return write_model(tmp_path_factory.mktemp("tiny-model"))
