"""Draft queries and save them, for any job: a skill's first trigger set, or fresh queries for `--confirm`."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.base.storage import write_atomic
from optimizer.clients.protocol import Client
from optimizer.queries.edit import add_drafts
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import Query, TriggerSet
from optimizer.skills.model import EVALS_FOLDER, Skill
from optimizer.trials.runner import Runner
from optimizer.writer.query_drafts import USUAL_COUNT, draft_queries


def find_trigger_set(
    skill: Skill, files: Sequence[Path], monitor: Monitor, *, exclude: Sequence[Path] = ()
) -> TriggerSet | None:
    """The skill's trigger set, or None where it has none. One that cannot be read raises, and is never drafted over."""
    try:
        return load_trigger_set(skill, files, exclude=exclude)
    except NoTriggerSet as missing:
        monitor.note(missing.message)
        return None


def draft_trigger_set(
    skill: Skill, writer: Client, runner: Runner, *, neighbours: Sequence[Skill] = (), exclude: Sequence[Path] = ()
) -> TriggerSet:
    """Have a model draft a first trigger set into the skill's `evals/`, and read it back."""
    add_drafts(skill, draft_queries(skill, USUAL_COUNT, writer, runner, neighbours=neighbours))
    return load_trigger_set(skill, exclude=exclude)


def draft_confirmation(
    skill: Skill,
    known: Sequence[Query],
    writer: Client,
    runner: Runner,
    *,
    neighbours: Sequence[Skill] = (),
    count: int = USUAL_COUNT,
) -> Path:
    """Draft a new file for `--confirm`, with no paraphrase of `known` or of an earlier such file.

    It goes in the workspace. Under `evals/` it would join the trigger set, and take part in selection.
    """
    folder = runner.workspace.folder
    earlier = [
        query for file in sorted(folder.glob("confirm-*.json")) for query in load_trigger_set(skill, [file]).queries
    ]
    queries = draft_queries(skill, count, writer, runner, neighbours=neighbours, known=[*known, *earlier], fresh=True)
    runner.workspace.create()
    names = (folder / f"confirm-{number}.json" for number in itertools.count(1))
    return add_drafts(skill, queries, next(name for name in names if not name.exists())).path


STARTER_FILE = "trigger-queries.json"

_HINTS = {
    True: (
        "The most usual request for this skill",
        "A terse one, of a few words",
        "One that tells the problem and never names the task",
        "A messy one, with typos and background",
        "One just inside the skill's scope",
    ),
    False: (
        "A request with the same words that needs something else",
        "One that belongs to a similar skill",
        "A question about the topic that needs no skill",
        "One on the same kind of file or tool, with another aim",
        "One just outside the skill's scope",
    ),
}


def write_starter(skill: Skill) -> InputError:
    """Write a trigger set for the user to fill in, unless it is there, and return the error to stop with.

    Its queries are empty, and empty rows are skipped, so it can never be measured as it is.
    """
    path = skill.folder / EVALS_FOLDER / STARTER_FILE
    state = f"The starter file {path} is not filled in yet."
    if not path.exists():
        rows = [{"query": "", "should_trigger": label, "hint": hint} for label in _HINTS for hint in _HINTS[label]]
        write_atomic(path, "[\n" + ",\n".join(f"  {json.dumps(row)}" for row in rows) + "\n]\n")
        state = f"Wrote a starter file, {path}."
    return InputError(
        f"{skill.name} has no trigger set, and there is no model writer to draft one. {state}",
        'Fill in each "query" (ten of each label make a useful set) and run the same command again. '
        "Or have a model draft them: add --writer claude-code, or another model client.",
    )
