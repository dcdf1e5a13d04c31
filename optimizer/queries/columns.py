"""The columns and keys that the user names with `--column`, and the keys that look misspelt.

The names hold for every file that a job reads, its neighbours' too. So `api` sets them once, round the whole job.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from optimizer.base.documents import Notice, notice
from optimizer.queries import vocabulary as v
from optimizer.queries.rows import key_label
from optimizer.queries.vocabulary import key

ROLES: Mapping[str, tuple[str, frozenset[str]]] = {
    "query": ("query", v.PLAIN_TEXT_KEYS),
    "label": ("should_trigger", v.LABEL_KEYS - v.OWNER_KEYS),
    "skill": ("expected_skill", v.ROUTE_KEYS),
    "group": ("group", v.GROUP_KEYS),
    "split": ("split", v.SPLIT_KEYS),
    "files": ("files", v.FILE_KEYS),
    "history": ("history", v.HISTORY_KEYS),
    "assertions": ("assertions", v.table("assertions assert expectations")),
    "expected_output": ("expected_output", v.table("expectedoutput groundtruth")),
}
"""What a column can hold. Each has its key in the clean form, and the other keys that are taken to hold the same."""

NAME_THE_COLUMNS = "Say which is which, as in --column query=NAME --column label=NAME. NAME may be a column's number."

_SPELT_OUT = {name: role for role, (name, _) in ROLES.items()}
_SPELT_OUT |= {"prompt": "query", "question": "query", "should_not_trigger": "label", "expectations": "assertions"}
_KNOWN = v.ALL_TEXT_KEYS.union(v.OUTPUT_KEYS, v.NOT_ROUTE_KEYS, *(keys for _, keys in ROLES.values()))

_named: ContextVar[Sequence[str]] = ContextVar("columns", default=())


def checked_columns(value: Any) -> tuple[str, ...]:
    """The setting as `ROLE=NAME` texts, from one, a list or a settings file's table. Raises `ValueError`."""
    if isinstance(value, dict):
        value = [f"{role}={name}" for role, name in value.items()]
    pairs = [str(each).partition("=") for each in (value if isinstance(value, list | tuple) else [value])]
    named = {role.strip().lower().replace("-", "_"): name.strip() for role, _, name in pairs}
    if not named.keys() <= ROLES.keys() or not all(map(key, named.values())):
        raise ValueError(f"write it as ROLE=NAME, where ROLE is one of {', '.join(ROLES)}")
    if len(set(map(key, named.values()))) < len(pairs):
        raise ValueError("give each role one column, and each column one role")
    return tuple(f"{role}={name}" for role, name in named.items())


@contextmanager
def using_columns(columns: Sequence[str]) -> Iterator[None]:
    """Inside, every file is read with these `ROLE=NAME` pairs."""
    token = _named.set(columns)
    try:
        yield
    finally:
        _named.reset(token)


def named_columns() -> dict[str, str]:
    """The role of each column that the user has named, by its `key`."""
    return {key(name): role for role, _, name in (pair.partition("=") for pair in _named.get())}


def clean_name(name: str) -> str:
    """The key in the clean form for a column that the user has named. Any other name stays as it is."""
    role = named_columns().get(key(name))
    return ROLES[role][0] if role else name


def renamed(row: Any) -> Any:
    """The row with its named columns under their clean names. Any other key for the same thing is set aside."""
    named = named_columns()
    if not (named and isinstance(row, dict)):
        return row
    inner = {name: renamed(value) for name, value in row.items() if key(name) in v.WRAPPER_KEYS}
    row = row | inner if any(value is not row[name] for name, value in inner.items()) else row
    roles = [named[key(name)] for name in row if key(name) in named]
    if not roles:
        return row  # The same object, so that an edit can be written in place.
    aside = {name for name in row if key(name) not in named and any(_holds(name, role) for role in roles)}
    return {f"unread {name}" if name in aside else clean_name(name): value for name, value in row.items()}


def _holds(name: str, role: str) -> bool:
    return key(name) in ROLES[role][1] or (role == "label" and key_label(name) is not None)


def misspelt(names: Collection[str]) -> list[str]:
    """A remark on each of a row's keys that is nearly a known one, where the row has no key for that."""
    near = ((name, meant) for name in names if (meant := _nearest(name)) and key(name) not in named_columns())
    return [
        f"`{name}` may be meant as `{meant}`"
        for name, meant in near
        if not any(_holds(other, _SPELT_OUT[meant]) for other in names)
    ]


def misspelt_notice(path: Path, rows: Iterable[tuple[str, Collection[str]]]) -> Iterator[Notice]:
    """The notice for the misspelt keys of a file's rows, each of which comes with its place."""
    firsts: dict[str, str] = {}
    layouts: dict[tuple[str, ...], str] = {}
    for place, names in rows:
        layouts.setdefault(tuple(names), place)
    for names, place in layouts.items():
        for remark in misspelt(names):
            firsts.setdefault(remark, place)
    if firsts:
        message = f"{path.name} has keys that are nearly known ones. They were not read."
        evidence = [f"{place}: {remark}" for remark, place in firsts.items()]
        yield notice("key_misspelt", message, "Correct them, or name them with --column.", evidence)


@lru_cache(maxsize=4096)
def _nearest(name: str) -> str:
    own = key(name)
    if own in _KNOWN or key_label(name):
        return ""
    alike = {key(each): each for each in _SPELT_OUT if each[0] == own[:1] and abs(len(key(each)) - len(own)) < 3}
    return next((alike[found] for found in get_close_matches(own, alike, n=1, cutoff=0.8)), "")
