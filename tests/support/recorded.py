"""Replays a recorded Codex or Copilot CLI session through the real reader and the real outcome rule."""

import json
from pathlib import Path
from types import SimpleNamespace

from optimizer.clients.protocol import ClientInfo
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from tests.support.ledger import NAME, write_skill

TRACES = Path(__file__).parents[1] / "clients" / "traces"


def recorded(client, name):
    return [json.loads(line) for line in (TRACES / client / f"{name}.jsonl").read_text().splitlines()]


def replayed(read, records, folder, *, skill=None, **request):
    """The session that `read(records, task)` makes of these records, with /ROOT as the folder around the trial."""

    def events(task, spawn):
        root = json.dumps(task.folder.parent.as_posix())[1:-1]
        yield from read([json.loads(json.dumps(record).replace("/ROOT", root)) for record in records], task)

    client = SimpleNamespace(
        info=ClientInfo(name="recorded", model=None, version=None, evidence="client"),
        skills_folder=lambda folder, scratch: folder / ".agents/skills",
        events=events,
    )
    return run_session(client, Setup((skill or write_skill(folder),)), Request("", **{"until": NAME, **request}))
