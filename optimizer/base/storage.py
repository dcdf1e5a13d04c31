"""Atomic writes, and reading versioned documents back."""

import json
import os
import secrets
import stat
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from optimizer.base.documents import Document
from optimizer.base.errors import InputError

D = TypeVar("D", bound=Document)


class DamagedFile(InputError):
    """A stored file cannot be read as the kind of document that it should hold."""


class NewerFormat(InputError):
    """A stored file was written by a later release."""

    def __init__(self, path: Path, version: int) -> None:
        super().__init__(
            f"{path} has format version {version}, from a newer release of optimize-description.",
            "Upgrade to open it. The file is unchanged.",
        )


def write_atomic(path: Path, content: str | bytes) -> None:
    """Replace a file whole or not at all. It follows a symlink and keeps the file's mode."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_document(path: Path, document: Document) -> None:
    """Write a document as JSON, atomically. A path in it that is not valid Unicode is kept, as JSON escapes."""
    text = json.dumps(document.model_dump(mode="json"), indent=2, ensure_ascii=False)
    write_atomic(path, f"{text}\n".encode(errors="backslashreplace"))


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from error
    if not isinstance(data, dict):
        raise _damaged(path, "it holds no JSON object")
    return data


def read_document(path: Path, model: type[D]) -> D:
    """Open a stored document. Raises `NewerFormat` or `DamagedFile`, and never changes the file."""
    data = read_json_object(path)
    version = data.get("format_version")
    if not isinstance(version, int):
        raise _damaged(path, "it has no format_version")
    if version > model.model_fields["format_version"].default:
        raise NewerFormat(path, version)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def set_aside(path: Path) -> Path:
    """Move a damaged file out of the way, keeping its bytes, and return where it went."""
    return path.rename(path.with_name(f"{path.name}.damaged-{secrets.token_hex(3)}"))


def _damaged(path: Path, cause: str) -> DamagedFile:
    return DamagedFile(
        f"{path} is damaged: {cause}.", "Restore it from a copy, or run the command that wrote it again."
    )
