"""Draft queries with a local model, in three small steps: list needs, word each as a request, and check its label.

A small model cannot keep a long JSON list in order, and it writes many short replies far quicker than one long one.
"""

import itertools
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from pydantic import ValidationError

from optimizer.base.text import clip_at_word
from optimizer.clients.events import Failed
from optimizer.clients.local.client import LocalClient
from optimizer.clients.local.judge import Pair
from optimizer.offline.sentences import read_scope
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.draft_brief import NO, YES, DraftBrief, DraftedRow, as_label
from optimizer.writer.engine import UNFINISHED, Outputs, predict_together
from optimizer.writer.excerpts import PromptSize, body_excerpt
from optimizer.writer.replies import Refused

_MOST_NEEDS = 14
_SCOPE_CHARS = 1200
_SHORT_CHARS = 200
_TOKENS_A_NEED = 14
_REQUEST_TOKENS = 48
_NEED = re.compile(r"^\W*\d+[.)]\s*(.*\w)", re.MULTILINE)
_STYLES = (
    "one plain sentence that names a product, a customer or a figure",
    "two things to be done, one after the other, in lower case",
    "two sentences: first what has gone wrong or what is due, and then what is wanted",
    "a hurried chat message in lower case, with one concrete detail",
    "a question about the user's own case",
)


def write_rows(brief: DraftBrief, client: LocalClient, runner: Runner) -> list[DraftedRow]:
    """Up to the number of drafts that are wanted of each label. They bring no files, which would take minutes.

    The model is not told which needs are covered already, as it would only copy them.
    """
    needs = [(label, need) for label in brief.wanted for need in _list_needs(label, brief, client, runner)]
    workplaces = {label: clip_at_word(_scope(_skill_for(label, brief)), _SHORT_CHARS) for label in brief.wanted}
    language = f", written in {brief.language}" if brief.language else ""
    inputs = [
        {"workplace": workplaces[label], "task": need, "style": style + language}
        for (label, need), style in zip(needs, itertools.cycle(_STYLES))
    ]
    written = predict_together(
        _request_signature(),
        client,
        runner,
        inputs,
        read=_request,
        most_tokens=_REQUEST_TOKENS,
        attempt=brief.number - 1,
        insist=brief.insist,
    )
    return [
        DraftedRow(query=request, group=need, label=label)
        for (label, need), request in zip(needs, written, strict=True)
        if request
    ]


def label_rows(rows: Sequence[DraftedRow], brief: DraftBrief, client: LocalClient, runner: Runner) -> list[str | None]:
    """The label that the model gives each row as a judge. It sees the author's scope, and not the first label."""
    scopes = [(skill.name, _scope(skill)) for skill in brief.skills]
    pairs = [[Pair(name, scope, row.query) for name, scope in scopes] for row in rows]
    judged = runner.local(client).log_odds(list(itertools.chain(*pairs)), "Checking the labels")

    def label(own: Sequence[Pair]) -> str | None:
        odds = {pair.name: value for pair in own if not isinstance(value := judged[pair], Failed)}
        if len(odds) < len(own):
            return None
        best = max(odds, key=odds.__getitem__)
        return as_label(best) if len(odds) > 1 else YES if odds[best] >= 0 else NO

    return list(map(label, pairs))


def _skill_for(label: str, brief: DraftBrief) -> Skill:
    return next((skill for skill in brief.skills if as_label(skill.name) == label), brief.skills[0])


def _scope(skill: Skill) -> str:
    """The author's scope, in few words, since each takes time. The body is first, as a description may be vague."""
    stated = read_scope(skill.description)
    offered = clip_at_word(" ".join(stated.offered), max(_SHORT_CHARS, _SCOPE_CHARS - len(skill.body)))
    body = body_excerpt(skill.body, PromptSize(_SCOPE_CHARS - _SHORT_CHARS, compact=True))
    return "\n".join([body, offered, *stated.excluded]).strip()


def _list_needs(label: str, brief: DraftBrief, client: LocalClient, runner: Runner) -> list[str]:
    count, skill = min(brief.wanted[label], _MOST_NEEDS), _skill_for(label, brief)
    about, wanted = f"{skill.name}: {_scope(skill)}", f"{count} tasks of {brief.user}"
    if rival := next((other for other in brief.skills if other is not skill), None):
        wanted += f". None is for the skill {rival.name}"
    if failed := [each.query for each in brief.failures if each.should_trigger == (label == YES)]:
        example = clip_at_word(failed[brief.number % len(failed)], _SHORT_CHARS)
        wanted += f'. Let a few be other tasks of the same sort as "{example}"'
    if label == NO:  # A small model lists whatever it has just read, so it is told little of the skill.
        about = clip_at_word(about, _SHORT_CHARS)
    [needs] = predict_together(
        _other_work_signature() if label == NO else _own_work_signature(),
        client,
        runner,
        [{"skill": about, "wanted": wanted}],
        read=_needs,
        most_tokens=_TOKENS_A_NEED * (count + 2),
        attempt=brief.number - 1,
        insist=brief.insist,
    )
    return (needs or [])[:count]


def _needs(outputs: Outputs) -> list[str]:
    if needs := [need.replace("**", "") for need in dict.fromkeys(_NEED.findall(outputs["tasks"]))]:
        return needs
    raise Refused("holds no numbered list")


def _request(outputs: Outputs) -> str:
    request = " ".join(outputs["request"].split()).strip('"“”')
    if outputs.get(UNFINISHED):
        raise Refused("was cut short")
    if not request or re.search(r"</?\w+>|\{\w+\}|\[[\w ]+\]", request):
        raise Refused("holds markup or a placeholder")
    try:
        return DraftedRow(query=request, label=YES).query
    except ValidationError as error:
        raise Refused("is no request") from error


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

        The user speaks in everyday words, and does not repeat the wording of the task. Invent realistic details,
        but no file names.
        """

        workplace: str = dspy.InputField(desc="only to show the user's field of work, and not to be quoted")
        task: str = dspy.InputField(desc="what the user wants done")
        style: str = dspy.InputField()
        request: str = dspy.OutputField(desc="what the user types, in at most 25 words")

    return WordRequest
