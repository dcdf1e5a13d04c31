"""Decides which of a project's files a trial must not have, and words what was left out."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import Enum
from pathlib import Path, PurePosixPath

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.text import some
from optimizer.clients.registry import is_client_setting, plugin_manifests
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE
from optimizer.skills.trees import APPLY_MARKER, SERVICE_FOLDER, is_workspace


class Omission(Enum):
    """Why something is left out. The value is what the notice calls it."""

    LABELS = "labels and results"
    SKILL = "other copies of the skills"
    SETTING = "clients' settings that are not staged"
    CREDENTIAL = "possible credentials"
    IGNORED = "ignored files"
    LINK = "links that lead out of it"
    SPECIAL = "files that cannot be read"
    REPOSITORY = "the git state of submodules and nested repositories"
    REMOTE = "remotes"
    HOOK = "git hooks"
    PROGRAM = "git's filters and other settings"
    STASH = "stashes"
    REFLOG = "reflogs"
    REBASE = "the rebase in progress"
    UNFETCHED = "history that this clone has not fetched"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)


_SECRET = _any_of(
    *(".env", ".env.*", ".netrc", "_netrc", ".git-credentials", ".pypirc", ".pgpass", ".ssh", ".aws", ".gnupg"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"),
)
_SECRET_UNLESS_COMMITTED = _any_of(
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.env", "*.tfstate", "*.tfvars", ".envrc", ".npmrc"),
    *("credentials", "*credentials*.json", "*service?account*.json", "client_secret*.json", "auth.json"),
    *("secrets.json", "secrets.y*ml", "secrets.toml", ".dev.vars", "kubeconfig"),
)
"""In a commit, such a file is nearly always a test's input or a plain setting."""
_SAMPLE = _any_of("*.example", "*.sample", "*.template", "*.dist")
_UNEXPECTED = (Omission.SKILL, Omission.CREDENTIAL, Omission.LINK, Omission.SPECIAL)
"""The notice names these files in its message, and others only in its evidence."""


