"""Draft queries and save them, for any job: a skill's first trigger set, or fresh queries for `--confirm`."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path

from optimizer.base.commands import short_path
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.base.storage import write_atomic
from optimizer.queries.edit import add_drafts, drafts_in, queries_in, read_for_editing
from optimizer.queries.export import save_drafts
from optimizer.queries.load import NoTriggerSet, is_central, load_trigger_set
from optimizer.queries.model import Query, TriggerSet
from optimizer.skills.model import EVALS_FOLDER, Skill
from optimizer.writer.query_drafts import USUAL_COUNT, Drafter, DraftRound


def find_trigger_set(
    skill: Skill, files: Sequence[Path], monitor: Monitor, *, exclude: Sequence[Path] = ()
) -> TriggerSet | None:
    """The skill's trigger set, or None where it has none. One that cannot be read raises, and is never drafted over."""
    try:
        return load_trigger_set(skill, files, exclude=exclude)
    except NoTriggerSet as missing:
        monitor.note(missing.message)
        return None


def draft_trigger_set(drafter: Drafter, files: Sequence[Path] = (), *, exclude: Sequence[Path] = ()) -> TriggerSet:
    """Have a model draft a first trigger set into the skill's `evals/`, and read it back."""
    add_drafts(drafter.skill, drafter.for_set(USUAL_COUNT).queries)
    return load_trigger_set(drafter.skill, files, exclude=exclude)


def draft_confirmation(drafter: Drafter, known: Sequence[Query], count: int = USUAL_COUNT) -> tuple[Path, DraftRound]:
    """Draft a new file for `--confirm`, with no paraphrase of `known` or of an earlier such file.

    It goes in the workspace. Under `evals/` it would join the trigger set, and take part in selection.
    """
    workspace = drafter.runner.workspace
    earlier = [q for file in sorted(workspace.folder.glob("confirm-*.json")) for q in queries_in(drafter.skill, file)]
    drafts = drafter.for_set(count, [*known, *earlier], fresh=True)
    workspace.create()
    names = (workspace.folder / f"confirm-{number}.json" for number in itertools.count(1))
    file = next(name for name in names if not name.exists())
    save_drafts(drafts.queries, file)
    return file, drafts


def keep_queries(skill: Skill, queries: Sequence[Query], named_files: Sequence[Path] = ()) -> Path:
    """Add queries to the user's set, with their files, sides and review state, and return the file that has them.

    That is the last of the set's `named_files`, if it is new or can be extended in place, and otherwise the usual file
    of drafts, which central data is read with. A query that the set has already is left out.
    """
    if is_central(skill, named_files):
        found = find_trigger_set(skill, named_files, Monitor())
        known = {query.wording for query in found.queries} if found else set()
        return add_drafts(skill, [query for query in queries if query.wording not in known]).path
    known = {query.wording for file in named_files for query in queries_in(skill, file)}
    last = named_files[-1] if named_files and read_for_editing(skill, named_files[-1]).in_place else None
    return add_drafts(skill, [query for query in queries if query.wording not in known], last).path


def users_own(skill: Skill, trigger_set: TriggerSet) -> list[Query]:
    """The queries that did not begin as drafts. Neither drafting nor a review changes these."""
    drafts = {key for source in trigger_set.sources for key in drafts_in(skill, source.path)}
    return [query for query in trigger_set.queries if query.key not in drafts]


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
    state = f"The starter file {short_path(path)} is not filled in yet."
    if not path.exists():
        rows = [{"query": "", "should_trigger": label, "hint": hint} for label in _HINTS for hint in _HINTS[label]]
        write_atomic(path, "[\n" + ",\n".join(f"  {json.dumps(row)}" for row in rows) + "\n]\n")
        state = f"Wrote a starter file, {short_path(path)}."
    return InputError(
        f"{skill.name} has no trigger set, and there is no model writer to draft one. {state}",
        'Fill in each "query" (ten of each label make a useful set) and run the same command again. '
        "Or have a model draft them: add --writer claude-code, or another model client.",
    )
