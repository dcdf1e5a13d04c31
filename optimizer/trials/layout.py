"""How one agent CLI is given a set-up: where each skill goes, and the client's own files around them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    """A path from the root of a staged plugin or, where `plugin` is empty, from the trial folder."""

    plugin: str
    path: str


@dataclass(frozen=True)
class Layout:
    """The empty layout puts every skill in the client's skills folder, with nothing around it.

    `Parts` explains the three kinds of file.
    """

    places: Mapping[str, Place] = field(default_factory=dict)
    """The folder of each skill that is staged in its plugin or at its own path in the project, by name."""
    unseen: frozenset[str] = frozenset()
    """The skills of the set-up that are installed only for other clients."""
    files: Mapping[Place, Path] = field(default_factory=dict)
    commands: Mapping[Place, Path] = field(default_factory=dict)
    work_files: Mapping[Place, Path] = field(default_factory=dict)
    personal: frozenset[str] = frozenset()
    """The skills that go in the client's `personal_skills` folder."""
    opened: tuple[str, ...] = ()
    """Files in the trial folder that the session starts with, as if the user had just shown them to the agent."""

    def staged_files(self, *, works: bool) -> dict[Place, Path]:
        """The files around the skills. A session that `works` does a real task."""
        return {**(self.work_files if works else {}), **self.commands, **self.files}

    @property
    def plugins(self) -> list[str]:
        """The names of the staged plugins."""
        return list(dict.fromkeys(place.plugin for place in self.files if place.plugin))
