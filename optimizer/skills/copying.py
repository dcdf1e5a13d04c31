"""Writes the copy of a skill that a client is given."""

import json
from collections.abc import Collection
from pathlib import Path

from optimizer.skills.defuse import ACTING_FIELDS, is_harmless, without_acting_fields, without_shell
from optimizer.skills.frontmatter import SkillText, parse_skill_text
from optimizer.skills.load import NOT_HELPERS
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.quoting import quoted
from optimizer.skills.splice import CannotSplice, with_body, with_description
from optimizer.skills.trees import copy_files, scan_tree


def copy_skill(skill: Skill, destination: Path, *, defuse: bool, withheld: Collection[Path] = ()) -> None:
    """Write the skill as the folder `destination`, without `evals/` or `withheld` files.

    `defuse` also leaves out all that could act.
    """
    destination.mkdir(parents=True, exist_ok=True)
    if skill.folder.is_dir():
        labels = {path.resolve() for path in withheld}
        names = [n for n in scan_tree(skill.folder, NOT_HELPERS).files if (skill.folder / n).resolve() not in labels]
        copy_files(skill.folder, destination, [n for n in names if not defuse or is_harmless(skill.folder, n)])
    (destination / SKILL_FILE).write_bytes(staged_text(skill, defuse=defuse).encode())


def staged_text(skill: Skill, *, defuse: bool) -> str:
    """The user's own SKILL.md, with just the change that `apply` would make for a candidate.

    Its flaws are kept on purpose. A mended copy would load in a client that skips the real file, and score well there.
    """
    source = _edited(skill, defuse=defuse) or _written_afresh(skill, defuse=defuse)
    return with_body(source, without_shell(skill.body) if defuse else skill.body).text


def _edited(skill: Skill, *, defuse: bool) -> SkillText | None:
    if skill.source is None:
        return None
    try:
        source = with_description(skill.source, skill.description)
    except CannotSplice:
        return None
    if source.fields != skill.fields:
        return None
    return without_acting_fields(source) if defuse else source


def _written_afresh(skill: Skill, *, defuse: bool) -> SkillText:
    fields = {"name": skill.name, "description": skill.description, **skill.fields}
    lines = [
        f"{key if key.replace('-', '_').isidentifier() else quoted(key)}: {_flow(value)}"
        for key, value in fields.items()
        if not (defuse and key in ACTING_FIELDS)
    ]
    return parse_skill_text("\n".join(["---", *lines, "---", ""]), skill.file)


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quoted(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)
