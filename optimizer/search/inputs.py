"""Reading what only `optimize` takes: the user's own candidates, and fresh queries."""

from collections.abc import Sequence
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.base.limits import OverLimit
from optimizer.queries.formats.structured import read_structured
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import Query, TriggerSet
from optimizer.search.refusal import plain
from optimizer.skills.model import Skill

MAX_CANDIDATES = 200

_SHAPE = 'Write a JSON list of descriptions, such as ["First text.", "Second text."].'


def load_candidates(file: Path) -> list[str]:
    if not file.exists():
        raise InputError(f"The candidates file {file} does not exist.", _SHAPE)
    data = read_structured(file)
    if isinstance(data, dict) and len(data) == 1:  # Such as {"candidates": [...]}.
        (data,) = data.values()
    if not isinstance(data, list) or not data:
        raise InputError(f"{file} holds no list of descriptions.", _SHAPE)
    if len(data) > MAX_CANDIDATES:
        raise OverLimit(f"{file} holds {len(data):,} candidates, over the limit of {MAX_CANDIDATES}.", "Try fewer.")
    texts = [item.get("description") if isinstance(item, dict) else item for item in data]
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"Item {number} of {file} is {'empty' if isinstance(text, str) else 'not text'}.", _SHAPE)
        if any("\ud800" <= char <= "\udfff" or (char < " " and char not in "\t\r\n") for char in text):
            raise InputError(f"Item {number} of {file} holds a control character or half an emoji.", "Remove it.")
    return [str(text).replace("\r\n", "\n").strip() for text in texts]


def load_fresh(skill: Skill, files: Sequence[Path]) -> TriggerSet:
    """The queries of `--confirm`: none where it was not given."""
    return load_trigger_set(skill, files) if files else TriggerSet(queries=(), sources=())


def only_new(confirm: TriggerSet, used: Sequence[Query]) -> tuple[tuple[Query, ...], list[Notice]]:
    """Those that are not in the trigger set too."""
    seen = {plain(query.text) for query in used}
    repeated = tuple(query.text for query in confirm.queries if plain(query.text) in seen)
    fresh = tuple(query for query in confirm.queries if plain(query.text) not in seen)
    if confirm.sources and len({query.should_trigger for query in fresh}) < 2:
        raise InputError(
            f"--confirm needs new queries of both labels. It has {len(fresh)} new, and {len(repeated)} that the "
            "trigger set has too.",
            "Add requests that should trigger and near misses, worded unlike those of the trigger set.",
        )
    message = f"Left out {len(repeated)} of the --confirm queries, which the trigger set has too."
    return fresh, [Notice(code="confirm_not_fresh", message=message, evidence=repeated)] if repeated else []
