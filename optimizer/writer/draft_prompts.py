"""The two prompts with which a model client drafts queries: one writes them, and one labels them again."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from pydantic import BaseModel

from optimizer.base.digest import digest
from optimizer.base.text import clip_at_word
from optimizer.clients.protocol import Client
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.draft_brief import NO, YES, DraftBrief, DraftedRow, DraftLabel, as_label
from optimizer.writer.draft_files import MOST_FILES
from optimizer.writer.engine import Outputs, predict
from optimizer.writer.excerpts import (
    PromptSize,
    body_excerpt,
    clipped_rows,
    neighbour_lines,
    query_excerpt,
    rows_within,
)
from optimizer.writer.protocol import TrainResult
from optimizer.writer.replies import Refused, Rows

_FAILURE_CHARS = 700
_MOST_FAILURES = 12
_COVERED_CHARS = 160
_MOST_LINES = 80

_ROOMY = 24_000
"""With less room than this, most of the context is left for the reply, and the model is told to keep that short."""
_SHORT_SHARE = 0.5
_ROOM_A_DRAFT = 600
"""Fewer drafts are asked for where the reply would overrun the context."""
_KEEP_SHORT = " Room is short, so keep each to 35 words, and bring a file only where it is needed."


class LabelledRow(BaseModel):
    """The second label of one draft."""

    number: int
    label: DraftLabel


def write_rows(
    brief: DraftBrief, client: Client, runner: Runner, screen: Callable[[Sequence[DraftedRow]], list[DraftedRow]]
) -> list[DraftedRow]:
    """The rows of one drafting call that `screen` lets pass. If it raises `Refused`, the model is asked again."""

    def labelled(outputs: Outputs) -> list[DraftedRow]:
        if rows := [row for row in outputs["queries"] if row.label in brief.wanted]:
            return screen(rows)
        raise Refused(f"holds no item with a query and the label {' or '.join(brief.wanted)}")

    size = PromptSize.of(client, runner)
    is_short = size.room < _ROOMY
    scale = min(size.room / _ROOM_A_DRAFT / sum(brief.wanted.values()), 1)
    size = size.part(_SHORT_SHARE) if is_short else size
    counts = ", and ".join(f"{math.ceil(n * scale)} with the label {label}" for label, n in brief.wanted.items())
    inputs = {
        "folder": _folder(brief, size.part(0.1)),
        "covered": _lines([clip_at_word(each, _COVERED_CHARS) for each in brief.covered], size.part(0.1)),
        "failures": _lines(list(map(_failure, brief.failures[:_MOST_FAILURES])), size.part(0.25)),
        "wanted": f"Batch {brief.number}. Write {counts}, in {brief.language or 'the language of the skill'}. "
        f"Let about half of them come from {brief.user}.{_KEEP_SHORT if is_short else ''}",
    }
    inputs |= _scope(brief, size.less(*inputs.values()))
    return predict(_drafting_signature(), client, runner, inputs, read=labelled, insist=brief.insist)


def label_rows(rows: Sequence[DraftedRow], brief: DraftBrief, client: Client, runner: Runner) -> list[str | None]:
    """A second label for each row, or None where the model gave none, or two.

    The model sees neither the first labels nor the groups, and gets the rows in an order that says nothing of them.
    """
    numbers = {query: n for n, query in enumerate(sorted((row.query for row in rows), key=digest), 1)}
    listed = sorted((numbers[row.query], _request(row)) for row in rows)

    def read(outputs: Outputs) -> list[str | None]:
        given = [{each.label for each in outputs["answers"] if each.number == numbers[row.query]} for row in rows]
        if not any(given):
            raise Refused("holds no item with a request's number and a label")
        return [labels.pop() if len(labels) == 1 else None for labels in given]

    size = PromptSize.of(client, runner)
    requests = "\n".join(clipped_rows([f"{number}. {request}" for number, request in listed], size.part(0.7)))
    inputs = {**_scope(brief, size.less(requests)), "requests": requests}
    return predict(_labelling_signature(), client, runner, inputs, read=read, insist=brief.insist)


def _scope(brief: DraftBrief, size: PromptSize) -> dict[str, str]:
    """The inputs that both prompts have. They leave out the failures, which would tell the second what is hoped for."""
    first = brief.skills[0]
    if len(brief.skills) == 1:
        labels = (
            f"{YES}: by its author's scope, {first.name} is the right tool for some real part of the work.\n"
            f"{NO}: the request needs something else, such as a neighbour, or is one that the author excludes."
        )
    else:
        labels = "\n".join(f"{as_label(each.name)}: it is for this skill, and not the other." for each in brief.skills)
    neighbours = neighbour_lines(first, brief.neighbours, size.part(0.2))
    share = size.less(labels, neighbours).part(1 / len(brief.skills))
    skills = "\n\n".join(_skill(each, share) for each in brief.skills)
    return {"skills": skills, "neighbours": neighbours, "labels": labels}


def _skill(skill: Skill, size: PromptSize) -> str:
    head = f"Name: {skill.name}\nDescription: {skill.description}\nBody:\n"
    return head + body_excerpt(skill.body, size.less(head))


def _folder(brief: DraftBrief, size: PromptSize) -> str:
    kind = "The user's project." if brief.has_project else "It is no project, and has no git history or changes."
    paths = sorted(rows_within(brief.paths, size))
    return "\n".join([kind, "Some of its files:" if paths else "It has no files.", *paths])


def _failure(result: TrainResult) -> str:
    fault = "Missed" if result.should_trigger else "Wrongly loaded for"
    instead = f" (the agent {result.instead})" if result.should_trigger and result.instead else ""
    return f"{fault}: {query_excerpt(result.query, result.history, _FAILURE_CHARS)}{instead}"


def _lines(rows: Sequence[str], size: PromptSize) -> str:
    return "\n".join(f"- {row}" for row in clipped_rows(rows[:_MOST_LINES], size)) or "None."


def _request(row: DraftedRow) -> str:
    return " ".join(row.query.split()) + (f" [in the folder: {', '.join(row.files)}]" if row.files else "")


@cache
def _drafting_signature() -> Any:
    import dspy

    class DraftQueries(dspy.Signature):  # type: ignore[misc]
        """Draft test requests that can catch an agent loading a skill at the wrong times.

        An agent sees only each skill's name and description, and loads one when it thinks that it needs the help. Its
        usual error is to do the work unaided. Nobody needs a skill for a one-step request, so that tests nothing.

        Make each request a substantial task of several steps, as a real user would type it: who they are or what has
        happened, concrete names, figures and paths, and what they want at the end. Vary the length, from two sentences
        to a long paragraph, and the tone, from careful to hurried with typos. Make each about a different need.

        The body and the description give the author's scope. Stay true to it, exclusions included, and reach all its
        parts, most of all those that only the body tells of. Use the user's own words: never the skill's name, nor a
        phrase from its description or body.

        A request that is for a skill must clearly be so, yet be easy to miss. It tells the problem and does not name
        the task, or it looks like a plain edit of a file in the folder, or the skill's part is one step of a larger
        job. Where there are two skills, it also shares words or a topic with the other one.

        A request that is for no skill here must be a hard near miss: it has the skill's words, files or topic, and yet
        clearly needs something else. An unrelated request tests nothing, and nor does one that could go either way.

        Where there are failures, work out what made them hard. Make half of the requests of that label hard in the
        same way, but about other needs and in other words. Never reword a failure or a request that is covered.

        Each file that a request names must be listed under folder, or come with it in files. Keep the material in
        files, and do not paste it. Paths are relative. Introduce a file that is yet to be made with "save it as".
        """

        skills: str = dspy.InputField(desc="the skill, or two similar ones, with the body perhaps abridged")
        neighbours: str = dspy.InputField(desc="other installed skills")
        labels: str = dspy.InputField(desc="what each label means")
        folder: str = dspy.InputField(desc="where the agent works")
        covered: str = dspy.InputField(desc="what is tested already, and need not be again")
        failures: str = dspy.InputField(desc="requests on which the agent went wrong")
        wanted: str = dspy.InputField()
        queries: Rows[DraftedRow] = dspy.OutputField(
            desc=f"an item for each request. files has up to {MOST_FILES} new text files of at most 12 lines, each "
            "under its path, and never a hidden file or instructions for an agent. For a format such as PDF, give the "
            "text that it would hold. group names the need in two or three words."
        )

    return DraftQueries


@cache
def _labelling_signature() -> Any:
    import dspy

    class LabelQueries(dspy.Signature):  # type: ignore[misc]
        """Label each request as the author of the skill would.

        The body and the description give the author's scope. A description may be vague or leave things out, so work
        that the body covers is in scope unless the author excludes it. Judge by what the user needs. Shared words
        prove nothing, and it does not matter whether an agent could manage without the skill.

        Judge each request by itself: any number of them may have the same label. Answer unsure where no label fits,
        or where the author could fairly go either way.
        """

        skills: str = dspy.InputField(desc="the skill, or two similar ones, with the body perhaps abridged")
        neighbours: str = dspy.InputField(desc="other installed skills")
        labels: str = dspy.InputField(desc="what each label means")
        requests: str = dspy.InputField()
        answers: Rows[LabelledRow] = dspy.OutputField(
            desc="an item for each request, with its number, and one of the labels or unsure"
        )

    return LabelQueries
