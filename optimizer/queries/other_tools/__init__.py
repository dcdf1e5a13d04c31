"""Readers for the test files of other tools, one module a tool. Each gives a `Suite`, for queries and cases alike."""

from collections.abc import Callable
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.queries.formats.files import Parsed
from optimizer.queries.other_tools import plugin_eval, promptfoo, skill_creator, vally
from optimizer.queries.other_tools.suite import Suite
from optimizer.skills.model import Skill

_READERS = {
    "claude plugin eval": plugin_eval,
    "Vally": vally,
    "promptfoo": promptfoo,
    "skill-creator": skill_creator,
}


def read_suite(parsed: Parsed, skill: Skill | None) -> Suite | None:
    """The file's tests if it is one of these tools', and otherwise None. `skill` is the one under test, if any."""
    for tool, reader in _READERS.items():
        if reader.recognises(parsed):
            suite = Suite(tool, parsed.path, skill)
            reader.read(parsed, suite)
            return suite
    return None


def parts_of(path: Path, parse: Callable[[Path], Parsed] = Parsed.of) -> list[Path]:
    """The other files that are read as part of this one. A broken file has none, and is reported when it is read."""
    try:
        suite = read_suite(parse(path), None)
    except (InputError, OSError):
        return []
    return [part for part in suite.parts if part != path] if suite else []
