"""The skills of a catalog, which of them can be installed together, and their trigger sets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.text import some
from optimizer.jobs.catalog.results import CatalogEntry
from optimizer.jobs.settings import CatalogSettings
from optimizer.queries.load import NoTriggerSet, load_catalog_queries, load_trigger_sets
from optimizer.queries.model import NO_SKILL, Query, TriggerSet
from optimizer.skills.discover import Broken, find_skills
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.read import load_skill
from optimizer.skills.rewrite import unfinished_apply_notices
from optimizer.trials.assembly import Assembly
from optimizer.trials.choice import client_names
from optimizer.trials.installed import installed_skills, none_installed
from optimizer.trials.neighbours import with_distinct_names


@dataclass(frozen=True)
class Inventory:
    dirs: tuple[Path, ...]
    """The folders that were given, or else those that hold the installed skills."""
    skills: tuple[Skill, ...]
    """All that were found, the newcomer, and the `outsiders`."""
    installed: tuple[Skill, ...]
    """One of each name, in order of name."""
    newcomer: Skill | None
    replaced: Skill | None
    """The skill whose name the newcomer has."""
    trigger_sets: Mapping[Path, TriggerSet]
    """By skill folder."""
    central_queries: tuple[Query, ...]
    """The queries of the files that are no one skill's, each with the skill that it should load."""
    label_files: tuple[Path, ...]
    broken: tuple[Broken, ...]
    notices: tuple[Notice, ...]
    assembly: Assembly
    outsiders: frozenset[str] = frozenset()
    """The skills that are installed with the catalog's, but lie outside its folders. They are never rewritten."""

    @property
    def before_newcomer(self) -> tuple[Skill, ...]:
        others = [skill for skill in self.installed if skill is not self.newcomer]
        return _by_name([*others, self.replaced] if self.replaced else others)

    def own(self, skills: Iterable[Skill]) -> list[Skill]:
        """These skills without the `outsiders`."""
        return [skill for skill in skills if skill.name not in self.outsiders]

    def entries(self) -> tuple[CatalogEntry, ...]:
        folders = {skill.folder for skill in self.installed}
        return tuple(
            CatalogEntry(
                name=skill.name, description=skill.description, path=skill.folder, installed=skill.folder in folders
            )
            for skill in self.skills
        )


def take_inventory(settings: CatalogSettings) -> Inventory:
    """A skill or a trigger set that cannot be read is reported. Only a catalog with no skill at all raises."""
    roots, add = settings.dirs or list(installed_skills()), settings.add
    if not roots:
        raise none_installed()
    dirs = settings.dirs or tuple(dict.fromkeys(folder.parent for folder in roots))
    found = find_skills(roots, settings.exclusion)
    if not found.skills:
        where = ", ".join(map(str, dirs))
        if found.broken:
            raise InputError(
                f"No skill in {where} can be read. {found.broken[0].message}",
                "`optimize-description lint` shows what is wrong with each.",
            )
        raise InputError(f"No {SKILL_FILE} was found in {where}.", "Give a folder that holds skills, at any depth.")
    newcomer = load_skill(add) if add else None
    present = [skill for skill in found.skills if not (newcomer and skill.folder.samefile(newcomer.folder))]
    as_read = [*present, newcomer] if newcomer else present
    present = with_distinct_names(present, settings.within)
    named: dict[str, Skill] = {}
    left_out = [skill for skill in present if named.setdefault(skill.name.casefold(), skill) is not skill]
    replaced = named.get(newcomer.name.casefold()) if newcomer else None
    if (
        newcomer
        and replaced
        and (apart := with_distinct_names([newcomer, replaced], settings.within)[0]) is not newcomer
    ):
        newcomer, replaced = apart, None  # It comes in a plugin of its own.
    if newcomer:
        named[newcomer.name.casefold()] = newcomer
    # Central data knows a skill by its name, so it goes to the one that trials install under that name.
    shadowed = {skill.folder for skill in (*left_out, replaced) if skill}
    read, central = load_catalog_queries([skill for skill in as_read if skill.folder not in shadowed], settings.queries)
    others = load_trigger_sets([skill for skill in as_read if skill.folder in shadowed])
    notices = [*found.notices, *read.notices]
    notices += [_same_name_notice(left_out)] if left_out else []
    notices += unfinished_apply_notices(skill.file for skill in present)
    notices += _unread_notice(as_read, {**read.errors, **others.errors})
    if clash := named.pop(NO_SKILL, None):
        message = f"{clash.folder} is left out of trials: in routing, the name {NO_SKILL} means that no skill loads."
        notices.append(notice("reserved_name", message, "Rename the skill."))
    skills = (*present, newcomer) if newcomer else tuple(present)
    without = [skill.folder for skill in (*left_out, replaced, clash) if skill] + [b.path.parent for b in found.broken]
    without += found.excluded
    assembly = Assembly(
        list(named.values()), settings, client_names(settings) if settings.needs_client else (), without
    )
    outsiders = [member.skill for member in assembly.found.all if not member.is_subject]
    return Inventory(
        dirs=dirs,
        skills=(*skills, *outsiders),
        installed=assembly.found.skills,
        newcomer=newcomer,
        replaced=replaced,
        trigger_sets={**read.sets, **others.sets},
        central_queries=central,
        label_files=read.label_files,
        broken=found.broken,
        notices=(*notices, *assembly.notices, *_outsiders_notice(outsiders)),
        assembly=assembly,
        outsiders=frozenset(skill.name for skill in outsiders),
    )


def _by_name(skills: Sequence[Skill]) -> tuple[Skill, ...]:
    return tuple(sorted(skills, key=lambda skill: skill.name))


def _outsiders_notice(outsiders: Sequence[Skill]) -> list[Notice]:
    if not outsiders:
        return []
    some = "1 skill" if len(outsiders) == 1 else f"{len(outsiders):,} skills"
    message = f"The catalog also has {some} installed with it from other folders, which no run rewrites."
    return [notice("other_folders", message, evidence=[str(skill.folder) for skill in outsiders])]


def _same_name_notice(left_out: Sequence[Skill]) -> Notice:
    some = "1 skill has" if len(left_out) == 1 else f"{len(left_out):,} skills have"
    return notice(
        "same_name",
        f"{some} the name of another. They cannot be installed together, so trials use the first of each name.",
        "Rename or remove them.",
        [str(skill.folder) for skill in left_out],
    )


def _unread_notice(skills: Sequence[Skill], errors: Mapping[Path, InputError]) -> list[Notice]:
    unread = {folder: error for folder, error in errors.items() if not isinstance(error, NoTriggerSet)}
    faults = [(skill.name, unread[skill.folder]) for skill in skills if skill.folder in unread]
    if not faults:
        return []
    names = some([name for name, _ in faults], 5)
    message = f"The trigger set of {names} cannot be read, so its queries are left out. {faults[0][1].message}"
    evidence = [f"{name}: {error}" for name, error in faults]
    return [notice("trigger_set_unread", message, "`optimize-description queries SKILL` checks one.", evidence)]
