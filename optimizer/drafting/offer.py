"""Drafts that are saved: a first trigger set for a bare skill, and fresh queries to confirm a result with."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

from optimizer.clients.protocol import Client
from optimizer.drafting.drafts import USUAL_COUNT, draft_calls, draft_queries
from optimizer.drafting.starter import write_starter
from optimizer.queries.editing import add_drafts
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import Query, TriggerSet
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner


def trigger_set_or_draft(
    skill: Skill,
    files: Sequence[Path],
    writer: Client | None,
    runner: Runner,
    *,
    neighbours: Sequence[Skill] = (),
    approve: Callable[[int, int], None],
    exclude: Sequence[Path] = (),
) -> TriggerSet:
    """The skill's trigger set, drafted into its `evals/` where it has none.

    Only then, and before anything is spent or written, `approve` gets the number of queries and of writer calls, so
    that one plan and one consent cover the draft and the job. With no model, this writes a starter file and raises.
    """
    try:
        return load_trigger_set(skill, files, exclude=exclude)
    except NoTriggerSet as missing:
        runner.monitor.note(missing.message)
    if writer is None or not writer.info.paid:
        approve(0, 0)
        raise write_starter(skill)
    runner.monitor.note(f"{writer.info.label} will draft {USUAL_COUNT} queries first, and save them there.")
    approve(USUAL_COUNT, draft_calls(USUAL_COUNT))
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
    names = (folder / f"confirm-{number}.json" for number in itertools.count(1))
    return add_drafts(skill, queries, next(name for name in names if not name.exists())).path
