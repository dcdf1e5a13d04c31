"""Where a set-up's line for the project's instructions belongs, and how it gets into a trial's folder."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from optimizer.clients.api_agent import API_CLIENTS
from optimizer.clients.instructions import name_in
from optimizer.clients.protocol import Client, ReadsInstructions
from optimizer.clients.registry import AGENT_CLIS, facts_of, is_client_setting, is_instruction_file
from optimizer.trials.project.git import Git
from optimizer.trials.setup import Setup


def instruction_file(client: Client, setup: Setup) -> str | None:
    """The file in which the user should put a line for this client, by its path from the project's root.

    It is one that the client reads there, so the line hides nothing. Where that is a link, it is the file linked to.
    None for a client that cannot be given instructions.
    """
    nothing_there = setup.snapshot.new_path()
    root = setup.project.root if setup.project else setup.fixtures or nothing_there
    if not (names := _files_for(client, root)):
        return None
    return name_in(_real(root), _real(root / names[0])) or names[0]


def add_instruction(client: Client, setup: Setup, folder: Path, fixtures: Iterable[str]) -> None:
    """Write the set-up's line into a staged trial folder, as the user would, without a change to git's reports.

    `fixtures` are the paths of the plain files there. The worker undoes this after the session.
    """
    folder = _real(folder)
    if setup.project is None:
        # The line switches the client's instruction files on, which must not bring in those that it did not read.
        for file in map(Path, fixtures):
            if drops_instructions(client.info.name, file) and not is_client_setting(file):
                (folder / file).write_bytes(b"")
    files = [_real(folder / name) for name in _files_for(client, folder)]
    texts = {file: file.read_bytes() if file.is_file() else b"" for file in files}
    git = Git(folder / ".git", folder)
    for file, text in texts.items():
        # Staging turns a link into a copy, and a client reads two such files once only while they are equal.
        if file != files[0] and not (text and text == texts[files[0]]):
            continue
        name = file.relative_to(folder).as_posix()
        file.parent.mkdir(parents=True, exist_ok=True)
        if setup.project:
            git.overlook_next_edit(name)
        elif not file.exists():
            git.exclude([name])
        gap = b"" if not text else b"\n" if text.endswith(b"\n") else b"\n\n"
        file.write_bytes(text + gap + f"{setup.instruction}\n".encode())


def drops_instructions(client: str, file: Path) -> bool:
    """Whether a file is one of instructions that this client's trials do not read from plain fixtures."""
    path = PurePosixPath(file.as_posix())
    if client not in AGENT_CLIS:
        # A `command:` client finds the file in its folder, and may read it.
        return is_instruction_file(path) and (client in API_CLIENTS or is_client_setting(file))
    facts = facts_of(client)
    return any(map(path.match, facts.instruction_files)) and (
        facts.instructions_need_project or is_client_setting(file)
    )


def _files_for(client: Client, folder: Path) -> Sequence[str]:
    if isinstance(client, ReadsInstructions):
        return client.instruction_files(folder)
    return ["AGENTS.md"] if client.info.paid else []


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises for a loop of links.
