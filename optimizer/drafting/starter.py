"""A trigger set for the user to fill in, where there is no model to draft one."""

import json

from optimizer.base.errors import InputError
from optimizer.base.storage import write_atomic
from optimizer.queries.model import EVALS_FOLDER
from optimizer.skills.model import Skill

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
    """Write the file unless it is there, and return the error to stop with.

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
