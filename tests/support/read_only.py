"""A folder that cannot be written."""

import errno
from pathlib import Path


def make_read_only(folder, monkeypatch):
    """Permissions do not stop root, so this refuses each write as the system would."""
    real_open = Path.open

    def guarded(path, mode="r", *arguments, **options):
        if path.parent == folder and "r" not in mode:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real_open(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", guarded)
