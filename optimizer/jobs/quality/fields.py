"""Reading a row of a case file, whatever the spelling of its keys."""

import json
from collections.abc import Mapping
from typing import Any

from optimizer.queries.vocabulary import key


class BadCase(ValueError):
    """What is wrong with one case, and the cure. The loader adds where it is."""

    def __init__(self, problem: str, next_step: str) -> None:
        super().__init__(problem)
        self.next_step = next_step


class Row:
    """Names are given to it as one string, with spaces between them, the preferred one first."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = {key(str(name)): value for name, value in values.items()}

    def has(self, names: str) -> bool:
        return any(key(name) in self.values for name in names.split())

    def each(self, names: str) -> list[Any]:
        found = (self.values.get(key(name)) for name in names.split())
        return [value for value in found if value not in (None, "", [], {})]

    def get(self, names: str) -> Any:
        return next(iter(self.each(names)), None)

    def text(self, names: str) -> str:
        return as_text(self.get(names)).strip()

    def flag(self, names: str) -> bool | None:
        return truth(self.get(names))


def truth(value: Any) -> bool | None:
    return {"true": True, "yes": True, "false": False, "no": False}.get(str(value).strip().lower())


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_text(value: Any) -> str:
    """Any value as text that can be written as UTF-8."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(value)
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()
