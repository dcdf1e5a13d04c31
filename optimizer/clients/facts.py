"""What is known of a client without starting it. Commands such as `lint` read this, so it imports nothing slow."""

from dataclasses import dataclass

from optimizer.skills.lint.traps import Traps


@dataclass(frozen=True)
class CliFacts:
    """The `FACTS` of an agent CLI's package."""

    executable: str
    npm_package: str
    traps: Traps
    settings_names: tuple[str, ...]
    """Folders and files, at any depth of a project, from which it takes skills, hooks, servers or permissions."""
    settings_paths: tuple[str, ...] = ()
    """More of the same, as paths from the project's root."""
    harmless_options: tuple[str, ...] = ()
    """The client options that can neither run a program nor send data elsewhere, so a project's file may set them."""

    @property
    def name(self) -> str:
        return self.traps.client
