"""Describes how a client reads SKILL.md. Each client's package fills in a `Traps`, and `lint` is given them all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Spelling:
    """How a value that is not valid YAML was written. That decides whether a client's lenient fallback reads it."""

    key: str
    nested: bool
    """Whether the key is inside another field, such as `metadata`."""
    first_line: str
    """What follows the key's colon on its own line."""
    wrapped: bool
    """Whether the value goes on in another line."""

    @property
    def in_quotes(self) -> bool:
        return self.first_line.startswith(("'", '"'))

    @property
    def has_json_escapes(self) -> bool:
        """Whether it is a quoted value with an emoji written as two escapes, which JSON allows and YAML does not."""
        return self.in_quotes and "\\ud" in self.first_line.lower()


@dataclass(frozen=True)
class Traps:
    """What makes one client skip, hide or misread a skill. The defaults describe a client that reads anything."""

    client: str
    """The name that `--client` takes."""
    product: str
    """The name that messages use."""
    fails_on: Callable[[Spelling], bool] = lambda spelling: False
    """Whether the client fails to read a value that is not valid YAML."""
    lists_unread_skills: bool = False
    """Whether a skill whose frontmatter it cannot read is listed with other text, where most clients skip it."""
    refuses_bom: bool = False
    refuses_repeated: Callable[[str], bool] = lambda key: False
    """Whether it skips a skill that gives this field twice."""
    strict_types: Mapping[str, type] = field(default_factory=dict)
    """It skips a skill in which one of these fields has another type."""
    ends_at_any_dashes: bool = False
    """Whether it ends the frontmatter at the first `---`, even in the middle of a line."""
    needs_name: bool = False
    lists_by_folder: bool = False
    """Whether it names a skill after its folder, whatever the `name` field says."""
    cuts_at: int | None = None
    """The most characters of a description that it shows."""
    skips_over: int | None = None
    """It skips a skill whose description has more characters than this."""
    own_fields: tuple[str, ...] = ()
    """The fields that it reads beyond those of the specification."""
    hiding_flags: tuple[str, ...] = ()
    """Fields that hide a skill from the model when they are true."""
    is_true: Callable[[object], bool] = lambda value: value is True
    """Whether it takes a flag's value for true."""
    read_paths: Callable[[object], tuple[str, ...]] = lambda value: ()
    """The patterns in a `paths` field that hide a skill until the agent reads a file that matches."""
    hiding_files: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """YAML files in a skill's folder, each with the section and key that hide the skill when false."""

    def is_on(self, fields: Mapping[str, object], flag: str, *, default: bool = False) -> bool:
        """Whether the client takes a flag in a skill's frontmatter for true. `default` holds where it is left out."""
        return self.is_true(fields[flag]) if flag in fields else default

    def hiding_flag(self, fields: Mapping[str, object]) -> str | None:
        """The flag, if any, that keeps a skill with this frontmatter from the client's model."""
        return next((flag for flag in self.hiding_flags if self.is_on(fields, flag)), None)

    def hiding_patterns(self, fields: Mapping[str, object], *, in_plugin: bool = False) -> tuple[str, ...]:
        """The patterns of which a file must match one before the skill is listed. A plugin's skill never waits."""
        return () if in_plugin else self.read_paths(fields.get("paths"))
