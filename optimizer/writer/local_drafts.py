"""Draft queries with a local model, in three small steps: list needs, word each as a request, and check its label.

A small model cannot keep a long JSON list in order, and it writes many short replies far quicker than one long one.
"""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from optimizer.clients.events import Failed
from optimizer.clients.local.client import LocalClient
from optimizer.clients.local.judge import Pair
from optimizer.trials.runner import Runner
from optimizer.writer.engine import Outputs, predict_together
from optimizer.writer.replies import Refused

_SPARE = 1.4
"""More are drafted than are wanted, since the check drops some."""
_MOST_NEEDS = 14
_TOKENS_A_NEED = 14
_REQUEST_TOKENS = 60
_NEED = re.compile(r"^\W*\d+[.)]\s*(.*\w)", re.MULTILINE)
_STYLES = (
    "one plain sentence that names a file, a product or a figure",
    "very short, under ten words, in lower case",
    "two sentences: first what has gone wrong or what is due, and then what is wanted",
    "a hurried chat message in lower case, with one concrete detail",
    "a question about the user's own case",
)


@dataclass(frozen=True)
class Scope:
    """What a skill is for, in the words of its body."""

    name: str
    text: str

    def pair(self, request: str) -> Pair:
        return Pair(self.name, self.text, request)


@dataclass(frozen=True)
class Kind:
    """The queries of one label. They are `inside` a skill's scope, or just outside it."""

    label: str
    scope: Scope
    inside: bool = True
    rival: Scope | None = None
    """A similar skill, which must suit them less."""


def draft_rows(wanted: Mapping[Kind, int], covered: str, client: LocalClient, runner: Runner) -> list[dict[str, str]]:
    """Rows with a `query`, a `label` and a `group`. There may be more or fewer than are `wanted` of each kind."""
    counts = {kind: min(math.ceil(count * _SPARE), _MOST_NEEDS) for kind, count in wanted.items()}
    needs = _list_needs(counts, covered, client, runner)
    inputs = [{"need": need, "style": style} for (_, need), style in zip(needs, itertools.cycle(_STYLES))]
    requests = predict_together(
        _request_signature(), client, runner, inputs, read=_request, most_tokens=_REQUEST_TOKENS
    )
    drafts = [(kind, need, request) for (kind, need), request in zip(needs, requests, strict=True) if request]
    agreed = _check_labels([(kind, request) for kind, _, request in drafts], client, runner)
    if doubted := agreed.count(False):
        runner.monitor.note(f"Dropped {doubted} of {len(drafts)} drafts, since a second look doubted their labels.")
    return [
        {"query": request, "label": kind.label, "group": need}
        for kind, need, request in itertools.compress(drafts, agreed)
    ]


def _list_needs(
    counts: Mapping[Kind, int], covered: str, client: LocalClient, runner: Runner
) -> list[tuple[Kind, str]]:
    inputs = [
        {"skill": f"{kind.scope.name}: {kind.scope.text}", "covered": covered, "wanted": _wanted(kind, count)}
        for kind, count in counts.items()
    ]
    most_tokens = _TOKENS_A_NEED * (max(counts.values()) + 1)
    lists = predict_together(_needs_signature(), client, runner, inputs, read=_needs, most_tokens=most_tokens)
    return [(kind, need) for kind, needs in zip(counts, lists, strict=True) for need in (needs or ())[: counts[kind]]]


def _wanted(kind: Kind, count: int) -> str:
    if not kind.inside:
        return (
            f"{count} different tasks that this skill does NOT do. They belong to other tools, though the same people "
            "would ask for them, about the same things."
        )
    unlike = f", and that the skill {kind.rival.name} does not" if kind.rival else ""
    return f"{count} different situations in which someone needs the main work of this skill{unlike}."


def _needs(outputs: Outputs) -> list[str]:
    if needs := [need.replace("**", "") for need in dict.fromkeys(_NEED.findall(outputs["needs"]))]:
        return needs
    raise Refused("holds no numbered list")


def _request(outputs: Outputs) -> str:
    request = " ".join(outputs["message"].split()).strip('"“”')
    if not request or re.search(r"</?\w+>|\{\w+\}|\[[\w ]+\]", request):
        raise Refused("holds markup or a placeholder")
    return request


def _check_labels(drafts: Sequence[tuple[Kind, str]], client: LocalClient, runner: Runner) -> list[bool]:
    """Whether the model, as a judge, gives each draft its label. It sees the skill's scope, and not the label."""
    pairs = [scope.pair(request) for kind, request in drafts for scope in (kind.scope, kind.rival) if scope]
    judged = runner.local(client).log_odds(pairs, "Checking the labels")

    def agrees(kind: Kind, request: str) -> bool:
        own, bar = judged[kind.scope.pair(request)], judged[kind.rival.pair(request)] if kind.rival else 0
        return not isinstance(own, Failed) and not isinstance(bar, Failed) and (own >= bar) == kind.inside

    return list(itertools.starmap(agrees, drafts))


@cache
def _needs_signature() -> Any:
    import dspy

    class ListNeeds(dspy.Signature):  # type: ignore[misc]
        """List tasks with which to test whether an AI assistant picks a skill at the right times."""

        skill: str = dspy.InputField(desc="its name, and what it is for")
        covered: str = dspy.InputField(desc="what is tested already")
        wanted: str = dspy.InputField()
        needs: str = dspy.OutputField(desc="a numbered list of what is wanted, each line a task of at most ten words")

    return ListNeeds


@cache
def _request_signature() -> Any:
    import dspy

    class WordRequest(dspy.Signature):  # type: ignore[misc]
        """You play a person at work who has a need. Write the message in which you ask your AI assistant to do it.

        Use your own everyday words, and invent realistic details. Do not answer the message.
        """

        need: str = dspy.InputField()
        style: str = dspy.InputField()
        message: str = dspy.OutputField()

    return WordRequest
