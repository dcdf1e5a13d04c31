"""Tell from a file's path which skill it is for."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from optimizer.queries import vocabulary as v
from optimizer.queries.paths import FoundFile
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE, Skill

_FOR_NO_SKILL = v.table(
    "negative negatives neg none shared common global distractor distractors unrelated irrelevant offtopic off"
)
_PLAIN = (
    v.LIST_WORDS
    | v.SIDE_WORDS
    | _FOR_NO_SKILL
    | v.table(
        "trigger triggers triggering activation routing routes should not no fire positive positives pos skill skills "
        "all general hard easy near miss misses out of scope topic held hold fixtures golden smoke extra more drafts "
        "confirm confirmation evaluations edited"
    )
)
"""Words that say what a file holds, and not whose it is."""


class Owners:
    """The skills that files may be named after: the given ones, and those that lie beside them."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        self.all = [*skills, *_beside(skills)]
        self._by_key: dict[str, list[Skill]] = defaultdict(list)
        for skill in self.all:
            for key in v.keys_of(skill):
                self._by_key[key].append(skill)

    def called(self, name: str) -> list[Skill]:
        """The skills with this name. Several plugins may each have one."""
        return self._by_key.get(v.skill_key(name), [])

    def in_title(self, title: str) -> list[Skill]:
        """The skills whose name a title is, apart from plain words round it, as in `pdf-tools.eval`.

        The longest name wins, and `pdf-tools-legacy` does not name `pdf-tools`.
        """
        words = v.words(title)
        starts = [at for at in range(len(words)) if all(map(_is_plain_word, words[:at]))]
        ends = [at for at in range(1, len(words) + 1) if all(map(_is_plain_word, words[at:]))]
        names = sorted(("".join(words[start:end]) for start in starts for end in ends), key=len, reverse=True)
        return next((self._by_key[name] for name in names if name in self._by_key), [])

    def of_files(self, files: Sequence[FoundFile]) -> dict[Path, list[Skill] | None]:
        """Each file's skills: none where its path names none, and None where it could be for different ones.

        The folder that was named counts only if nothing in it is named after a skill. It may be a repository that is
        named after one of its skills.
        """
        inner = {file.path: self._named_in(titles_of(file), file.path) for file in files}
        divided = {file.top for file in files if inner[file.path] != []}
        return {
            file.path: inner[file.path] if file.top in divided else self._named_in(_titles_above(file), file.path)
            for file in files
        }

    def _named_in(self, titles: Sequence[str], path: Path) -> list[Skill] | None:
        """`titles` are the names along the path, from the file upwards."""
        found: list[Skill] = []
        for title in titles:
            if any(title in skill.folder.parent.parts for skill in found):
                continue  # A plugin may have the name of one of its skills.
            named = _nearest(self.in_title(title), path)
            if named and found and named != found:
                if _is_plain(title):  # As in `tests/pdf.json`, where another skill is called `tests`.
                    continue
                if not _is_plain(found[0].name):
                    return None
            found = named or found
        return found if len({skill.description for skill in found}) < 2 else None


def is_part_of(skill: Skill, file: Path) -> bool:
    """Whether the skill is staged with this file. A test may refer to such a file, and trials still need it."""
    return file.is_relative_to(skill.folder) and not file.is_relative_to(skill.folder / EVALS_FOLDER)


def titles_of(file: FoundFile) -> list[str]:
    """The file's name without its suffix, and then the name of each folder between it and the one that was named."""
    return [file.path.stem, *reversed(file.path.parent.relative_to(file.top).parts)]


def has_plain_name(file: FoundFile) -> bool:
    """Whether its path says only what it holds, so that it cannot be named after some skill that is not known."""
    return all(map(_is_plain, titles_of(file)))


def is_named_as_shared(file: FoundFile) -> bool:
    """Whether its path is like `negatives.json` or `shared/cooking.json`."""
    titles = titles_of(file)
    if any(v.key(folder) in ("shared", "common", "global") for folder in titles[1:]):
        return True
    return has_plain_name(file) and any(_FOR_NO_SKILL.intersection(v.words(title)) for title in titles)


def _is_plain(title: str) -> bool:
    return all(map(_is_plain_word, v.words(title)))


def _is_plain_word(word: str) -> bool:
    return word in _PLAIN or word.isdigit()


def _titles_above(file: FoundFile) -> list[str]:
    """The nearest folder with a name of its own, as in `testing/pdf/evals/`, unless it holds several skills."""
    folder = next((each for each in (file.top, *file.top.parents) if not _is_plain(each.name)), None)
    holds_skills = folder and any(True for pattern in ("*", "skills/*") for _ in folder.glob(f"{pattern}/{SKILL_FILE}"))
    return [folder.name] if folder and not holds_skills else []


def _nearest(namesakes: Sequence[Skill], path: Path) -> list[Skill]:
    """Those of several skills of one name whose folders, such as their plugin's, the path names most."""
    shared = [len(set(skill.folder.parts) & set(path.parts)) for skill in namesakes]
    return [skill for skill, count in zip(namesakes, shared, strict=True) if count == max(shared)]


def _beside(skills: Sequence[Skill]) -> list[Skill]:
    """The other skills in the same folders. Only their folders' names are needed, so none is read."""
    own = {skill.folder for skill in skills}
    parents = [parent for parent in sorted({folder.parent for folder in own}) if os.access(parent, os.R_OK)]
    folders = (each for parent in parents for each in sorted(parent.iterdir()) if each not in own)
    return [
        replace(skills[0], folder=folder, name=folder.name, description=folder.name)
        for folder in folders
        if os.path.isfile(folder / SKILL_FILE)  # noqa: PTH113 (Path.is_file raises for a closed folder)
    ]
