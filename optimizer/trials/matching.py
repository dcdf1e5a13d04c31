"""Gives a session the file that it needs before a client lists a skill with `paths`."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from optimizer.base.documents import Notice, notice
from optimizer.clients.protocol import Client
from optimizer.clients.registry import facts_of, is_client_setting
from optimizer.skills.model import Skill
from optimizer.trials.setup import Place, Setup

_CHOICE = re.compile(r"\{([^{}]*)\}")
_EXAMPLES = ((r"\*\*/", ""), (r"/$", "/example.txt"), (r"\*\*$", "example.txt"), (r"\*+", "example"), (r"\?", "x"))
_CHARACTER_SET = re.compile(r"\[(\w)[^\]]*\]")
_MOST_SHOWN_BYTES = 20_000
_MOST_PATTERNS = 200
_CONTENT = b"This is a sample file.\n"
_DOCUMENTS = frozenset({".pdf", ".docx", ".pptx", ".xlsx", ".xls", ".doc", ".ppt", ".zip", ".ipynb"})
"""A client opens such a file only if it is a real one, so a made-up one is a folder of that name with a note in it."""


def with_matching_files(setup: Setup, skills: Sequence[Skill]) -> tuple[Setup, list[Notice]]:
    """The set-up in which the agent has been shown a file that matches each of these skills' `paths`.

    One of the user's own files is taken where one matches. Otherwise a sample is made.
    """
    layouts, shown, unmatched = dict(setup.layouts), {}, []
    for client, layout in setup.layouts.items():
        for skill in skills:
            if not (patterns := _hiding_patterns(setup, skill, client)):
                continue
            if (name := _first_match(patterns, itertools.chain(layout.opened, _small_files(setup)))) is None:
                if (name := _first_match(patterns, _examples(patterns))) is None:
                    unmatched.append(skill.name)
                    continue
                layout = replace(layout, files={**layout.files, Place("", name): setup.snapshot.file_with(_CONTENT)})
            layouts[client] = layout = replace(layout, opened=tuple(dict.fromkeys((*layout.opened, name))))
            shown[skill.name] = name
    notices = [_shown_notice(shown)] if shown else []
    if unmatched:
        message = f"No file that a trial may have matches the `paths` of {', '.join(unmatched)}, so it stays hidden."
        notices.append(notice("paths_unmatched", message, "Correct the patterns, or add such a file with --fixtures."))
    return (replace(setup, layouts=layouts) if shown else setup), notices


def stays_hidden(setup: Setup, skill: Skill, client: Client) -> bool:
    """Whether a client hides a skill in this set-up, for want of a file that matches its `paths`."""
    patterns = _hiding_patterns(setup, skill, client.info.name)
    return bool(patterns) and _first_match(patterns, setup.layout(client).opened) is None


def _hiding_patterns(setup: Setup, skill: Skill, client: str) -> Sequence[str]:
    if client not in setup.layouts:
        return ()
    place = setup.layouts[client].places.get(skill.name)
    return facts_of(client).traps.hiding_patterns(skill.fields, in_plugin=bool(place and place.plugin))


def _first_match(patterns: Sequence[str], names: Iterable[str]) -> str | None:
    from pathspec import GitIgnoreSpec  # Few skills need it.

    try:
        spec = GitIgnoreSpec.from_lines(pattern.lower().removesuffix("/**") for pattern in _spelled_out(patterns))
    except ValueError:
        return None
    return next((name for name in names if spec.match_file(name.lower())), None)


def _small_files(setup: Setup) -> Iterator[str]:
    """The user's files that can be shown. An empty one opens nothing, and a large one would be paid for each time."""
    project = setup.project
    files = {name: project.copy / name for name in project.files} if project else {}
    for name, file in sorted({**files, **setup.fixture_files}.items()):
        if file.is_file() and 0 < file.stat().st_size <= _MOST_SHOWN_BYTES and file.suffix.lower() not in _DOCUMENTS:
            yield name


def _spelled_out(patterns: Sequence[str]) -> list[str]:
    """The patterns, with one for each choice in braces."""
    done: list[str] = []
    pending = list(patterns)
    while pending and len(done) < _MOST_PATTERNS:
        pattern = pending.pop(0)
        if choice := _CHOICE.search(pattern):
            pending[:0] = [pattern[: choice.start()] + word + pattern[choice.end() :] for word in choice[1].split(",")]
        else:
            done.append(pattern)
    return done


def _examples(patterns: Sequence[str]) -> Iterator[str]:
    """A plain file name for each pattern."""
    for pattern in _spelled_out(patterns):
        name = _CHARACTER_SET.sub(r"\1", pattern).lstrip("/")
        for wildcard, example in _EXAMPLES:
            name = re.sub(wildcard, example, name)
        path = PurePosixPath(name)
        if path.name and ".." not in path.parts and re.fullmatch(r"[\w./-]+", name) and not is_client_setting(path):
            yield (path / "notes.txt" if path.suffix.lower() in _DOCUMENTS else path).as_posix()


def _shown_notice(shown: dict[str, str]) -> Notice:
    [(skill, file), *others] = shown.items()
    subject = f"{len(shown)} skills have `paths`" if others else f"{skill} has `paths`"
    files = "a file that matches each" if others else file
    message = f"{subject}, so each trial starts with the agent shown {files}. In daily use, that must happen first."
    return notice("paths_matched", message, evidence=[f"{name}: {file}" for name, file in shown.items() if others])
