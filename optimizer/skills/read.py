"""Reads a skill from its folder."""

import os
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.skills.frontmatter import BrokenSkill, SkillText, read_skill_text
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE, Skill
from optimizer.skills.trees import hash_tree

NOT_HELPERS = (SKILL_FILE, EVALS_FOLDER)


def load_skill(path: Path) -> Skill:
    """Load a skill from its folder or its SKILL.md. Raises `InputError`."""
    folder = absolute(path)
    if not folder.exists():
        raise InputError(f"{path} does not exist.", f"Give a skill's folder, or its {SKILL_FILE}.")
    if not folder.is_dir():
        if folder.name.lower() != SKILL_FILE.lower():
            raise InputError(f"{path} is not a skill.", f"Give a skill's folder, or its {SKILL_FILE}.")
        folder = folder.parent
    file = skill_file_among(os.listdir(folder))  # noqa: PTH208
    if file is None:
        inner = next((f for pattern in ("*/", "*/*/") for f in sorted(folder.glob(pattern + SKILL_FILE))), None)
        example = f", such as {inner.parent}" if inner else ""
        raise InputError(f"There is no {SKILL_FILE} in {path}.", f"Give the folder of one skill{example}.")
    return load_skill_file(folder / file)


def is_folder_of_skills(path: Path) -> bool:
    """Whether a path is a folder that is no skill itself, so that any skills are further down."""
    return path.is_dir() and skill_file_among(os.listdir(path)) is None  # noqa: PTH208


def load_skill_file(file: Path) -> Skill:
    """Load a skill whose file is known to exist under this absolute path."""
    if file.name != SKILL_FILE:
        raise BrokenSkill(file, 1, f"No client loads a file named {file.name}.", f"Rename it to {SKILL_FILE}.")
    source = read_skill_text(file)
    if not source.description:
        raise no_description(source)
    return Skill(
        folder=file.parent,
        name=name_of(source),
        description=source.description,
        body=source.body,
        fields=source.fields,
        files_hash=hash_tree(file.parent, NOT_HELPERS),
        source=source,
    )


def name_of(source: SkillText) -> str:
    """The stated name, or the folder's, which the clients that accept a skill with no name use."""
    name = source.values.get("name")
    stated = str(name).strip() if isinstance(name, str | int | float) else ""
    return stated or source.path.parent.name


def no_description(source: SkillText) -> BrokenSkill:
    """The error for a description that is missing, empty or not text."""
    value, line = source.values.get("description"), source.line_of("description")
    if value is None or isinstance(value, str):
        next_step = "Add description: with what the skill does and when to use it."
        return BrokenSkill(source.path, line, "The skill has no description.", next_step)
    kind = {dict: "a mapping", list: "a list", bool: "true or false"}.get(type(value), "a number")
    problem = f"YAML reads the description as {kind}, not as text."
    return BrokenSkill(source.path, line, problem, "Put it in double quotes.")


def skill_file_among(names: list[str]) -> str | None:
    """The skill's file among a folder's names: SKILL.md, or else that name in the wrong case.

    On a file system that ignores case, only the listing can tell the two apart.
    """
    if SKILL_FILE in names:
        return SKILL_FILE
    return next((name for name in names if name.lower() == SKILL_FILE.lower()), None)


def absolute(path: Path) -> Path:
    """An absolute path that keeps links where it can, since a client knows a linked skill by the link's name."""
    return path.resolve() if ".." in path.parts else path.absolute()
