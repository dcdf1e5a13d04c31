"""What is known of a client without starting it. Commands such as `lint` read this, so it imports nothing slow."""

from collections.abc import Sequence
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
    skill_folders: tuple[str, ...] = ()
    """How the paths of its skills folders end, in a project or in the user's home."""
    personal_skills: str = ""
    """Where a trial has the skills of the user's home, from its scratch folder, if the client lists those apart."""
    plugin_manifests: tuple[str, ...] = ()
    """The files that make a folder one of its plugins, as paths from the plugin's root."""
    instruction_files: tuple[str, ...] = ()
    """Patterns for the files from which it takes a project's instructions, matched against the end of a path."""
    instructions_need_project: bool = False
    """Whether a trial switches those files off without `--project`."""
    harmless_options: tuple[str, ...] = ()
    """The client options that can neither run a program nor send data elsewhere, so a project's file may set them."""

    @property
    def name(self) -> str:
        return self.traps.client

    def left_out_notes(self, parts: Sequence[str]) -> list[str]:
        """The note, if any, that names the parts of the user's own set-up that trials do not get."""
        return [f"Trials on {self.traps.product} leave out your {', '.join(parts)}."] if parts else []
