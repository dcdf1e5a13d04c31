"""Files for a skill and queries that came inside a request.

They exist only while the job runs, in a temporary folder. What lasts is the queue's record, which no client takes for a
skill.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from optimizer.skills.edit import quoted
from optimizer.skills.model import SKILL_FILE
from optimizer.trials.process import guarded_folder


def inline_paths(request: Mapping[str, Any], folder: Path) -> dict[str, Path]:
    """Where each inline setting's files go."""
    paths = {}
    if isinstance(request["skill"], dict):
        paths["skill"] = folder / "skills" / request["skill"]["name"]
    if any(isinstance(row, dict) for row in request.get("queries", ())):
        paths["queries"] = folder / "queries.json"
    return paths


@contextlib.contextmanager
def inline_files(request: Mapping[str, Any]) -> Iterator[dict[str, Path]]:
    if not inline_paths(request, Path()):
        yield {}
        return
    with guarded_folder() as folder:
        paths = inline_paths(request, folder)
        if "skill" in paths:
            skill = request["skill"]
            frontmatter = f"---\nname: {quoted(skill['name'])}\ndescription: {quoted(skill['description'])}\n---\n"
            paths["skill"].mkdir(parents=True)
            (paths["skill"] / SKILL_FILE).write_bytes((frontmatter + skill.get("body", "")).encode())
        if "queries" in paths:
            paths["queries"].write_bytes(json.dumps(request["queries"]).encode())
        yield paths
