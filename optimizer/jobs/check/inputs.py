"""All that a result depends on, as short hashes and versions, and the naming of what changed."""

from collections.abc import Mapping
from dataclasses import dataclass

from optimizer.base.digest import digest
from optimizer.base.documents import Record
from optimizer.clients.protocol import ClientInfo
from optimizer.skills.model import Skill

_MOST_NAMED_NEIGHBOURS = 30


def short_hash(*parts: object) -> str:
    return digest(*parts)[:12]


def listing_hash(skill: Skill) -> str:
    """Of all that can change how a client lists the skill."""
    return short_hash(skill.name, skill.description, _frontmatter(skill))


def _frontmatter(skill: Skill) -> str:
    quirks = skill.source.quirks(skill.description) if skill.source else []
    return short_hash(skill.name, dict(skill.fields), quirks)


@dataclass(frozen=True)
class Change:
    what: str
    affects_loading: bool = True
    """A trial ends when the skill loads, so what is inside the skill cannot change its outcome."""


class Inputs(Record):
    description: str
    frontmatter: str
    body: str
    helper_files: str
    fixtures: str
    neighbours: str
    neighbour_count: int
    each_neighbour: dict[str, str] | None = None
    """Left out in a large catalog, to keep the file small."""
    model: str | None = None
    client_version: str | None = None
    client_options: str
    method: str

    @classmethod
    def of(cls, skill: Skill, listings: Mapping[str, str], fixtures: str, client: ClientInfo, method: str) -> "Inputs":
        """`listings` has the listing hash of every installed skill, in order of name."""
        neighbours = {name: hashed for name, hashed in listings.items() if name != skill.name}
        return cls(
            description=short_hash(skill.description),
            frontmatter=_frontmatter(skill),
            body=short_hash(skill.body.splitlines()),
            helper_files=skill.files_hash[:12],
            fixtures=fixtures[:12],
            neighbours=short_hash("".join(neighbours.values())),
            neighbour_count=len(neighbours),
            each_neighbour=neighbours if len(neighbours) <= _MOST_NAMED_NEIGHBOURS else None,
            model=client.model,
            client_version=client.version,
            # An option may hold an address or a key, and this file is committed.
            client_options=short_hash(client.options),
            method=method,
        )

    def changes_since(self, old: "Inputs") -> list[Change]:
        changes = {
            "description": Change("description"),
            "frontmatter": Change("frontmatter"),
            "body": Change("body", affects_loading=False),
            "helper_files": Change("helper files", affects_loading=False),
            "fixtures": Change("fixtures"),
            "neighbours": Change(f"neighbours ({self._neighbour_changes(old)})"),
            "model": Change(f"model ({old.model or 'default'} → {self.model or 'default'})"),
            "client_version": Change(f"client version ({old.client_version} → {self.client_version})"),
            "client_options": Change("client options"),
            "method": Change(f"method ({old.method} → {self.method})"),
        }
        return [change for name, change in changes.items() if getattr(self, name) != getattr(old, name)]

    def _neighbour_changes(self, old: "Inputs") -> str:
        before, now = old.each_neighbour, self.each_neighbour
        if before is None or now is None:
            counts = old.neighbour_count, self.neighbour_count
            return "some were edited or replaced" if counts[0] == counts[1] else f"{counts[0]} → {counts[1]}"
        return ", ".join(
            f"{name} {'added' if name not in before else 'removed' if name not in now else 'edited'}"
            for name in sorted(before | now)
            if before.get(name) != now.get(name)
        )
