"""Describes how a client finds and reads SKILL.md. Each client's package fills in a `Traps` for `lint`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from optimizer.base.text import all_of

Fields = Mapping[str, object]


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
class FolderSearch:
    """How a client looks for skills in a skills folder or a plugin."""

    depth: int | None = None
    """The most levels that it goes down. A folder that lies directly in the skills folder is at level 1."""
    skips_folder: Callable[[str], bool] = lambda name: False
    stops_at_skills: bool = False
    """Whether it looks no further inside a folder that is a skill."""
    skips_linked_files: bool = False
    """Whether it skips a SKILL.md that is a symbolic link."""
    skips_links_in_plugins: bool = False
    """Whether it skips linked folders too, where they are in a plugin."""
    declared: Literal["adds", "replaces", "ignored"] = "ignored"
    """What the `skills` of a plugin's manifest does to the usual folder."""


@dataclass(frozen=True)
class ManifestRules:
    """What a client asks of a plugin's manifest, besides that it is a JSON object."""

    needs: tuple[str, ...] = ()
    refuses_bom: bool = False


@dataclass(frozen=True)
class Approval:
    """When a client asks the user before it lets the model load a skill."""

    needed_for: Callable[[Fields], Sequence[str]]
    """The fields of a frontmatter that make it ask."""
    headless: str
    """The command under which nobody can be asked."""
    how_to_give: str


@dataclass(frozen=True, eq=False)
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
    approval: Approval | None = None
    refused_commands: Callable[[Fields, str], Iterable[tuple[int, str, str]]] = lambda fields, body: ()
    """The offset and text of each shell command in a body that fails the load, and the reason."""
    bundled_skills: Collection[str] = ()
    """Its own skills, each of which gives way to a user's skill of the same name."""
    reserved_names: Collection[str] = ()
    """Its own skills that do not give way, so that the user's skill is the one that is lost."""
    builtin_commands: Collection[str] = ()
    """Its slash commands, each of which gives way to a skill of the same name."""
    search: FolderSearch = field(default_factory=FolderSearch)
    own_manifests: tuple[str, ...] = ()
    """The manifests which show that a plugin was written for it. It may read other clients' manifests too."""
    manifest_rules: ManifestRules | None = None
    """None for a client that loads a plugin's skills whatever its manifest holds."""
    skill_folders: tuple[str, ...] = ()
    """The registry fills these in from the client's facts."""

    def refuses_type(self, entry: tuple[str, object]) -> bool:
        """Whether it skips a skill for the type of this field's value. An empty value passes, except as a flag."""
        key, value = entry
        kind = self.strict_types.get(key, object)
        return not isinstance(value, kind) and (value is not None or kind is bool)

    def is_on(self, fields: Fields, flag: str, *, default: bool = False) -> bool:
        """Whether the client takes a flag in a skill's frontmatter for true. `default` holds where it is left out."""
        return self.is_true(fields[flag]) if flag in fields else default

    def hiding_flag(self, fields: Fields) -> str | None:
        """The flag, if any, that keeps a skill with this frontmatter from the client's model."""
        return next((flag for flag in self.hiding_flags if self.is_on(fields, flag)), None)

    def hiding_patterns(self, fields: Fields, *, in_plugin: bool = False) -> tuple[str, ...]:
        """The patterns of which a file must match one before the skill is listed. A plugin's skill never waits."""
        return () if in_plugin else self.read_paths(fields.get("paths"))


def products(clients: Sequence[Traps]) -> str:
    return all_of([traps.product for traps in clients])


def they(clients: Sequence[Traps], verb: str) -> str:
    """The products' names and the verb, as in "Codex skips" or "Codex and OpenCode skip"."""
    return f"{products(clients)} {verb}s" if len(clients) == 1 else f"{products(clients)} {verb}"
