"""Gives a session the file that it needs before a client lists a skill with `paths`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from optimizer.base.documents import Notice, notice
from optimizer.clients.protocol import Client
from optimizer.clients.registry import facts_of, is_client_setting
from optimizer.skills.model import Skill
from optimizer.trials.layout import Place
from optimizer.trials.setup import Setup

_CHOICE = re.compile(r"\{([^{}]*)\}")
_EXAMPLES = ((r"\*\*/", ""), (r"/$", "/example.txt"), (r"\*\*$", "example.txt"), (r"\*+", "example"), (r"\?", "x"))
_CHARACTER_SET = re.compile(r"\[(\w)[^\]]*\]")
_MOST_PATTERNS = 200
_CONTENT = b"\n"


def with_matching_files(setup: Setup, skills: Sequence[Skill]) -> tuple[Setup, list[Notice]]:
    """The set-up in which the agent has been shown a file that matches each of these skills' `paths`.

    One of the user's own files is taken where one matches. Otherwise an empty one is made.
    """
    layouts, shown, unmatched = dict(setup.layouts), {}, []
    for client, layout in setup.layouts.items():
        for skill in skills:
            if not (patterns := hiding_paths(skill, client)):
                continue
            present = sorted({*setup.fixture_files, *(setup.project.files if setup.project else ())})
            if (name := _first_match(patterns, [*layout.opened, *present])) is None:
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
    patterns = hiding_paths(skill, client.info.name) if client.info.name in setup.layouts else ()
    return bool(patterns) and _first_match(patterns, setup.layout(client).opened) is None


def _first_match(patterns: Sequence[str], names: Iterable[str]) -> str | None:
    from pathspec import GitIgnoreSpec  # Few skills need it.

    try:
        spec = GitIgnoreSpec.from_lines(_spelled_out(patterns))
    except ValueError:
        return None
    return next(iter(spec.match_files(names)), None)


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
            yield path.as_posix()


def _shown_notice(shown: dict[str, str]) -> Notice:
    [(skill, file), *others] = shown.items()
    subject = f"{len(shown)} skills have `paths`" if others else f"{skill} has `paths`"
    files = "a file that matches each" if others else file
    message = f"{subject}, so each trial starts with the agent shown {files}. In daily use, that must happen first."
    return notice("paths_matched", message, evidence=[f"{name}: {file}" for name, file in shown.items() if others])


def hiding_paths(skill: Skill, client: str) -> list[str]:
    value = skill.fields.get("paths") if "paths" in facts_of(client).traps.hiding_fields else None
    return [str(each) for each in value] if isinstance(value, list) else [value] if isinstance(value, str) else []