class Omissions:
    """What a project's copy lacks. Paths are from `root`, with forward slashes.

    `names` has every file that the project has, or has in its last commit or its index. `withheld` is as in `Setup`.
    """

    def __init__(
        self, root: Path, names: Collection[str], committed: Collection[str], withheld: Sequence[Path]
    ) -> None:
        self._root, self._committed = root, committed
        self._found: dict[Omission, dict[str, None]] = {}
        self._reasons: dict[str, tuple[Omission, str] | None] = {}
        self._folders: dict[str, tuple[Omission, str] | None] = {"": None}
        private = {path.resolve() for path in withheld} | labels_of(
            path.parent for path in withheld if path.name == SKILL_FILE
        )
        if root in private:
            raise InputError(
                f"The project {root} is also where this run keeps its labels or results.",
                "Give --workspace and --queries a path of their own, so that trials can be kept from them.",
            )
        self._skill_names = {path.parent.name for path in (*withheld, *private) if path.name == SKILL_FILE}
        inside = [path.relative_to(root).as_posix() for path in private if path.is_relative_to(root)]
        self._staged = {posixpath.dirname(name) or name for name in inside if _is_skill_file(name)}
        self._private = {**dict.fromkeys(inside, Omission.LABELS), **dict.fromkeys(self._staged, Omission.SKILL)}
        for path, kind in self._recognised(names, inside):
            self._private.setdefault(path, kind)

    def reason(self, name: str) -> tuple[Omission, str] | None:
        """Why a file is left out, with the path of the file or folder that it is left out for. None if it is not."""
        if name not in self._reasons:
            self._reasons[name] = self._private_reason(name) or _setting_reason(name)
        return self._reasons[name]

    def leaves_out(self, name: str) -> bool:
        """Whether a file is left out. If so, the notice will name it, unless it comes back with its staged skill."""
        reason = self.reason(name)
        if reason and reason[1] not in self._staged:
            self.add(*reason)
        elif reason and name.startswith(labels := f"{reason[1]}/{EVALS_FOLDER}/"):
            self.add(Omission.LABELS, labels[:-1])
        return reason is not None

    def is_prose(self, name: str) -> bool:
        """Whether this is a Markdown file in a client's folder, such as a rule, which may be staged as it is."""
        reason = self.reason(name)
        return reason is not None and reason[0] is Omission.SETTING and name.endswith(".md")

    def add(self, kind: Omission, *names: str) -> None:
        self._found.setdefault(kind, {}).update(dict.fromkeys(names))

    def notices(self) -> list[Notice]:
        found = {kind: sorted(self._found[kind]) for kind in Omission if kind in self._found}
        phrases = [
            f"{kind.value} ({some(names, 3)})" if kind in _UNEXPECTED else kind.value for kind, names in found.items()
        ]
        evidence = [f"{kind.value}: {some(names, 10)}" for kind, names in found.items() if names]
        message = f"The project's copy leaves out {'; '.join(phrases)}."
        return [notice("project_left_out", message, evidence=evidence)] if found else []

    def _recognised(self, names: Collection[str], withheld: Collection[str]) -> Iterator[tuple[str, Omission]]:
        """What is known by the files in it or beside it, and not by its name alone."""
        files = {*names, *withheld}
        for name in files:
            folder = posixpath.dirname(name)
            if _is_skill_file(name):
                yield posixpath.join(folder, EVALS_FOLDER), Omission.LABELS
                if folder and folder not in self._staged and self._has_a_staged_name(name):
                    yield folder, Omission.SKILL
                for plugin in _folders_above(folder):
                    if any(posixpath.join(plugin, manifest) in files for manifest in plugin_manifests()):
                        yield posixpath.join(plugin, EVALS_FOLDER), Omission.LABELS
            elif name.endswith("/HEAD") and is_git_folder(self._root / folder):
                yield folder, Omission.REPOSITORY  # Git would obey its settings as soon as an agent ran git in it.
        folders = {folder for name in names for folder in _folders_above(name) if folder}
        yield from ((folder, Omission.LABELS) for folder in folders if _holds_results(self._root / folder))

    def _has_a_staged_name(self, skill_file: str) -> bool:
        if PurePosixPath(skill_file).parent.name in self._skill_names:
            return True
        try:
            return str(read_skill_text(self._root / skill_file).values.get("name")) in self._skill_names
        except (InputError, OSError):
            return False

    def _private_reason(self, path: str) -> tuple[Omission, str] | None:
        if (folder := posixpath.dirname(path)) not in self._folders:
            self._folders[folder] = self._private_reason(folder)
        if self._folders[folder]:
            return self._folders[folder]
        kind = self._private.get(path) or self._kind_by_name(path)
        return (kind, path) if kind else None

    def _kind_by_name(self, path: str) -> Omission | None:
        """These rules also find a skill and its labels where an earlier commit had them."""
        *_, folder, name = f"/{path}".split("/")
        if folder in self._skill_names and name in (SKILL_FILE, EVALS_FOLDER):
            return Omission.SKILL if name == SKILL_FILE else Omission.LABELS
        if folder == EVALS_FOLDER and not self._skill_names.isdisjoint((name, name.partition(".")[0])):
            return Omission.LABELS
        if name in (SERVICE_FOLDER, APPLY_MARKER):
            return Omission.LABELS
        if name == ".gitmodules":
            return Omission.REMOTE
        is_secret = may_be_credential(name) and (_SECRET.match(name) or self._is_new_file(path))
        return Omission.CREDENTIAL if is_secret else None

    def _is_new_file(self, path: str) -> bool:
        return path not in self._committed and os.path.isfile(self._root / path)  # noqa: PTH113


def is_git_folder(folder: Path) -> bool:
    """Whether git would take the folder for a repository's own, as it does a bare repository."""
    has = {name: os.path.lexists(folder / name) for name in ("HEAD", "objects", "refs", "commondir")}
    return has["HEAD"] and (has["commondir"] or (has["objects"] and has["refs"]))


def may_be_credential(name: str) -> bool:
    """Whether a file with this name often holds keys or passwords."""
    return bool(_SECRET.match(name) or _SECRET_UNLESS_COMMITTED.match(name)) and not _SAMPLE.match(name)


def labels_of(owners: Iterable[Path]) -> set[Path]:
    """Where the skills or plugins in these folders really keep their labels, which may be behind links."""
    folders = [folder for owner in owners if os.path.isdir(folder := owner / EVALS_FOLDER)]  # noqa: PTH112
    links = (path for folder in folders for path in folder.glob("*") if os.path.islink(path) and os.path.isfile(path))  # noqa: PTH113, PTH114
    return {path.resolve() for path in (*folders, *links)}


def _setting_reason(name: str) -> tuple[Omission, str] | None:
    if not is_client_setting(path := PurePosixPath(name)):
        return None
    return Omission.SETTING, next(filter(is_client_setting, (*reversed(path.parents), path))).as_posix()


def _holds_results(folder: Path) -> bool:
    try:
        return is_workspace(folder)
    except OSError:
        return False


def _is_skill_file(name: str) -> bool:
    return name.rpartition("/")[2] == SKILL_FILE


def _folders_above(name: str) -> Iterator[str]:
    while name:
        yield (name := posixpath.dirname(name))
