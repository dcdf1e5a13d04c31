"""Which files a draft may bring into a trial's folder, and which of the user's files its writer is told of."""

import heapq
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from optimizer.base.digest import digest
from optimizer.base.words import stems
from optimizer.clients.registry import AGENT_CLIS, facts_of, is_client_setting
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.trials.setup import Setup

MOST_FILES = 3
_MOST_FILE_BYTES = 4000
_MOST_PATH_CHARS = 120
_MOST_PATHS = 200

# No part starts with a dot: hidden files such as `.env` and `.gitattributes` configure clients and git.
_PLAIN_PATH = re.compile(r"(?:\.github/workflows/)?(?:\w(?:[\w .@+-]{0,58}\w)?(?:/(?!\Z)|\Z))+")
_RESERVED_NAMES = (SKILL_FILE.lower(), "head")
"""A folder that holds the first is a skill, and git may take one that holds the second for a repository."""


def may_bring(files: Mapping[str, bytes], setup: Setup) -> bool:
    """Whether these are a few small files that stay in the trial folder, replace nothing, and instruct no client."""
    if not files:
        return True
    if len(files) > MOST_FILES or any(len(content) > _MOST_FILE_BYTES for content in files.values()):
        return False
    if not all(map(_is_plain, files)) or any(_is_in_project(name, setup) for name in files):
        return False
    names = [*files, *setup.fixture_files]
    return all(sum(_overlap(name, other) for other in names) == 1 for name in files)


def paths_to_show(skills: Sequence[Skill], setup: Setup, number: int) -> list[str]:
    """Some paths that every trial has, those nearest the skills' subject first. Another `number` picks others."""
    subject = {stem for skill in skills for stem in stems(f"{skill.name} {skill.description}")}
    names = {*setup.fixture_files, *(setup.project.files if setup.project else ())}

    def rank(name: str) -> tuple[bool, bool, str]:
        return subject.isdisjoint(stems(re.sub(r"[\W_]", " ", name))), "/" in name, digest(number, name)

    return list(filter(_is_plain, heapq.nsmallest(_MOST_PATHS, (name for name in names if name[0] != "."), key=rank)))


def _is_plain(name: str) -> bool:
    if len(name) > _MOST_PATH_CHARS or not _PLAIN_PATH.fullmatch(name):
        return False
    path = PurePosixPath(name.casefold())
    instructs = any(path.match(each.lower()) for cli in AGENT_CLIS for each in facts_of(cli).instruction_files)
    return not (instructs or is_client_setting(path) or path.name in _RESERVED_NAMES)


def _is_in_project(name: str, setup: Setup) -> bool:
    """Whether the project has something at this path, or a file or a link where it needs a folder."""
    if setup.project is None:
        return False
    folders = (setup.project.copy / folder for folder in PurePosixPath(name).parents[:-1])
    return os.path.lexists(setup.project.copy / name) or any(each.is_symlink() or each.is_file() for each in folders)


def _overlap(one: str, other: str) -> bool:
    """Whether two files cannot both exist, on a disk that ignores case."""
    shorter, longer = sorted((f"{one.casefold()}/", f"{other.casefold()}/"), key=len)
    return longer.startswith(shorter)
