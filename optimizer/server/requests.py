"""What a request for a job may hold, which follows from the job's settings.

A setting is refused in a request unless it is declared with `request=True`.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, Union

from pydantic import ConfigDict, Discriminator, Field, JsonValue, Tag, create_model, model_validator

from optimizer.base.limits import MAX_QUERIES, MAX_QUERY_CHARS
from optimizer.base.settings import Many, Settings, argument_name, declared
from optimizer.jobs.table import JOBS
from optimizer.skills.edit import quoted
from optimizer.skills.model import SKILL_FILE
from optimizer.trials.process import guarded_folder

SERVED = {job.name: job.settings_model for job in JOBS.values() if job.served}
"""The settings of each kind of job that a request can ask for."""
SUBJECTS = {kind: argument_name(model) for kind, model in SERVED.items()}
"""The setting that a request's `skill` stands for."""
LIMITS = ("max_cost", "max_trials")
_ALIASES = dict.fromkeys(SUBJECTS.values(), "skill") | {
    each.alias: name for model in SERVED.values() for name, each in declared(model).items() if each.alias
}


class Body(Settings):
    """The base of a route's body. It is built at once, since FastAPI warns of a model that is built late."""

    model_config = ConfigDict(defer_build=False)


class InlineSkill(Settings):
    """A skill that is sent, not read from the served folder. It has no other frontmatter and no files."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    description: str = Field(min_length=1)
    body: str = ""


class InlineQuery(Settings):
    """A row of a trigger set. Its other keys are read as they would be in a file."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]

    query: str = Field(min_length=1, max_length=MAX_QUERY_CHARS)
    should_trigger: bool
    group: str | int | None = None


class JobRequest(Body):
    """The base of each kind of job's request."""

    kind: str
    settings_file: bool = Field(False, description="Take what the request leaves out from a settings file under ROOT.")

    @model_validator(mode="before")
    @classmethod
    def _named_as_fields(cls, values: Any) -> Any:
        """Give each key its field's name. It may be spelt as its flag is, and a null counts as not given."""
        if not isinstance(values, dict):
            return values
        try:
            json.dumps(values, ensure_ascii=False).encode()
        except (UnicodeError, RecursionError):
            raise ValueError("it holds half an emoji, or is nested too deeply") from None
        named: dict[str, Any] = {}
        for written, value in values.items():
            key = _ALIASES.get(spelt := written.replace("-", "_"), spelt)
            if key in named:
                raise ValueError(f"{key} is given twice")
            if value is not None or key not in cls.model_fields:
                named[key] = value
        return named

    @model_validator(mode="after")
    def _inline_is_whole(self) -> Self:
        values = dict(self)
        if isinstance(values["skill"], InlineSkill) and not values["queries"]:
            raise ValueError("an inline skill needs `queries`")
        if isinstance(values["skill"], InlineSkill) and values.get("apply"):
            raise ValueError("an inline skill has no file to `apply` a result to")
        return self

    def given(self) -> dict[str, Any]:
        """Only what the caller said, as JSON values."""
        return self.model_dump(mode="json", exclude_unset=True)


def _path_or_inline_tag(value: Any) -> str:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return "inline" if isinstance(first, dict | Settings) else "path"


def _skill_tag(value: Any) -> str:
    return "paths" if isinstance(value, list) else _path_or_inline_tag(value)


_SKILLS_OR_INLINE: Any = Annotated[
    Annotated[Path, Tag("path")]
    | Annotated[list[Path], Field(min_length=1), Tag("paths")]
    | Annotated[InlineSkill, Tag("inline")],
    Discriminator(_skill_tag),
]


def _path_or_inline(path: Any, inline: Any) -> Any:
    return Annotated[
        Annotated[path, Tag("path")] | Annotated[inline, Tag("inline")], Discriminator(_path_or_inline_tag)
    ]


_INLINE = {
    "skill": (_SKILLS_OR_INLINE, ...),
    "queries": (_path_or_inline(Many[Path], Annotated[list[InlineQuery], Field(max_length=MAX_QUERIES)]), ()),
}


_OWN_TYPES: dict[str, dict[str, Any]] = {
    "eval": _INLINE,
    "optimize": _INLINE,
    "catalog": {
        "skill": (Many[Path], Field(min_length=1)),  # With none, the job would take the operator's installed skills.
        **dict.fromkeys(("accept", "pair"), (Many[str | tuple[str, str]], ())),
    },
}
"""The keys that take something else in a request than the type of their setting says."""


def _request_model(kind: str) -> type[JobRequest]:
    known = SERVED[kind].model_fields
    allowed = {name: known[name] for name, each in declared(SERVED[kind]).items() if each.request}
    taken = {"skill": known[SUBJECTS[kind]], **allowed}
    fields: dict[str, Any] = {name: (field.annotation, field) for name, field in taken.items()}
    fields |= {"kind": (Literal[kind], ...), **_OWN_TYPES.get(kind, {})}
    summary = f"`skill` is a path under ROOT. The other keys are the flags of `optimize-description {kind}`."
    return create_model(f"{kind.title()}Request", __base__=JobRequest, __doc__=summary, **fields)


AnyRequest: Any = Annotated[Union[*map(_request_model, SERVED)], Field(discriminator="kind")]


def inline_paths(request: Mapping[str, Any], folder: Path) -> dict[str, Path]:
    """Where each inline setting's files go."""
    paths = {}
    if isinstance(request["skill"], dict):
        paths["skill"] = folder / "skills" / request["skill"]["name"]
    if any(isinstance(row, dict) for row in request.get("queries", ())):
        paths["queries"] = folder / "queries.json"
    return paths


@contextlib.contextmanager
def inline_files(request: Mapping[str, Any]) -> Iterator[dict[str, Path]]:
    """Write a skill and queries that came inside a request to a temporary folder, and give their paths by setting.

    They exist only while the job runs. What lasts is the queue's record, which no client takes for a skill.
    """
    if not inline_paths(request, Path()):
        yield {}
        return
    with guarded_folder() as folder:
        paths = inline_paths(request, folder)
        if "skill" in paths:
            skill = request["skill"]
            frontmatter = f"---\nname: {quoted(skill['name'])}\ndescription: {quoted(skill['description'])}\n---\n"
            paths["skill"].mkdir(parents=True)
            (paths["skill"] / SKILL_FILE).write_bytes((frontmatter + skill.get("body", "")).encode())
        if "queries" in paths:
            paths["queries"].write_bytes(json.dumps(request["queries"]).encode())
        yield paths
