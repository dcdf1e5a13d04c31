"""The tree of skills that a check covers, and which of them this run checks."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from optimizer.base.digest import digest
from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.clients.registry import frontmatter_traps
from optimizer.jobs.catalog.screen import screen
from optimizer.jobs.check.baseline import baseline_file
from optimizer.jobs.check.results import NewCollision, Shard
from optimizer.jobs.settings import CheckSettings
from optimizer.jobs.settings_file import SETTINGS_FILE
from optimizer.queries.paths import existing_part
from optimizer.skills.discover import find_skills
from optimizer.skills.lint.rules import Finding
from optimizer.skills.lint.run import lint_skills
from optimizer.skills.model import SKILL_FILE, Skill, folder_of
from optimizer.trials.assembly import Assembly
from optimizer.trials.choice import client_names
from optimizer.trials.neighbours import with_distinct_names

_FRONTMATTER = re.compile(rb".*?^---.*?^---", re.DOTALL | re.MULTILINE)
_SETTINGS_FILES = frozenset({SETTINGS_FILE, "pyproject.toml"})


@dataclass(frozen=True)
class SkillTree:
    """The skills under the given paths. They are installed together, as each other's neighbours."""

    skills: Mapping[Path, Skill]
    """Those that can be read, by folder."""
    assembly: Assembly
    """These and their neighbours."""
    names: Mapping[Path, str]
    """What the result calls each of them, by folder: `plugin:skill` where two plugins have a skill of one name."""
    findings: Mapping[Path, Sequence[Finding]]
    had_baselines: bool
    chosen: Sequence[Path]
    """The folders that this run checks, after `--shard` and `--changed-since`."""
    unaffected: int
    shard: Shard | None
    notices: Sequence[Notice]

    @cached_property
    def installed(self) -> dict[str, Skill]:
        """One skill of each name, in order of name."""
        named = (replace(each, name=self.names.get(each.folder, each.name)) for each in self.assembly.found.skills)
        return {skill.name: skill for skill in sorted(named, key=lambda skill: skill.name)}

    @cached_property
    def listings(self) -> dict[str, str]:
        return {name: skill.listing_hash for name, skill in self.installed.items()}

    def collisions_of(self, skill: Skill) -> Sequence[NewCollision]:
        """The neighbours that a skill may compete with. This takes seconds, so ask only if a listing changed."""
        return self._collisions.get(self.names[skill.folder], ())

    @cached_property
    def _collisions(self) -> dict[str, list[NewCollision]]:
        found: dict[str, list[NewCollision]] = {}
        for pair in screen(list(self.installed.values()), {}):
            for name, other in (pair.skills, pair.skills[::-1]):
                found.setdefault(name, []).append(NewCollision(skill=other, score=pair.score, reason=pair.reason))
        return found


def read_tree(settings: CheckSettings) -> SkillTree:
    """Find and lint the skills, and choose those to check."""
    linted = lint_skills(settings.paths, frontmatter_traps(), settings.ignore, exclusion=settings.exclusion)
    found = find_skills(settings.paths, settings.exclusion)
    findings: dict[Path, list[Finding]] = {}
    for finding in linted.findings:
        findings.setdefault(folder_of(finding.path), []).append(finding)
    assembly = Assembly(found.skills, settings, client_names(settings))
    neighbours = [member.skill for member in assembly.found.all if not member.is_subject]
    folders = sorted({skill.folder for skill in found.skills} | {folder_of(each.path) for each in found.broken})

    mine, shard = folders, None
    if settings.shard:
        number, of = map(int, settings.shard.split("/"))
        tree_hash = digest(len(folders), sorted(skill.hash for skill in (*found.skills, *neighbours)))
        mine, shard = folders[number - 1 :: of], Shard(number=number, of=of, tree_hash=tree_hash)
    chosen = mine
    if settings.changed_since is not None:
        plugins = assembly.found.plugins
        siblings = [skill.folder.parent for skill in neighbours]
        roots = [*settings.paths, *settings.catalog, *dict.fromkeys(siblings)]
        shared = [*map(existing_part, settings.queries), *filter(None, [settings.fixtures])]
        around = [*filter(None, [settings.project]), *(plugin.root for plugin in plugins)]
        chosen = _affected_since(settings.changed_since, mine, roots, shared, around)
    return SkillTree(
        skills={skill.folder: skill for skill in found.skills},
        assembly=assembly,
        names={skill.folder: skill.name for skill in with_distinct_names(found.skills, settings.within)},
        findings=findings,
        had_baselines=any(baseline_file(skill).exists() for skill in found.skills),
        chosen=chosen,
        unaffected=len(mine) - len(chosen),
        shard=shard,
        notices=[*found.notices, *assembly.notices],
    )


