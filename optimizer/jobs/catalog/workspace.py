"""Where a catalog's results go."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from optimizer.base.digest import digest
from optimizer.base.workspace import WORKSPACE_SUFFIX, Workspace
from optimizer.skills.model import SKILL_FILE
from optimizer.skills.trees import SERVICE_FOLDER

_TREE_LEVELS = 4
"""How many folders above a skill may be the root of a tree that was measured."""


def workspace_for(dirs: Sequence[Path], chosen: Path | None = None) -> Workspace:
    """Beside the first folder, as for a skill. Where that would be a surprise, in the user's state folder."""
    roots = [folder.resolve() for folder in dirs]
    if chosen or _has_room_beside(roots[0], roots):
        return Workspace.beside(roots[0], chosen)
    state = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".local/state"
    name = f"{roots[0].name.lstrip('.') or 'catalog'}-{digest(sorted(map(str, roots)))[:8]}{WORKSPACE_SUFFIX}"
    return Workspace(Path(state, "optimize-description", name).absolute())


def workspaces_above(skill_folders: Iterable[Path]) -> list[Workspace]:
    """Where a run on a tree above one of these skills would be stored."""
    trees = dict.fromkeys(tree for folder in skill_folders for tree in folder.parents[:-1][:_TREE_LEVELS])
    return [workspace_for([tree]) for tree in trees]


def workspaces_of(folder: Path, chosen: Path | None = None) -> list[Workspace]:
    """The workspaces that may hold a skill's runs: its own, then the chosen one or those of the trees above it."""
    if chosen:
        return [Workspace.beside(folder, chosen), Workspace(chosen.absolute())]
    return usual_workspaces([folder])


def usual_workspaces(skill_folders: Sequence[Path]) -> list[Workspace]:
    """Where these skills' runs are stored if no workspace is chosen, by a command or by a service on the skill."""
    served = (service_workspace(folder, "root") for folder in skill_folders if (folder / SERVICE_FOLDER).is_dir())
    return [*map(Workspace.beside, skill_folders), *served, *workspaces_above(skill_folders)]


def service_workspace(served: Path, *names: str) -> Workspace:
    """A workspace in the own folder of a service on `served`, the same for the same names."""
    return Workspace(served / SERVICE_FOLDER / "workspaces" / f"{digest(names)[:12]}{WORKSPACE_SUFFIX}")


def _has_room_beside(root: Path, roots: Sequence[Path]) -> bool:
    home, parent = Path.home().resolve(), root.parent
    outside_the_project = Path.cwd().resolve().is_relative_to(root) or (root / ".git").exists()
    in_the_catalog = root.is_file() or (root / SKILL_FILE).exists() or any(map(parent.is_relative_to, roots))
    # The folders of clients are hidden ones, such as .claude/skills and ~/.config/opencode/skills.
    names = parent.relative_to(home).parts[:1] if parent.is_relative_to(home) else ()
    in_a_client = any(name.startswith(".") for name in (*names, parent.name, root.name))
    unwelcome = outside_the_project or in_the_catalog or in_a_client or home.is_relative_to(root)
    return not unwelcome and os.access(parent, os.W_OK)
