"""What a request for a job may hold. A job's setting is refused until it is listed here."""

import json
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, Union

from pydantic import ConfigDict, Discriminator, Field, JsonValue, Tag, create_model, model_validator

from optimizer import api
from optimizer.base.documents import Many, Settings
from optimizer.base.limits import MAX_QUERIES, MAX_QUERY_CHARS

_SPENDING = "client model jobs timeout max_trials max_cost workspace fresh yes fixtures runs"
_TRIALS = f"{_SPENDING} queries threshold window"
_SEARCH = "writer schedule iterations holdout seed apply"
_CODE = "checkers unconfined"

ALLOWED = {
    "eval": f"{_TRIALS} catalog description schedule min_recall min_precision one_label",
    "optimize": f"{_TRIALS} {_SEARCH} catalog confirm candidates max_chars shorten",
    "catalog": f"{_TRIALS} {_SEARCH} pairs alone add fix fit budget fail_on_collision accept",
    "quality": f"{_SPENDING} {_CODE} catalog cases brief brief_file baseline writer max_turns checker_timeout "
    "draft_assertions compare dimension revise feedback",
    "check": f"{_TRIALS} {_CODE} catalog update_baseline max_age strict ignore fail_on_collision changed_since shard "
    "quality writer",
}
SUBJECTS = {"eval": "skill", "optimize": "skill", "catalog": "dirs", "quality": "skill", "check": "paths"}
"""The setting that a request's `skill` stands for."""


class Body(Settings):
    """The base of a route's body. FastAPI warns of a model that is built late."""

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
    aliases: ClassVar[dict[str, str]] = {"eval_set": "queries", "evals": "cases", "dirs": "skill", "paths": "skill"}

    kind: str

    @model_validator(mode="before")
    @classmethod
    def _named_as_fields(cls, values: Any) -> Any:
        """Keys may be spelt as the flags are, and a null is a flag that was not given."""
        if not isinstance(values, dict):
            return values
        try:
            json.dumps(values, ensure_ascii=False).encode()
        except (UnicodeError, RecursionError):
            raise ValueError("it holds half an emoji, or is nested too deeply") from None
        named: dict[str, Any] = {}
        for written, value in values.items():
            key = cls.aliases.get(spelt := written.replace("-", "_"), spelt)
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


def _form(value: Any) -> str:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return "inline" if isinstance(first, dict | Settings) else "path"


def _path_or_inline(path: Any, inline: Any) -> Any:
    return Annotated[Annotated[path, Tag("path")] | Annotated[inline, Tag("inline")], Discriminator(_form)]


_INLINE = {
    "skill": (_path_or_inline(Path, InlineSkill), ...),
    "queries": (_path_or_inline(Many[Path], Annotated[list[InlineQuery], Field(max_length=MAX_QUERIES)]), ()),
}
_OWN_FORMS: dict[str, dict[str, Any]] = {
    "eval": _INLINE,
    "optimize": _INLINE,
    "catalog": {"accept": (Many[str | tuple[str, str]], ())},
}


def _request_model(kind: str) -> type[JobRequest]:
    known = api.settings_model(kind).model_fields
    taken = {"skill": known[SUBJECTS[kind]], **{name: known[name] for name in ALLOWED[kind].split()}}
    fields: dict[str, Any] = {name: (field.annotation, field) for name, field in taken.items()}
    fields |= {"kind": (Literal[kind], ...), **_OWN_FORMS.get(kind, {})}
    summary = f"`skill` is a path under ROOT. The other keys are the flags of `optimize-description {kind}`."
    return create_model(f"{kind.title()}Request", __base__=JobRequest, __doc__=summary, **fields)


AnyRequest: Any = Annotated[Union[*map(_request_model, ALLOWED)], Field(discriminator="kind")]
