"""The arms of the ablation. They differ in the skill that is installed and whether it is asked for, and no more."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.jobs.quality.results import Arm
from optimizer.jobs.settings import QualitySettings
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.read import name_of
from optimizer.trials.setup import Setup, set_up_skill


@dataclass(frozen=True)
class ArmSetup:
    arm: Arm
    stage: Setup
    skill: Skill | None
    invoke: bool = False


def bare_stage(
    settings: QualitySettings, skill: Skill, old: Skill | None, private: Sequence[Path]
) -> tuple[Setup, list[Notice]]:
    """What every arm has: the neighbours and fixtures, with no version of the skill and no private file."""
    versions = [skill, *([old] if old else [])]
    own = [path.resolve().relative_to(skill.folder.resolve()) for path in private if _is_in(path, skill.folder)]
    withheld = [*private, *(version.folder / name for version in versions for name in (Path(SKILL_FILE), *own))]
    stage, notices = set_up_skill(skill, settings.catalog, settings.fixtures, withheld)
    names = {version.name for version in versions}
    copies = [file for file in stage.fixture_files.values() if file.name == SKILL_FILE and _skill_name(file) in names]
    neighbours = tuple(other for other in stage.skills if other.name not in names)
    return replace(stage, skills=neighbours, withheld=(*withheld, *copies)), notices


def setups(bare: Setup, skill: Skill, old: Skill | None) -> list[ArmSetup]:
    return [
        ArmSetup("with_skill", installed(bare, skill), skill, invoke=True),
        ArmSetup("without_skill", bare, None),
        ArmSetup("automatic", installed(bare, skill), skill),
        *([ArmSetup("old_skill", installed(bare, old), old, invoke=True)] if old else []),
    ]


def installed(bare: Setup, skill: Skill) -> Setup:
    return replace(bare, skills=tuple(sorted((*bare.skills, skill), key=lambda each: each.name)))


def _is_in(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _skill_name(file: Path) -> str | None:
    with suppress(InputError):
        return name_of(read_skill_text(file))
    return None
