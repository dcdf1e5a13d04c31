"""Lints a tree of skills, and fixes what can be fixed without a change of meaning."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.limits import OverLimit
from optimizer.skills.copy import staged_text
from optimizer.skills.discover import find_skill_paths, unreadable
from optimizer.skills.edit import respell
from optimizer.skills.exclusion import Exclusion
from optimizer.skills.frontmatter import BrokenSkill, SkillText, parse_skill_text, read_skill_text
from optimizer.skills.lint.checks import all_flaws, listing_flaws
from optimizer.skills.lint.loading import loading_flaws
from optimizer.skills.lint.places import Placement, Places
from optimizer.skills.lint.rules import RULES, Finding, Flaw, LintResult, shown
from optimizer.skills.lint.traps import Traps
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.read import name_of
from optimizer.skills.rewrite import FileRewrite, rewrite_all

_IGNORE_COMMENT = re.compile(r"^# *lint-ignore:(.*)", re.MULTILINE)


def lint_skills(
    where: Sequence[Path],
    clients: Sequence[Traps],
    ignore: Sequence[str] = (),
    *,
    strict: bool = False,
    fix: bool = False,
    exclusion: Exclusion | None = None,
    loaded: Sequence[Skill] = (),
) -> LintResult:
    """Check every skill under these paths against the specification and the clients' traps.

    A broken skill is a finding. Only a path that holds no skill, or an unknown rule, raises `InputError`. The files
    of the `loaded` skills are not read again.
    """
    already = {skill.file: skill.source for skill in loaded}
    ignored = _known_rules(ignore)
    found = find_skill_paths(where, exclusion)
    paths, closed = found.files, found.closed
    if not paths and not closed:
        named = ", ".join(map(str, where))
        raise InputError(f"There is no {SKILL_FILE} in {named}.", "Give a skill, or a folder that holds skills.")
    findings = [Flaw("unreadable", 1, folder.message).at(folder.path) for folder in closed]
    fixed: list[Finding] = []
    by_name: dict[str, list[SkillText]] = defaultdict(list)
    places = Places(clients)
    for path, other_paths in paths.items():
        if path.name != SKILL_FILE:
            findings.append(Flaw("file-name-case", 1, f"No client loads a file named {path.name}.", clients).at(path))
        try:
            source = already.get(path) or read_skill_text(path)
            place = places.of(path, other_paths)
            flaws = _flaws(source, clients, place, ignored)
        except (InputError, OSError) as error:
            findings.append(_flaw_of(error, path).at(path))
            continue
        if fix and (repaired := _repair(source, flaws)):
            fixed += [flaw.at(path) for flaw in repaired]
            source = read_skill_text(path)
            flaws = _flaws(source, clients, place, ignored)
        findings += [flaw.at(path) for flaw in flaws]
        by_name[name_of(source)].append(source)
    findings += _duplicate_names(by_name)
    kept = sorted((f for f in findings if f.rule not in ignored), key=lambda f: (str(f.path), f.line, f.rule))
    sources = [source for sources in by_name.values() for source in sources]
    notices = (*found.notices, *(() if "upload-refused" in ignored else _client_fields(sources, clients)))
    return LintResult(skills=len(paths), strict=strict, findings=tuple(kept), fixed=tuple(fixed), notices=notices)


def listing_findings(skill: Skill, clients: Sequence[Traps]) -> list[Finding]:
    """The findings that can change whether a client shows and loads the skill, under the description being tested."""
    source = parse_skill_text(staged_text(skill, defuse=False), skill.file)
    # A client that is being measured is meant to load the skill, wherever that lies now.
    place = replace(Places(clients).of(skill.file), readers=clients)
    return [flaw.at(skill.file) for flaw in (*listing_flaws(source, clients), *loading_flaws(source, clients, place))]


def _rule_ids(texts: Sequence[str]) -> set[str]:
    """They are given singly or with commas."""
    return set(" ".join(texts).replace(",", " ").split())


def _known_rules(names: Sequence[str]) -> set[str]:
    """Raises `InputError` for a name that is not a rule."""
    rules = _rule_ids(names)
    if unknown := sorted(rules - RULES.keys()):
        close = difflib.get_close_matches(unknown[0], RULES, n=1)
        next_step = f"Did you mean {close[0]}?" if close else f"The rules are {', '.join(RULES)}."
        raise InputError(f"There is no lint rule named {unknown[0]}.", next_step)
    return rules


def _flaws(source: SkillText, clients: Sequence[Traps], place: Placement, ignored: Set[str]) -> list[Flaw]:
    skipped = ignored | _ignored_in(source)
    flaws = (*all_flaws(source, clients), *loading_flaws(source, clients, place))
    return [flaw for flaw in flaws if flaw.rule not in skipped]


def _ignored_in(source: SkillText) -> set[str]:
    return _rule_ids(_IGNORE_COMMENT.findall(source.text, source.front_start, source.front_end))


def _flaw_of(error: InputError | OSError, path: Path) -> Flaw:
    if isinstance(error, BrokenSkill):
        return Flaw("invalid-frontmatter", error.line, error.problem, fix=error.next_step)
    if isinstance(error, OSError):
        return Flaw("unreadable", 1, unreadable(path, error).message)
    return Flaw("over-limit" if isinstance(error, OverLimit) else "unreadable", 1, error.message, fix=error.next_step)


def _repair(source: SkillText, flaws: Sequence[Flaw]) -> list[Flaw]:
    """Write the fixes, and return the flaws that are gone. The last is made first, so that offsets stay valid."""
    changed, position, repaired = source, len(source.text), []
    repairs = [(flaw.repair, flaw) for flaw in flaws if flaw.repair]
    for repair, flaw in sorted(repairs, key=lambda pair: (-pair[0].start, -pair[0].end)):
        attempt = respell(changed, repair.start, repair.end, repair.text) if repair.end <= position else None
        if attempt and _same_but(changed, attempt, repair.start):
            changed, position = attempt, repair.start
            repaired.append(flaw)
    if repaired:
        rewrite_all([FileRewrite(source.path, source.text, changed.text)])
    return repaired[::-1]


def _same_but(old: SkillText, new: SkillText, offset: int) -> bool:
    """Whether every field has kept its value, other than the one at `offset`."""
    touched = {entry.key for entry in old.entries if entry.start == offset}
    return all(new.values.get(key) == value for key, value in old.values.items() if key not in touched)


def _duplicate_names(by_name: Mapping[str, Sequence[SkillText]]) -> Iterator[Finding]:
    for name, sources in by_name.items():
        for index, source in enumerate(sources):
            if len(sources) > 1 and "duplicate-name" not in _ignored_in(source):
                other = sources[0 if index else 1].path.parent
                message = f"{other} is also named {shown(name)}. Installed together, one hides the other."
                yield Flaw("duplicate-name", source.line_of("name"), message).at(source.path)


def _client_fields(sources: Sequence[SkillText], clients: Sequence[Traps]) -> Iterator[Notice]:
    """A client's own fields are right for that client, and matter only to a skill that is also uploaded."""
    own = {key for traps in clients for key in traps.own_fields}
    using = [source for source in sources if own & source.values.keys() and "upload-refused" not in _ignored_in(source)]
    if using:
        keys = ", ".join(sorted({key for source in using for key in own & source.values.keys()}))
        message = f"Anthropic's upload to Claude.ai refuses fields that only some clients read: {keys}."
        next_step = "Take them out of any copy that you upload."
        yield notice("upload_fields", message, next_step, [str(source.path) for source in using])
