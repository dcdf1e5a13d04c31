"""Asks the user about each real request that is on offer, for `queries --from-usage`."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.jobs.usage.offers import OfferedRequest, decline
from optimizer.jobs.usage.results import FromUsage
from optimizer.queries.model import Query

# The terminal takes each by its first letter. No answer accepts a request that the user has not seen.
_ACCEPT, _FLIP, _HIDE, _TURNS = "accept", "flip label", "hide private parts", "earlier turns on or off"
_DROP, _SKIP, _QUIT = "drop for good", "skip", "quit"


def review_requests(
    offers: Sequence[OfferedRequest], name: str, keep: Callable[[Query], Path], workspace: Workspace, monitor: Monitor
) -> FromUsage:
    """Every answer is saved at once, and where nobody answers nothing is accepted."""
    if offers:
        monitor.note("What you accept is written into the skill's folder, and is sent to the models that you test on.")
    answers, path = Counter[str](), None
    for number, offer in enumerate(offers, 1):
        answer, shown = _ask(f"{number} of {len(offers)}", offer, name, monitor)
        if answer in (_QUIT, None):
            break
        if answer == _ACCEPT:
            path = keep(shown.as_query())
        if answer == _DROP or (answer == _ACCEPT and shown.text != offer.text):
            decline([offer.id], workspace)
        answers[str(answer)] += 1
    return FromUsage(offered=len(offers), accepted=answers[_ACCEPT], dropped=answers[_DROP], path=path)


def _ask(place: str, offer: OfferedRequest, name: str, monitor: Monitor) -> tuple[str | None, OfferedRequest]:
    """Ask until the answer is final. After each change the request is shown again, as it would be kept."""
    while True:
        query, private = offer.as_query(), offer.private_parts
        lines = [f"(earlier, {each.role}) {each.content}" for each in query.history] + [query.text]
        warnings = [f"Warning: this looks like {part.kind}: {part.text}" for part in private]
        label = "should" if offer.should_trigger else "should NOT"
        quoted = ["> " + line for line in "\n".join(lines).splitlines()]
        question = "\n  ".join([f"\n{place}: {label} load {name}", offer.explanation, *quoted, *warnings])
        changes = [_FLIP, *([_HIDE] if private else []), *([_TURNS] if offer.earlier else [])]
        answer = monitor.choose(question, [_ACCEPT, *changes, _DROP, _SKIP, _QUIT])
        if answer == _HIDE:
            offer = offer.with_private_parts_hidden()
        elif answer == _FLIP:
            offer = offer.model_copy(update={"should_trigger": not offer.should_trigger})
        elif answer == _TURNS:
            offer = offer.model_copy(update={"needs_earlier": not offer.needs_earlier})
        else:
            return answer, offer
