"""The skill or the stored run that a request names, checked to be under ROOT."""

from typing import TypeVar

from optimizer.base.documents import Record, RunDocument
from optimizer.base.errors import InputError
from optimizer.jobs.report import read_run
from optimizer.server.context import Service
from optimizer.skills.model import Skill
from optimizer.skills.read import load_skill

R = TypeVar("R", bound=RunDocument)


class SkillName(Record):
    name: str
    path: str
    """Under ROOT."""
    description: str

    @classmethod
    def of(cls, service: Service, skill: Skill) -> "SkillName":
        return cls(name=skill.name, path=service.root.relative(skill.folder), description=skill.description)


def open_skill(service: Service, given: str) -> Skill:
    return load_skill(service.root.skill(given))


def open_result(service: Service, run_id: str, model: type[R]) -> R:
    result = read_run(service.runs.folder(run_id))
    if not isinstance(result, model):
        wanted = model.model_fields["kind"].default
        raise InputError(f"This is a run of {result.kind}, and not of {wanted}.", "Choose another run.")
    return result