def _affected_since(
    ref: str, folders: Sequence[Path], roots: Sequence[Path], shared: Sequence[Path], around: Sequence[Path]
) -> list[Path]:
    """The folders that have a file changed since `ref`, committed or not.

    A change to a `shared` path, or to the frontmatter of any skill under `roots`, affects all of them. So does one
    to a project or plugin that is `around` them, outside its skills.
    """
    start = roots[0] if roots[0].is_dir() else roots[0].parent
    top = Path(_git(start, ref, "rev-parse", "--show-toplevel").decode().strip()).resolve()
    base = _git(top, ref, "merge-base", "--end-of-options", ref, "HEAD").decode().strip()
    listed = _git(top, ref, "diff", "--name-only", "--no-renames", "-z", base)
    listed += _git(top, ref, "ls-files", "--others", "--exclude-standard", "-z")
    changed = [top / name for name in listed.decode(errors="surrogateescape").split("\0") if name]

    def affects_all(file: Path) -> bool:
        if file.is_dir():  # A submodule or a linked folder, of which git says only that it changed.
            return any(file.is_relative_to(root) or root.is_relative_to(file) for root in map(Path.resolve, roots))
        if file.name.lower() == SKILL_FILE.lower() and _is_under(file, roots):
            return _frontmatter_lines(_file_at(base, top, file)) != _frontmatter_lines(
                file.read_bytes() if file.is_file() else b""
            )
        if _is_under(file, around) and not any((folder / SKILL_FILE).exists() for folder in file.parents):
            return True
        is_settings = file.name.lower() in _SETTINGS_FILES and _is_under(start.resolve(), [file.parent])
        return is_settings or _is_under(file, shared)

    if any(map(affects_all, changed)):
        return list(folders)
    touched = {parent for file in changed for parent in file.parents}
    # Git cannot tell whether a skill outside this repository has changed, so it is checked.
    return [folder for folder in folders if folder.resolve() in touched or not _is_under(folder.resolve(), [top])]


def _is_under(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder.resolve()) for folder in folders)


def _frontmatter_lines(content: bytes) -> list[bytes]:
    match = _FRONTMATTER.match(content.removeprefix(b"\xef\xbb\xbf"))
    return (match[0] if match else content).splitlines()


def _file_at(commit: str, top: Path, file: Path) -> bytes:
    argv = ["git", "show", f"{commit}:{file.relative_to(top).as_posix()}"]
    return subprocess.run(argv, cwd=top, capture_output=True, check=False).stdout


def _git(folder: Path, ref: str, *arguments: str) -> bytes:
    try:
        ran = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise InputError("--changed-since needs git, which is not installed.", "Install it, or check all.") from error
    if ran.returncode:
        cause = ran.stderr.decode(errors="replace").strip().rstrip(".") or "it shares no history with HEAD"
        raise InputError(
            f"Could not compare with {ref}: {cause}.",
            "Name a commit or branch of the skills' repository. In CI, fetch its history (fetch-depth: 0).",
        )
    return ran.stdout
