"""The limits on what is read. Each is far above real use, and an input that is over one is refused at once."""

import stat
from pathlib import Path

from optimizer.base.errors import InputError

MIB = 1024 * 1024

MAX_SKILL_FILE_BYTES = 2 * MIB
MAX_FRONTMATTER_CHARS = 100_000

MAX_TRIGGER_FILE_BYTES = 20 * MIB
MAX_UNPACKED_BYTES = 100 * MIB
"""What a spreadsheet, which is a zip archive, may hold once unpacked."""
MAX_QUERIES = 50_000
MAX_QUERY_CHARS = 50_000

MAX_NESTING = 40
"""Levels of lists and mappings in a JSON or YAML document."""
MAX_VALUES = 1_000_000
"""Values in a document, or cells in a table. A YAML alias counts as all that it stands for."""
MAX_YAML_ALIASES = 10_000
MAX_YAML_CHARS = 25_000_000
"""Text in a YAML document, counted likewise."""

MAX_TREE_FILES = 10_000
"""Files and folders in a staged skill or fixture tree."""
MAX_TREE_BYTES = 200 * MIB
MAX_TREE_DEPTH = 40

MAX_PROJECT_FILES = 200_000
MAX_PROJECT_BYTES = 2048 * MIB
"""What a project's files may hold, and what its git history may hold besides."""


class OverLimit(InputError):
    """An input is past one of the limits above."""


def read_limited(path: Path, max_bytes: int) -> bytes:
    """The bytes of an ordinary file. A pipe or a device is refused, since reading one may never end."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not an ordinary file.", "Give the path of a file.")
    if status.st_size > max_bytes:
        raise OverLimit(
            f"{path} is {status.st_size / MIB:,.1f} MiB, over the limit of {max_bytes // MIB} MiB.",
            "Check that it is the right file, or make it smaller.",
        )
    return path.read_bytes()
