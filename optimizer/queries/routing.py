"""Turn what a file says about any skills into labels for one skill, or into routes for a catalog."""

from collections.abc import Sequence
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.queries.model import NO_SKILL
from optimizer.queries.read_rows import QueryRow
from optimizer.queries.vocabulary import NOT_ROUTE_KEYS, bare_name, skill_key

Labelled = tuple[bool, str | None]
"""Whether the skill should trigger, and the skill that should load where the file says."""


class Router:
    """Reads one file's entries for the skill with these names, the first of which is its own."""

    def __init__(self, entries: Sequence[QueryRow], path: Path, names: Sequence[str]) -> None:
        self._skill = names[0] if names else ""
        self._names = {skill_key(name) for name in names}
        positives = [entry for entry in entries if entry.expects.label and entry.expects.label.value]
        self._subjects = {skill_key(name): name for e in positives for name in e.expects.routes or [_owner(e)] if name}
        self.stands_for = ""
        """The one other skill whose labels these are, where the file never names this one: a rename or a copy."""
        mentioned = {n for e in entries for n in (_owner(e), *e.expects.routes, *e.expects.not_routes) if n}
        if names and not any(map(self._is_own, mentioned)):
            self._read_as_other(entries, path)
        self._has_own_lists = any(self._is_own(_owner(entry)) for entry in entries)
        # With this skill's name on a negative row, that column holds the skill under test, not the one to load.
        self._owners_are_tested = any(
            self._is_own(e.expects.owner) and e.expects.label and not e.expects.label.value for e in entries
        )
        self._lists_negatives = any(
            entry.keys & NOT_ROUTE_KEYS and any(map(self._is_own, entry.expects.not_routes)) for entry in entries
        )

    def _read_as_other(self, entries: Sequence[QueryRow], path: Path) -> None:
        owners = {skill_key(name): name for e in entries if e.expects.label and (name := e.row.context.owner)}
        owners = owners or {skill_key(name): name for name in self._subjects.values()}
        if len(owners) == 1:
            self.stands_for = bare_name(next(iter(owners.values())))
            self._names |= {*owners, *(self._subjects if len(self._subjects) == 1 else ())}
        elif owners and any(map(_owner, entries)):
            raise InputError(
                f"{path} has queries for {', '.join(list(owners.values())[:8])}, and none for {self._skill}.",
                f"Add a list for {self._skill}, or name another file with --queries.",
            )

    def for_skill(self, entry: QueryRow) -> Labelled | str:
        """The entry as this skill's query, or the reason why it is not one."""
        expects, owner = entry.expects, _owner(entry)
        named = any(map(self._is_own, expects.routes))
        route = expects.routes[0] if expects.routes else None
        if any(map(self._is_own, expects.not_routes)):
            return "it both expects this skill and rules it out" if named else (False, route)
        if expects.label is None:
            return self._by_route(route, named) if route else "it says nothing of this skill"
        if owner and not self._is_own(owner):
            is_tested = self._owners_are_tested or skill_key(owner) in self._subjects
            if expects.owner and not expects.label.value and not is_tested:
                return False, route or bare_name(owner)
            return (True, self._skill) if named and not self._has_own_lists else "it is for another skill"
        if expects.label.value:
            return self._by_route(route, named) if route else (True, None)
        if named:
            return False, None  # Some files name the skill under test on every row.
        if not owner and route and skill_key(route) in self._subjects:
            return "it is for another skill"
        return False, route

    def for_catalog(self, entry: QueryRow) -> Labelled | str:
        expects, owner = entry.expects, bare_name(_owner(entry))
        route = expects.routes[0] if expects.routes else None
        if expects.label and expects.label.value:
            route = route or owner
        elif expects.label and route and skill_key(route) in ({skill_key(owner)} if owner else self._subjects):
            route = None
        return (route != NO_SKILL, route) if route else "it names no expected skill"

    def _by_route(self, route: str, named: bool) -> Labelled | str:
        if named:
            return True, self._skill
        if self._lists_negatives and route != NO_SKILL:
            return "it is for another skill, and the file lists this skill's negatives by name"
        return False, route

    def _is_own(self, name: str) -> bool:
        return skill_key(name) in self._names


def _owner(entry: QueryRow) -> str:
    return entry.expects.owner or entry.row.context.owner
