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

from optimizer.base.text import clip_at_word
from optimizer.clients.events import Failed
from optimizer.clients.local.client import LocalClient
from optimizer.clients.local.judge import Pair
from optimizer.trials.runner import Runner
from optimizer.writer.engine import Outputs, predict_together
from optimizer.writer.replies import Refused

_SPARE = 1.4
"""More are drafted than are wanted, since the check drops some."""
_MOST_NEEDS = 14
_OUTSIDE_CHARS = 200
_TOKENS_A_NEED = 14
_REQUEST_TOKENS = 48
_NEED = re.compile(r"^\W*\d+[.)]\s*(.*\w)", re.MULTILINE)
_STYLES = (
    "one plain sentence that names a file, a product or a figure",
    "very short, under ten words, in lower case",
    "two sentences: first what has gone wrong or what is due, and then what is wanted",
    "a hurried chat message in lower case, with one concrete detail",
    "a question about the user's own case",
)


@dataclass(frozen=True)
class BodyScope:
    """What a skill is for, in the words of its body."""

    name: str
    text: str

    def pair(self, request: str) -> Pair:
        return Pair(self.name, self.text, request)


@dataclass(frozen=True)
class DraftKind:
    """The queries of one label. They are `inside` a skill's scope, or just outside it."""

    label: str
    scope: BodyScope
    inside: bool = True
    rival: BodyScope | None = None
    """A similar skill, which must suit them less."""


def draft_rows(
    wanted: Mapping[DraftKind, int], client: LocalClient, runner: Runner, attempt: int
) -> list[dict[str, str]]:
    """Rows with a `query`, a `label` and a `group`. There may be more or fewer than are `wanted` of each kind.

    The model is not told which needs are covered already, as it would only copy them. Another `attempt` finds others.
    """
    written = runner.local(client).written
    needs = [
        (kind, need) for kind, count in wanted.items() for need in _list_needs(kind, count, client, runner, attempt)
    ]
    inputs = [
        {"workplace": clip_at_word(kind.scope.text, _OUTSIDE_CHARS), "task": need, "style": style}
        for (kind, need), style in zip(needs, itertools.cycle(_STYLES))
    ]
    requests = predict_together(
        _request_signature(), client, runner, inputs, read=_request, most_tokens=_REQUEST_TOKENS
    )
    drafts = [(kind, need, request) for (kind, need), request in zip(needs, requests, strict=True) if request]
    agreed = _check_labels([(kind, request) for kind, _, request in drafts], client, runner)
    if (doubted := agreed.count(False)) and runner.local(client).written > written:
        runner.monitor.note(f"Dropped {doubted} of {len(drafts)} drafts, since a second look doubted their labels.")
    return [
        {"query": request, "label": kind.label, "group": need}
        for kind, need, request in itertools.compress(drafts, agreed)
    ]


def _list_needs(kind: DraftKind, count: int, client: LocalClient, runner: Runner, attempt: int) -> list[str]:
    count = min(math.ceil(count * _SPARE), _MOST_NEEDS)
    inputs = {"skill": f"{kind.scope.name}: {kind.scope.text}", "wanted": f"{count} tasks"}
    if kind.rival:
        inputs["wanted"] += f" that are not for the skill {kind.rival.name}"
    if not kind.inside:  # A small model lists whatever it has just read, so it is told little of the skill.
        inputs["skill"] = clip_at_word(inputs["skill"], _OUTSIDE_CHARS)
    signature = _own_work_signature() if kind.inside else _other_work_signature()
    most_tokens = _TOKENS_A_NEED * (count + 2)
    [needs] = predict_together(
        signature, client, runner, [inputs], read=_needs, most_tokens=most_tokens, attempt=attempt
    )
    return (needs or [])[:count]


def _needs(outputs: Outputs) -> list[str]:
    if needs := [need.replace("**", "") for need in dict.fromkeys(_NEED.findall(outputs["tasks"]))]:
        return needs
    raise Refused("holds no numbered list")


def _request(outputs: Outputs) -> str:
    request = " ".join(outputs["request"].split()).strip('"“”')
    if not request or re.search(r"</?\w+>|\{\w+\}|\[[\w ]+\]", request):
        raise Refused("holds markup or a placeholder")
    return request


def _check_labels(drafts: Sequence[tuple[DraftKind, str]], client: LocalClient, runner: Runner) -> list[bool]:
    """Whether the model, as a judge, gives each draft its label. It sees the skill's scope, and not the label."""
    pairs = [scope.pair(request) for kind, request in drafts for scope in (kind.scope, kind.rival) if scope]
    judged = runner.local(client).log_odds(pairs, "Checking the labels")

    def agrees(kind: DraftKind, request: str) -> bool:
        own, bar = judged[kind.scope.pair(request)], judged[kind.rival.pair(request)] if kind.rival else 0
        return not isinstance(own, Failed) and not isinstance(bar, Failed) and (own >= bar) == kind.inside

    return list(itertools.starmap(agrees, drafts))


@cache
def _own_work_signature() -> Any:
    import dspy

    class ListOwnWork(dspy.Signature):  # type: ignore[misc]
        """List tasks that users would bring to an AI assistant, and for which it needs the skill below.

        Each is a user's goal, and not one of the skill's steps. Make them differ from each other.
        """

        skill: str = dspy.InputField()
        wanted: str = dspy.InputField()
        tasks: str = dspy.OutputField(desc="a numbered list of users' goals, each of at most ten words")

    return ListOwnWork


@cache
def _other_work_signature() -> Any:
    import dspy

    class ListOtherWork(dspy.Signature):  # type: ignore[misc]
        """Name the job of someone who uses the skill below, and list other things that such a person does at work."""

        skill: str = dspy.InputField()
        wanted: str = dspy.InputField()
        job: str = dspy.OutputField(desc="a common job title")
        tasks: str = dspy.OutputField(
            desc="a numbered list of that job's other tasks, each from a different area and of at most ten words"
        )

    return ListOtherWork


@cache
def _request_signature() -> Any:
    import dspy

    class WordRequest(dspy.Signature):  # type: ignore[misc]
        """Write an example of a message that a user types to an AI assistant, to have a task done.

        The user speaks in everyday words, and does not repeat the wording of the task. Invent realistic details.
        """

        workplace: str = dspy.InputField(desc="only to show the user's field of work, and not to be quoted")
        task: str = dspy.InputField(desc="what the user wants done")
        style: str = dspy.InputField()
        request: str = dspy.OutputField(desc="what the user types, in at most 25 words")

    return WordRequest
